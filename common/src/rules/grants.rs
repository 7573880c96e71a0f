//! What a task may call. Lists hold names and `prefix*` patterns, and can only narrow.

use crate::{config::Config, tool::covers};
use std::collections::BTreeSet;

pub fn allows(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| covers(pattern, name))
}

/// What both lists cover.
pub fn narrow(a: &[String], b: &[String]) -> Vec<String> {
    let mut both: Vec<String> = a.iter().filter(|name| allows(b, name)).cloned().collect();
    for name in b.iter().filter(|name| allows(a, name)) {
        if !allows(&both, name) {
            both.push(name.clone());
        }
    }
    both
}

/// The tools of an agent and of all that it can reach by delegation.
pub fn reach(config: &Config, agent: &str) -> Vec<String> {
    let (mut seen, mut next) = (BTreeSet::from([agent]), vec![agent]);
    let mut tools: Vec<String> = Vec::new();
    while let Some(name) = next.pop() {
        let Some(agent) = config.agents.get(name) else { continue };
        for tool in &agent.tools {
            if !allows(&tools, tool) {
                tools.push(tool.clone());
            }
        }
        next.extend(agent.delegates.iter().map(String::as_str).filter(|name| seen.insert(name)));
    }
    tools
}

/// Whether the grant could cover a write, as far as the configuration says.
pub fn could_write(config: &Config, grant: &[String]) -> bool {
    grant.iter().any(|name| config.policy(name).is_none_or(|policy| policy.is_write()))
}

/// Narrows a grant to what was asked for. The error is a name that the grant has no part of.
pub fn within(grant: Vec<String>, asked: Option<&[String]>) -> Result<Vec<String>, &str> {
    let Some(asked) = asked else { return Ok(grant) };
    match asked.iter().find(|name| narrow(&grant, std::slice::from_ref(name)).is_empty()) {
        Some(outside) => Err(outside),
        None => Ok(narrow(&grant, asked)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_allows_exactly_what_both_lists_do() {
        let names = ["a", "ab", "git__log", "git__commit", "g", "fs__read"];
        let patterns = ["*", "a*", "g*", "git__*", "git__c*", "fs__*"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut list = || -> Vec<String> {
                names.iter().chain(&patterns).filter(|_| random.u8(..5) == 0).map(|name| name.to_string()).collect()
            };
            let (a, b) = (list(), list());
            for name in names {
                assert_eq!(allows(&narrow(&a, &b), name), allows(&a, name) && allows(&b, name), "{name} {a:?} {b:?}");
            }
        }
    }
}
