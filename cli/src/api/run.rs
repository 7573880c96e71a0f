//! `interlock run`.

use crate::{
    args::{Global, json_text, trimmed},
    client::{self, answer, patiently},
    exit::{Exit, Failure},
    follow::{self, Interruption},
    show::{self, plain},
};
use anyhow::{Context, Result};
use interlock_common::ids;
use interlock_proto::{SubmitTaskRequest, ToolNames};
use std::io::{self, Read};

/// No orchestrator can be set to take more.
const INPUT_BYTES_MAX: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = trimmed)]
    agent: String,
    /// What it is to do; `-` reads standard input
    input: String,
    /// The only tools that it and its delegates may call; '' for none
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = trimmed)]
    tools: Option<Vec<String>>,
    /// An object of values for `bind` and other expressions
    #[arg(long, value_name = "JSON", value_parser = json_text)]
    context: Option<String>,
    /// Continue the conversation of this name
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// The same key gives the same task, so the command is safe to repeat
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Print the task's id and leave
    #[arg(long, conflicts_with = "wait")]
    detach: bool,
    #[command(flatten)]
    follow: follow::Args,
}

pub async fn run(global: &Global, args: Args) -> Result<Exit> {
    let request = SubmitTaskRequest {
        agent: args.agent,
        input: if args.input == "-" { standard_input()? } else { args.input },
        tools: args.tools.map(|names| ToolNames { names: names.into_iter().filter(|it| !it.is_empty()).collect() }),
        context: args.context.unwrap_or_default(),
        thread: args.thread.unwrap_or_default(),
        idempotency_key: args.idempotency_key.filter(|key| !key.is_empty()).unwrap_or_else(ids::random),
        ..SubmitTaskRequest::default()
    };
    let mut client = client::find(global).await?;
    let submitted = patiently(async || answer(client.submit_task(request.clone())).await).await;
    let task = submitted.map_err(|mut failure| {
        if failure.exit == Exit::Unavailable {
            let key = &request.idempotency_key;
            failure.problem.message += &format!("; the task may exist, so repeat this with --idempotency-key {key}");
        }
        failure
    })?;
    if args.detach {
        show::either(global.json, &task, |task| vec![plain(&task.id)])?;
        return Ok(Exit::Done);
    }
    follow::command(global, client, &task.id, args.follow, Interruption::Cancels).await
}

fn standard_input() -> Result<String> {
    let mut input = io::stdin().take(INPUT_BYTES_MAX + 1);
    let text = io::read_to_string(&mut input).context("cannot read standard input as text")?;
    if input.limit() == 0 {
        return Err(Failure::usage(format!("the input is over {} MiB; send less", INPUT_BYTES_MAX >> 20)).into());
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}
