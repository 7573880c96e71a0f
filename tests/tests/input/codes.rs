//! `docs/errors.md` lists exactly the codes that the source has, each under the right heading.

use std::{collections::BTreeSet, fs, path::Path};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The Rust of a file or folder, without white space.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|kind| kind == "rs") => {
            fs::read_to_string(path).unwrap().split_whitespace().collect()
        }
        Err(_) => String::new(),
    }
}

/// The strings that follow `lead`, at once or after one name and its punctuation.
fn strings_after(lead: &str, paths: &[&str]) -> BTreeSet<String> {
    let text: String = paths.iter().map(|path| source(&Path::new(ROOT).join(path))).collect();
    let string = |rest: &str| {
        let rest = rest.trim_start_matches(char::is_alphabetic);
        let rest = rest.strip_prefix(',').or(rest.strip_prefix("=>(")).unwrap_or(rest);
        Some(rest.strip_prefix('"')?.split('"').next()?.to_owned())
    };
    let found: BTreeSet<_> = text.split(lead).skip(1).filter_map(string).collect();
    assert!(!found.is_empty(), "no code follows {lead} in {paths:?}");
    found
}

/// The codes in the tables under these headings.
fn listed(headings: &[&str]) -> BTreeSet<String> {
    let manual = fs::read_to_string(format!("{ROOT}/docs/errors.md")).unwrap();
    let sections = manual.split("\n## ").filter(|section| headings.contains(&section.lines().next().unwrap()));
    let code = |row: &str| {
        let cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
        assert!(cells.len() >= 3 && cells.iter().all(|cell| !cell.is_empty()), "no cause or remedy: {row}");
        cells[0].trim_matches('`').to_owned()
    };
    sections.flat_map(str::lines).filter(|line| line.starts_with("| `")).map(code).collect()
}

#[track_caller]
fn assert_listed(codes: &BTreeSet<String>, headings: &[&str]) {
    let listed = listed(headings);
    let (missing, gone) = (codes - &listed, &listed - codes);
    assert!(missing.is_empty() && gone.is_empty(), "docs/errors.md, {headings:?}: add {missing:?}, remove {gone:?}");
}

#[test]
fn the_manual_lists_the_codes_of_requests() {
    assert_listed(&strings_after(".error(", &["orchestrator/src"]), &["Requests"]);
}

#[test]
fn the_manual_lists_the_codes_of_calls_and_tasks() {
    let codes = strings_after(":&str=", &["common/src/codes.rs"]);
    assert_listed(&codes, &["Calls", "Tasks"]);
    let users: String =
        ["common", "orchestrator", "subagent"].map(|it| source(&Path::new(ROOT).join(it).join("src"))).concat();
    for code in codes {
        assert!(users.contains(&format!("codes::{}", code.to_uppercase())), "nothing gives {code}");
    }
}

#[test]
fn the_manual_lists_what_a_task_waits_for() {
    let parked = strings_after("ParkReason::", &["common/src/view.rs"]);
    let others = strings_after("Problem::new(", &["common/src", "orchestrator/src", "subagent/src"]);
    assert_listed(&(&parked | &others), &["Waiting"]);
}

#[test]
fn the_manual_lists_the_codes_of_the_command_line() {
    assert_listed(&strings_after("(Exit::", &["cli/src"]), &["The command line"]);
}
