//! Turns a batch into the arguments of `apply.lua`, so that Redis has as little as possible left to do.
//!
//! Indexes of commits, keys and arguments count from 1, as in Lua.

use super::layout::{self, Layout};
use crate::store::{Batch, Commit, Guard, Outcome, TTL_MS_MAX, WRITER_TTL_MS, Write, local};
use redis::Cmd;
use serde::{Serialize, Serializer, ser::SerializeSeq};
use std::{borrow::Cow, collections::HashMap};

const TRAIL_KEY: usize = 2;
const FIRST_ARGUMENT: usize = 5;
/// Lua cannot pass more than 8,000 arguments.
const MERGED_MAX: usize = 1_000;

type Argument<'a> = Cow<'a, [u8]>;

#[derive(Serialize)]
#[serde(untagged)]
enum Step<'a> {
    Stamp(usize, &'static str, usize, String),
    Length(usize, &'static str, usize, u64),
    Counter(usize, &'static str, usize, String, u64, String, String),
    Move(usize, &'static str, usize, &'a str, bool),
    Delete(usize, &'static str, usize),
}

/// One call of Redis, to which several commits may each have given the same number of arguments.
struct Command<'a> {
    name: &'static str,
    key: usize,
    commits: Vec<usize>,
    arguments: Vec<Argument<'a>>,
}

/// A command as the script reads it, with the index of its first argument. One flat array is the cheapest to decode.
struct Placed<'a>(&'a Command<'a>, usize);

impl Serialize for Placed<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(Command { name, key, commits, arguments }, first) = self;
        let mut array = to.serialize_seq(None)?;
        array.serialize_element(name)?;
        let head = [*key, *first, arguments.len() / commits.len()];
        head.iter().chain(commits).try_for_each(|number| array.serialize_element(number))?;
        array.end()
    }
}

pub struct Plan<'a> {
    batch: &'a Batch,
    layout: &'a Layout,
    keys: Vec<String>,
    key_of_name: HashMap<&'a str, usize>,
    /// The last commit that needs to know what the batch has done to a name.
    watched_until: HashMap<&'a str, usize>,
    /// Each with the outcome of its commit if it refuses.
    steps: Vec<(Step<'a>, usize, Outcome)>,
    commands: Vec<Command<'a>>,
    /// The command of a name and key that can take more arguments.
    open: HashMap<(&'static str, usize), usize>,
    /// The last command to touch a queue's member. What follows for that member must not join an earlier one.
    last_of_member: HashMap<(usize, &'a str), usize>,
    entries: Vec<(usize, &'a [u8], Vec<usize>)>,
}

impl<'a> Plan<'a> {
    pub fn new(batch: &'a Batch, layout: &'a Layout) -> Self {
        let writes = batch.commits.iter().map(|commit| commit.writes.len()).sum();
        let mut plan = Self {
            batch,
            layout,
            keys: vec![layout.writer(&batch.writer), layout.trail.clone(), layout.absent.clone()],
            key_of_name: HashMap::with_capacity(writes),
            watched_until: HashMap::with_capacity(batch.commits.len()),
            steps: Vec::new(),
            commands: Vec::with_capacity(writes),
            open: HashMap::with_capacity(writes),
            last_of_member: HashMap::with_capacity(writes),
            entries: Vec::new(),
        };
        for (commit, number) in batch.commits.iter().zip(1..) {
            for Guard::Stamp { record: name, .. } | Guard::Shorter { queue: name, .. } in &commit.guards {
                plan.watched_until.insert(name, number);
            }
            // Counters are written last, so the script must hear of even a later removal.
            plan.watched_until.extend(commit.additions.iter().map(|addition| (addition.counter.as_str(), usize::MAX)));
        }
        for (commit, number) in batch.commits.iter().zip(1..) {
            plan.check(number, commit);
            commit.writes.iter().for_each(|write| plan.write(number, write));
        }
        plan
    }

    fn check(&mut self, number: usize, commit: &'a Commit) {
        for (index, guard) in commit.guards.iter().enumerate() {
            let step = match guard {
                Guard::Stamp { record, stamp } => {
                    Step::Stamp(number, "stamp", self.key(record), layout::stamp_text(*stamp))
                }
                Guard::Shorter { queue, length } => Step::Length(number, "shorter", self.key(queue), *length),
            };
            self.steps.push((step, number, Outcome::Conflict(index)));
        }
        let additions = commit.additions.iter().enumerate();
        let caps = additions.clone().filter_map(|(index, one)| Some(("cap", index, one, one.cap?.saturating_neg())));
        let adds = additions.map(|(index, one)| ("add", index, one, local::counter_ttl_ms(one).into()));
        for (kind, index, addition, last) in caps.chain(adds) {
            let (key, oldest) = (self.key(&addition.counter), local::oldest_bucket(addition));
            let (bucket, amount) = (addition.bucket.to_string(), addition.amount.to_string());
            let step = Step::Counter(number, kind, key, bucket, oldest, amount, last.to_string());
            self.steps.push((step, number, Outcome::OverCap(index)));
        }
    }

    fn write(&mut self, number: usize, write: &'a Write) {
        match write {
            Write::Put { record, stamp, value, ttl_ms } => {
                let (key, stamp) = (self.key(record), layout::stamp_text(*stamp));
                let mut arguments = vec![[stamp.as_bytes(), value].concat().into()];
                if *ttl_ms > 0 {
                    arguments.extend([b"PX".into(), decimal(TTL_MS_MAX.min(*ttl_ms))]);
                }
                self.commands.push(Command { name: "SET", key, commits: vec![number], arguments });
                self.tell_later_checks(number, record, Step::Stamp(number, "put", key, stamp));
            }
            Write::Delete { name } => {
                let key = self.key(name);
                self.commands.push(Command { name: "UNLINK", key, commits: vec![number], arguments: Vec::new() });
                ["RPUSH", "ZADD", "ZREM"].into_iter().for_each(|name| _ = self.open.remove(&(name, key)));
                self.tell_later_checks(number, name, Step::Delete(number, "delete", key));
            }
            Write::Append { log, entry } => {
                let key = self.key(log);
                self.merge(number, "RPUSH", key, 0, [entry.into()]);
            }
            Write::Enqueue { queue, member, due } => self.move_member(number, queue, member, Some(*due)),
            Write::Dequeue { queue, member } => self.move_member(number, queue, member, None),
            Write::Trail { entry, tags } => {
                let tags = tags.iter().map(|tag| self.tag_key(tag)).collect();
                self.entries.push((number, entry, tags));
            }
            Write::Forget { id, tags } => {
                self.merge(number, "XDEL", TRAIL_KEY, 0, [layout::stream_id(*id).into_bytes().into()]);
                for tag in tags {
                    let (key, arguments) = (self.tag_key(tag), vec![layout::tag_member(*id).into()]);
                    self.commands.push(Command { name: "ZREM", key, commits: vec![number], arguments });
                }
            }
        }
    }

    fn move_member(&mut self, number: usize, queue: &'a str, member: &'a str, due: Option<u64>) {
        let key = self.key(queue);
        let earliest = self.last_of_member.get(&(key, member)).copied().unwrap_or(0);
        let command = match due {
            Some(due) => self.merge(number, "ZADD", key, earliest, [decimal(due), member.as_bytes().into()]),
            None => self.merge(number, "ZREM", key, earliest, [member.as_bytes().into()]),
        };
        self.last_of_member.insert((key, member), command);
        self.tell_later_checks(number, queue, Step::Move(number, "move", key, member, due.is_some()));
    }

    /// Adds to a command that runs no earlier than `earliest`, or starts one. Gives its position.
    fn merge<const N: usize>(
        &mut self,
        number: usize,
        name: &'static str,
        key: usize,
        earliest: usize,
        arguments: [Argument<'a>; N],
    ) -> usize {
        let next = self.commands.len();
        let position = self.open.entry((name, key)).or_insert(next);
        if *position == next || *position < earliest || self.commands[*position].commits.len() == MERGED_MAX {
            *position = next;
            self.commands.push(Command { name, key, commits: Vec::new(), arguments: Vec::new() });
        }
        self.commands[*position].commits.push(number);
        self.commands[*position].arguments.extend(arguments);
        *position
    }

    fn tell_later_checks(&mut self, number: usize, name: &str, step: Step<'a>) {
        if self.watched_until.get(name).is_some_and(|last| *last > number) {
            self.steps.push((step, number, Outcome::Applied));
        }
    }

    fn key(&mut self, name: &'a str) -> usize {
        *self.key_of_name.entry(name).or_insert_with(|| {
            self.keys.push(self.layout.named(name));
            self.keys.len()
        })
    }

    fn tag_key(&mut self, tag: &str) -> usize {
        self.keys.push(self.layout.tag(tag));
        self.keys.len()
    }

    /// The call of the script: `EVALSHA` and its hash, or `EVAL` and its text.
    pub fn command(&self, name: &str, script: &str) -> serde_json::Result<Cmd> {
        let mut arguments: Vec<&[u8]> = Vec::new();
        let mut commands = Vec::with_capacity(self.commands.len());
        for command in &self.commands {
            commands.push(Placed(command, FIRST_ARGUMENT + arguments.len()));
            arguments.extend(command.arguments.iter().map(|argument| &**argument));
        }
        let mut entries = Vec::with_capacity(self.entries.len());
        for (commit, entry, tags) in &self.entries {
            entries.push([&[*commit, FIRST_ARGUMENT + arguments.len()], &tags[..]].concat());
            arguments.push(entry);
        }
        let steps: Vec<_> = self.steps.iter().map(|(step, ..)| step).collect();
        let lines = |commit: &Commit| commit.signals.iter().flat_map(|signal| [signal, "\n"]).collect::<String>();
        let signals: Vec<_> = self.batch.commits.iter().map(lines).collect();
        let plan = serde_json::to_vec(&(steps, commands, entries, signals))?;

        let mut command = redis::cmd(name);
        command.arg(script).arg(self.keys.len()).arg(&self.keys);
        command.arg(self.batch.sequence).arg(WRITER_TTL_MS).arg(&self.layout.channel).arg(plan).arg(arguments);
        Ok(command)
    }

    /// What the script's answer means for each commit.
    pub fn outcomes(&self, answer: &str) -> Option<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::Applied; self.batch.commits.len()];
        for step in answer.split_terminator(' ') {
            let (_, commit, outcome) = self.steps.get(step.parse::<usize>().ok()?.checked_sub(1)?)?;
            outcomes[commit - 1] = *outcome;
        }
        Some(outcomes)
    }
}

fn decimal(number: u64) -> Argument<'static> {
    number.to_string().into_bytes().into()
}
