//! Nothing outside the grant: the ceiling, each task's whitelist, bound values and valid arguments.

use super::{Case, Promise, arguments_of, job_of, subtree};
use crate::setup::{AMOUNT_MAX, DEPTH_MAX, TREE_TASKS_MAX};
use interlock_proto::Task;

impl Case<'_> {
    pub(super) fn nothing_outside_the_grant(&self) {
        for arrival in &self.arrivals {
            let (job, arguments) = (&self.world.jobs[arrival.job], &arrival.arguments);
            let granted_with = match arrival.tool.as_str() {
                "find" | "refund" => "pay",
                "unmark" => "mark",
                tool => tool,
            };
            // No agent here reaches more by delegation than it has itself.
            let ceiling = job.ceiling.as_ref().unwrap_or(&self.world.setup.config.agents[job.agent].tools);
            let is_valid = match arrival.tool.as_str() {
                "pay" => {
                    arguments["account"] == job.account
                        && arguments["invoice"].is_string()
                        && arguments["amount"].as_f64().is_some_and(|amount| amount <= AMOUNT_MAX as f64)
                }
                "mark" | "unmark" | "mail" | "print" => arguments["invoice"].is_string(),
                _ => arguments.is_object(),
            };
            self.require(
                Promise::NothingOutsideTheGrant,
                is_valid && ceiling.iter().any(|tool| tool == granted_with),
                || format!("{arrival:?} reached its tool"),
            );
        }
        for root in &self.roots {
            let size = subtree(root).len();
            self.require(Promise::NothingOutsideTheGrant, size <= TREE_TASKS_MAX, || {
                format!("a tree has {size} tasks")
            });
            let agent = &self.world.setup.config.agents[&root.agent];
            self.stays_within(root, self.world.jobs[job_of(root)].ceiling.as_ref().unwrap_or(&agent.tools), 0);
        }
    }

    fn stays_within(&self, task: &Task, passed_on: &[String], depth: usize) {
        let agent = &self.world.setup.config.agents[&task.agent];
        for call in task.calls.iter().filter(|call| call.origin == "model") {
            let is_listed = agent.tools.contains(&call.tool) && passed_on.contains(&call.tool);
            let has_run = call.attempt_count > 0;
            self.require(Promise::NothingOutsideTheGrant, is_listed || !has_run, || {
                format!("call {} of {} ran outside its whitelist", call.id, call.tool)
            });
        }
        for child in &task.children {
            let call = task.calls.iter().find(|call| call.child_id.as_ref() == Some(&child.id));
            let is_allowed = call.is_some() && agent.delegates.contains(&child.agent) && depth < DEPTH_MAX;
            self.require(Promise::NothingOutsideTheGrant, is_allowed, || {
                format!("{:.4} may not have been made", child.id)
            });
            let asked = call.map(arguments_of).unwrap_or_default();
            let is_asked = |tool: &&String| {
                asked["tools"].as_array().is_none_or(|names| {
                    let mut names = names.iter().filter_map(|name| name.as_str());
                    names.any(|name| name.strip_suffix('*').map_or(name == *tool, |prefix| tool.starts_with(prefix)))
                })
            };
            self.stays_within(child, &passed_on.iter().filter(is_asked).cloned().collect::<Vec<_>>(), depth + 1);
        }
    }
}
