//! The order of a turn's calls: reads and delegations side by side, each write alone, none overtaking a write.

use futures::future::join_all;
use interlock_common::{
    journal::Origin,
    policy::{Mode, Stack},
    run::{Halt, Run, Wait},
};
use interlock_proto::ParkReason;
use std::sync::Arc;

pub async fn finish_open(stack: &Arc<Stack>, run: &Arc<Run>) -> Result<(), Halt> {
    loop {
        let open: Vec<u32> = run.journal(|journal| journal.open_calls().map(|(index, _)| index).collect());
        let (group, later) = match open.len() {
            0 => return Ok(()),
            1 => (open.as_slice(), [].as_slice()),
            _ => open.split_at(group_length(stack, run, &open).await),
        };
        let Some(wait) = run_group(stack, run, group).await? else { continue };
        if wait.reason == ParkReason::Approval {
            Box::pin(ask_ahead(stack, run, later)).await?;
        }
        return Err(wait.into());
    }
}

async fn group_length(stack: &Arc<Stack>, run: &Arc<Run>, open: &[u32]) -> usize {
    for (length, index) in open.iter().enumerate() {
        if stack.is_write(run, *index).await {
            return length.max(1);
        }
    }
    open.len()
}

async fn run_group(stack: &Arc<Stack>, run: &Arc<Run>, group: &[u32]) -> Result<Option<Wait>, Halt> {
    let mut waits = Vec::new();
    for result in join_all(group.iter().map(|index| stack.call(run, *index, Mode::Run))).await {
        match result {
            Ok(()) => {}
            Err(Halt::Wait(wait)) => waits.push(*wait),
            Err(halt @ (Halt::Again | Halt::OverCap(_) | Halt::Leave)) => return Err(halt),
        }
    }
    Ok(Wait::any(waits))
}

/// The approvals that a turn needs are asked together.
async fn ask_ahead(stack: &Arc<Stack>, run: &Arc<Run>, later: &[u32]) -> Result<(), Halt> {
    for &index in later {
        let call = run.journal(|journal| {
            journal.calls.get(index as usize).map(|call| (call.origin.clone(), call.asked.is_some()))
        });
        if call == Some((Origin::Agent, false))
            && let Err(Halt::Leave) = stack.call(run, index, Mode::AskOnly).await
        {
            return Err(Halt::Leave);
        }
    }
    Ok(())
}
