//! Decides a call again whenever the facts change under it, and puts its end in the journal and the audit log.

use super::{
    call::{Ending, Mode, Proposed},
    layer::Next,
};
use crate::{
    arguments::{redacted, result_value},
    journal::{Origin, call_step},
    run::Halt,
};
use interlock_proto::{AuditEntry, AuditEvent, CallEnd, TaskKind, call_event::Event};

pub async fn record(mut call: Proposed, next: Next<Proposed, Ending>) -> Result<(), Halt> {
    let mut ending = loop {
        call.run.stay()?;
        match next.run(call.clone()).await {
            Err(Halt::Again) => (call.head, call.first_pass) = (call.run.head(), false),
            decided => break decided?,
        }
    };
    // Its turn has not come, and by then it may end otherwise.
    if call.mode == Mode::AskOnly {
        return Ok(());
    }
    explain(&call, &mut ending);
    shorten(&call, &mut ending);
    let audit = audit(&call, &ending);
    let taint = untrusted_source(&call, &ending);

    let Ending { finished, mut note, .. } = ending;
    // An amount that is given back must be free before the next call adds to the same total.
    let must_wait = taint.is_some() || (note.settlement.is_some() && finished.end() != CallEnd::Succeeded);
    note.steps.push(call_step(call.index, Event::Finished(finished)));
    note.audits.push(audit);
    note.taint = taint;
    call.run.note(note);
    if must_wait { call.run.flush().await } else { Ok(()) }
}

fn explain(call: &Proposed, ending: &mut Ending) {
    let (edit, possibly_done) = call.look(|call| (call.edit.clone(), call.possibly_done()));
    if let Some(edit) = edit {
        let mut shown = result_value(&edit.arguments);
        if let (Some(fields), Some(tool)) = (shown.as_object_mut(), &ending.tool) {
            fields.retain(|name, _| !tool.policy.bind.contains_key(name));
        }
        ending.remark(&format!("A person replaced your arguments with these: {shown}."));
    }
    if possibly_done && ending.finished.end() != CallEnd::Succeeded {
        ending.remark("An attempt had an unknown outcome, so this may or may not have taken effect.");
    }
}

/// Cuts a long result to what the model sees. It is kept whole only where something else will read it.
fn shorten(call: &Proposed, ending: &mut Ending) {
    let (seen, whole) = (call.run.namespace.config.limits.model_sees_bytes, ending.finished.result.len());
    if whole <= seen || call.head.kind() == TaskKind::Call || call.look(|call| call.origin != Origin::Agent) {
        return;
    }
    let end = ending.finished.result.floor_char_boundary(seen);
    ending.remark(&format!("The result has {whole} bytes, and only the first {end} are shown."));
    if ending.tool.as_ref().is_some_and(|tool| tool.policy.undo.is_some()) {
        ending.finished.shown_bytes = end as u64;
    } else {
        ending.finished.result.truncate(end);
        ending.finished.result.shrink_to_fit();
    }
}

fn untrusted_source(call: &Proposed, ending: &Ending) -> Option<String> {
    let answered = ending.finished.end() == CallEnd::Deduplicated || call.look(|call| !call.attempts.is_empty());
    // A tool that has gone from the configuration cannot be shown to be trusted.
    let untrusted = answered && ending.tool.as_ref().is_none_or(|tool| tool.policy.untrusted);
    untrusted.then(|| call.look(|call| format!("the tool {}", call.tool)))
}

fn audit(call: &Proposed, Ending { finished, tool, .. }: &Ending) -> AuditEntry {
    let (event, was_sent) = match finished.end() {
        CallEnd::Succeeded => (AuditEvent::CallSucceeded, true),
        CallEnd::Failed => (AuditEvent::CallFailed, true),
        CallEnd::Deduplicated => (AuditEvent::CallDeduplicated, false),
        CallEnd::Denied => (AuditEvent::CallDenied, false),
        CallEnd::Rejected => (AuditEvent::CallRejected, false),
    };
    let mut entry = AuditEntry { reason: finished.code.clone(), ..call.audit(event, finished.risk()) };
    call.look(|stored| {
        let claimed = stored.attempts.last().is_some_and(|attempt| !attempt.start.key.is_empty());
        entry.key = if claimed { stored.key(&call.head, call.index).unwrap_or_default() } else { finished.key.clone() };
        // An attempt has recorded them. Without the tool, nothing says what to mask.
        if let Some(tool) = tool.as_ref().filter(|_| !was_sent) {
            entry.arguments = redacted(&stored.arguments, &tool.policy.redact);
        }
    });
    entry
}
