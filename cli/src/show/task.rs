//! A task, its calls and the tasks below it.

use super::{Line, bold, columns, count, cyan, dim, green, length, paragraph, plain, red, relative, short, yellow};
use interlock_proto::{Call, Task};

const ARGUMENTS_CHARS: usize = 60;
const REASON_CHARS: usize = 200;

/// Of a task, a call, an approval or a doubt.
fn look(status: &str) -> (&'static str, fn(String) -> Line) {
    match status {
        "completed" | "succeeded" | "approved" | "edited" | "happened" => ("✓", green),
        "deduplicated" => ("=", cyan),
        "undone" | "rolled_back" => ("↩", cyan),
        "awaiting_approval" | "in_doubt" | "waiting" | "pending" => ("?", yellow),
        "queued" | "running" => ("…", dim),
        _ => ("✗", red),
    }
}

pub fn status(status: &str) -> Line {
    look(status).1(status.into())
}

fn mark(status: &str) -> Line {
    let (mark, colour) = look(status);
    colour(format!("{mark} "))
}

/// What was called and how it stands, then why, if there is more to say.
pub fn call(call: &Call) -> Vec<Line> {
    let mut head = mark(&call.status) + bold(&call.tool) + " " + dim(short(&call.arguments, ARGUMENTS_CHARS));
    head = head + "  " + status(&call.status);
    if call.attempt_count > 1 {
        head = head + yellow(format!(" (attempt {})", call.attempt_count));
    }
    if matches!(call.origin.as_str(), "probe" | "undo") {
        head = head + dim(format!(" ({} by Interlock)", call.origin));
    }
    let attempts = (1..).zip(&call.attempts);
    let failures = attempts.filter_map(|(number, it)| Some(format!("attempt {number}: {}", it.failure.as_ref()?)));
    let error = call.error.iter().map(|error| format!("{}: {}", error.code, error.message));
    let result = call.result.iter().map(|result| format!("→ {result}"));
    let reasons = failures.chain(error).chain(call.note.clone()).chain(result);
    [head].into_iter().chain(reasons.map(|reason| dim(format!("  {}", short(&reason, REASON_CHARS))))).collect()
}

pub fn heading(task: &Task) -> Line {
    mark(&task.status)
        + bold(&task.agent)
        + " "
        + dim(short(&task.input, ARGUMENTS_CHARS))
        + "  "
        + status(&task.status)
}

/// Why it ended as it did, or why it waits.
pub fn reason(task: &Task) -> Option<Line> {
    let problem = task.error.as_ref().or(task.waiting_for.as_ref())?;
    Some(plain(format!("{}: {}", problem.code, problem.message)))
}

/// A child stands in place of the call that delegated to it.
pub fn tree(task: &Task) -> Vec<Line> {
    let child_of = |call: &Call| task.children.iter().find(|child| Some(&child.id) == call.child_id.as_ref());
    let is_uncalled = |child: &&Task| task.calls.iter().all(|call| call.child_id.as_ref() != Some(&child.id));
    let calls = task.calls.iter().map(|it| child_of(it).map_or_else(|| call(it), tree));
    let branches: Vec<_> = calls.chain(task.children.iter().filter(is_uncalled).map(tree)).collect();

    let mut lines = vec![heading(task)];
    lines.extend(reason(task).map(|reason| dim(if branches.is_empty() { "  " } else { "│ " }) + reason));
    let total = branches.len();
    for (number, branch) in (1..).zip(branches) {
        let (first, others) = if number == total { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let stems = [first].into_iter().chain(std::iter::repeat(others));
        lines.extend(stems.zip(branch).map(|(stem, line)| dim(stem) + line));
    }
    lines
}

/// The task and all below it, each before its children.
pub fn family(task: &Task) -> Vec<&Task> {
    [task].into_iter().chain(task.children.iter().flat_map(family)).collect()
}

/// Like `2 calls, 1500 tokens, 3s`, over its whole tree.
pub fn cost(task: &Task) -> String {
    let family = family(task);
    let usages = family.iter().filter_map(|task| task.usage);
    let tokens = usages.flat_map(|usage| [usage.input_tokens, usage.output_tokens]).fold(0, u64::saturating_add);
    let mut parts = vec![count(family.iter().map(|task| task.calls.len()).sum(), "call")];
    parts.extend((tokens > 0).then(|| format!("{tokens} tokens")));
    parts.extend(task.has_ended().then(|| length(task.ended_at.saturating_sub(task.created_at))));
    parts.join(", ")
}

/// The commands with which a person moves it on.
pub fn next_steps(task: &Task) -> Vec<Line> {
    let mut commands = Vec::new();
    for call in family(task).into_iter().flat_map(|task| &task.calls) {
        commands.extend(match (call.status.as_str(), &call.approval_id, &call.doubt_id) {
            ("awaiting_approval", Some(id), _) => Some(format!("interlock approvals approve|reject {id}")),
            ("in_doubt", _, Some(id)) => Some(format!("interlock doubts resolve {id} --happened|--did-not-happen")),
            _ => None,
        });
    }
    commands.dedup();
    if task.status == "partial" && task.settled.is_none() {
        commands.push(format!("interlock tasks retry|undo|accept {}", task.id));
    }
    commands.into_iter().map(|command| dim("next: ") + cyan(command)).collect()
}

pub fn in_full(task: &Task) -> Vec<Line> {
    let facts = [
        ("task", Some(task.id.clone())),
        ("parent", task.parent_id.clone()),
        ("submitted", Some(format!("{} by {}", relative(task.created_at), task.submitter))),
        ("thread", task.thread.clone()),
        ("cost", Some(cost(task))),
        ("settled", task.settled.clone()),
        ("trace", task.trace_id.clone()),
    ];
    let facts = columns(facts.into_iter().filter_map(|(name, fact)| Some([dim(name), plain(fact?)])));
    let parts = [facts, tree(task), paragraph(task.output.as_deref().unwrap_or_default()), next_steps(task)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&Line::default())
}
