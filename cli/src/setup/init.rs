//! `interlock init`.

use crate::{
    args::Global,
    show::{self, Line, cyan, dim, green, plain},
};
use anyhow::{Context, Result, bail};
use serde_json::json;
use std::{
    fs::File,
    io::{ErrorKind, Write},
};

const STARTER: &str = include_str!("starter.toml");
const NEXT_STEPS: [(&str, &str); 3] = [
    ("export ANTHROPIC_API_KEY=...", "or name another model in the file"),
    ("interlock dev", "leave it running"),
    ("interlock run assistant 'Note the date'", "in a second terminal"),
];

pub fn run(global: &Global) -> Result<()> {
    let path = global.config.display().to_string();
    match File::create_new(&global.config).and_then(|mut file| file.write_all(STARTER.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists and was left as it is; name another file with --config")
        }
        written => written.with_context(|| format!("cannot write {path}"))?,
    }
    Ok(show::either(global.json, &json!({ "path": path }), |_| {
        let steps = show::columns(NEXT_STEPS.map(|(command, remark)| [cyan(command), dim(format!("# {remark}"))]));
        [vec![green("✓ ") + plain(format!("wrote {path}. Next:")), Line::default()], show::indented("  ", steps)]
            .concat()
    })?)
}
