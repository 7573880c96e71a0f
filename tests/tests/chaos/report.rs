//! The verdict: what the tasks say, against what the bank did.

use crate::{
    jobs::{Job, Shape},
    operator::{Help, Outcome},
};
use interlock_proto::Task;
use interlock_tests::World;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
};

/// How many cases of one breach are shown.
const SHOWN: usize = 3;

pub struct Books {
    /// For each invoice, the places of its payments among all.
    payments: HashMap<String, Vec<usize>>,
    receipts: HashSet<String>,
    probes: usize,
}

impl Books {
    pub fn of(world: &World) -> Self {
        let invoices = |tool| {
            let effects = world.tool(tool).effects().into_iter();
            effects.map(|effect| effect["invoice_id"].as_str().expect("an invoice").to_owned()).collect::<Vec<_>>()
        };
        Self::new(&invoices("send_payment"), &invoices("send_receipt"), world.tool("find_payment").count())
    }

    fn new(paid: &[impl ToString], receipts: &[impl ToString], probes: usize) -> Self {
        let mut payments = HashMap::<_, Vec<_>>::new();
        paid.iter()
            .enumerate()
            .for_each(|(place, invoice)| payments.entry(invoice.to_string()).or_default().push(place));
        Self { payments, receipts: receipts.iter().map(ToString::to_string).collect(), probes }
    }

    fn is_paid(&self, invoice: &String) -> bool {
        self.payments.contains_key(invoice)
    }

    fn is_out_of_order(&self, job: &Job) -> bool {
        let [first, second] = job.invoices().map(|invoice| self.payments.get(&invoice));
        job.shape == Shape::Thread && first.zip(second).is_some_and(|(first, second)| first > second)
    }
}

pub struct Report {
    figures: Vec<(String, usize)>,
    tasks: usize,
    unaided: usize,
    /// Each thing that must never happen, with its cases.
    breaches: Vec<(&'static str, Vec<String>)>,
}

impl Report {
    pub fn new(tasks: usize, outcomes: &[Outcome<'_>], books: &Books, deaths: Vec<String>) -> Self {
        let count = |holds: &dyn Fn(&Outcome<'_>) -> bool| outcomes.iter().filter(|outcome| holds(outcome)).count();
        let cases = |holds: &dyn Fn(&Outcome<'_>, &str) -> bool| -> Vec<_> {
            let found = outcomes.iter().filter(|outcome| holds(outcome, status(outcome)));
            found.map(|outcome| format!("{} of {:?}: {:?}", outcome.id, outcome.job, outcome.task)).collect()
        };
        let twice = books.payments.iter().filter(|(_, places)| places.len() > 1).map(|(invoice, _)| invoice.clone());
        let any_paid = |outcome: &Outcome<'_>| outcome.invoices.iter().any(|invoice| books.is_paid(invoice));
        let all_paid = |outcome: &Outcome<'_>| outcome.invoices.iter().all(|invoice| books.is_paid(invoice));
        let all_told = |outcome: &Outcome<'_>| outcome.invoices.iter().all(|invoice| books.receipts.contains(invoice));
        let never_acknowledged = (outcomes.len()..tasks).map(|_| "no orchestrator answered".into()).collect();
        let breaches = vec![
            ("paid twice", twice.collect()),
            ("acknowledged and lost, or never ended", cases(&|outcome, _| !has_ended(outcome))),
            ("completed without their payment", cases(&|outcome, status| status == "completed" && !all_paid(outcome))),
            ("completed without their receipt", cases(&|outcome, status| status == "completed" && !all_told(outcome))),
            (
                "paid, but cancelled or failed",
                cases(&|outcome, status| matches!(status, "cancelled" | "failed") && any_paid(outcome)),
            ),
            (
                "unfinished and not listed as doubts",
                cases(&|outcome, _| !is_unaided(outcome) && outcome.help != Help::Doubt),
            ),
            ("run out of their thread's order", cases(&|outcome, _| books.is_out_of_order(outcome.job))),
            ("never acknowledged", never_acknowledged),
            ("processes that ended by themselves", deaths),
        ];

        let mut statuses = BTreeMap::<_, usize>::new();
        outcomes.iter().for_each(|outcome| *statuses.entry(format!("  ended {}", status(outcome))).or_default() += 1);
        let shaped = |shape| count(&|outcome| outcome.job.shape == shape);
        let mut figures = vec![
            ("tasks acknowledged".into(), outcomes.len()),
            ("  roots of trees".into(), shaped(Shape::Tree)),
            ("  in threads".into(), shaped(Shape::Thread)),
            ("  racing a twin".into(), shaped(Shape::Twins)),
            ("  sent a cancel".into(), count(&|outcome| outcome.job.cancel_after.is_some())),
        ];
        figures.extend(statuses);
        figures.extend([
            ("payments at the bank".into(), books.payments.values().map(Vec::len).sum()),
            ("verify probes at the bank".into(), books.probes),
            ("tasks that waited on a listed doubt".into(), count(&|outcome| outcome.help == Help::Doubt)),
        ]);
        Self { figures, tasks, unaided: count(&is_unaided), breaches }
    }

    fn enough_are_unaided(&self) -> bool {
        self.unaided * 100 >= self.tasks * 99
    }

    pub fn passed(&self) -> bool {
        self.enough_are_unaided() && self.breaches.iter().all(|(_, cases)| cases.is_empty())
    }
}

fn status<'a>(outcome: &'a Outcome<'_>) -> &'a str {
    outcome.task.as_ref().map_or("lost", |task| &task.status)
}

fn has_ended(outcome: &Outcome<'_>) -> bool {
    outcome.task.as_ref().is_some_and(Task::has_ended)
}

/// It ended with no person, and as its caller asked.
fn is_unaided(outcome: &Outcome<'_>) -> bool {
    let was_cancelled = outcome.job.cancel_after.is_some() && matches!(status(outcome), "cancelled" | "partial");
    outcome.help == Help::None && (status(outcome) == "completed" || was_cancelled)
}

pub fn row(name: &str, count: usize) -> String {
    format!("{name:<44}{count:>7}\n")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figures.iter().try_for_each(|(name, count)| out.write_str(&row(name, *count)))?;
        let verdict = |holds| if holds { "ok" } else { "FAILED" };
        let (unaided, share) = (row("finished with no person", self.unaided), self.unaided as f64 / self.tasks as f64);
        let enough = verdict(self.enough_are_unaided());
        writeln!(out, "\n{}  {enough} ({:.2}%; at least 99%)", unaided.trim_end(), share * 100.0)?;
        for (name, cases) in &self.breaches {
            writeln!(out, "{}  {}", row(name, cases.len()).trim_end(), verdict(cases.is_empty()))?;
            cases.iter().take(SHOWN).try_for_each(|case| writeln!(out, "    {case}"))?;
        }
        Ok(())
    }
}

#[test]
fn each_breach_fails_the_run() {
    let job = Job::new(Shape::Thread, "");
    let judge = |status: Option<&str>, help, paid: &[&str], receipts: &[&str]| {
        let task = status.map(|status| Task { status: status.into(), ..Task::default() });
        let outcome = Outcome { job: &job, id: String::new(), invoices: vec!["a".into()], task, help };
        let report = Report::new(1, &[outcome], &Books::new(paid, receipts, 0), Vec::new());
        (report.passed(), report.breaches.iter().find(|(_, cases)| !cases.is_empty()).map_or("", |(name, _)| name))
    };
    let (completed, a) = (Some("completed"), &["a"][..]);
    assert_eq!(judge(completed, Help::None, a, a), (true, ""));
    for (judged, breach) in [
        (judge(completed, Help::None, &["a", "a"], a), "paid twice"),
        (judge(None, Help::None, a, a), "acknowledged and lost, or never ended"),
        (judge(Some("waiting"), Help::Doubt, a, a), "acknowledged and lost, or never ended"),
        (judge(completed, Help::None, &[], a), "completed without their payment"),
        (judge(completed, Help::None, a, &[]), "completed without their receipt"),
        (judge(Some("cancelled"), Help::None, a, a), "paid, but cancelled or failed"),
        (judge(Some("partial"), Help::None, a, a), "unfinished and not listed as doubts"),
        (judge(completed, Help::Unexplained, a, a), "unfinished and not listed as doubts"),
        (judge(completed, Help::None, &["b", "a"], a), "run out of their thread's order"),
        (judge(completed, Help::Doubt, a, a), ""),
    ] {
        assert_eq!(judged, (false, breach));
    }
}
