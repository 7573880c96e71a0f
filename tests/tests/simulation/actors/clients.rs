//! Submitters: they submit, sometimes cancel, and run the agents of external tasks themselves.

use crate::{
    cluster::{caller, insist, is_unsure, request},
    edges::{model, tools},
    judge::Promise,
    setup::pick,
    world::{World, one_in, pause, sleep},
};
use interlock_common::{config::Role, names, namespace::whole_log, tool::Outcome};
use interlock_orchestrator::Caller;
use interlock_proto::{Call, CallToolRequest, FinishTaskRequest, ReportCallRequest, SubmitTaskRequest, ToolNames};
use serde_json::json;
use std::sync::Arc;

struct Client {
    world: Arc<World>,
    job: usize,
    caller: Caller,
    task_id: String,
}

pub async fn work(world: Arc<World>, number: usize) {
    let job = &world.jobs[number];
    let caller = caller(job.submitter, &[Role::Submit]);
    let submission = SubmitTaskRequest {
        agent: job.agent.into(),
        input: format!("job {number} has {} for {}", job.invoice, job.agent),
        tools: job.ceiling.clone().map(|names| ToolNames { names }),
        context: json!({"job": number, "account": job.account}).to_string(),
        thread: if job.in_thread { "thread" } else { "" }.into(),
        external: job.is_external(),
        idempotency_key: number.to_string(),
        wait: one_in(4),
    };
    pause(0..pick(&[1, 50, 500])).await;
    let submit = |service: Arc<interlock_orchestrator::Service>| {
        let (caller, submission) = (&caller, submission.clone());
        async move { service.submit(caller, submission).await }
    };
    let task_id = insist(&world, submit).await.unwrap().id;
    world.log(|| format!("CLIENT job {number} is acknowledged as {task_id:.4}"));
    world.state.lock().acknowledged.insert(task_id.clone());

    let client = Arc::new(Client { world: world.clone(), job: number, caller, task_id });
    if one_in(4) {
        world.actors.spawn(client.clone().cancel());
    }
    if job.is_external() {
        client.act_as_agent().await;
    }
}

impl Client {
    async fn cancel(self: Arc<Self>) {
        pause(0..pick(&[20, 200, 1500])).await;
        let world = &self.world;
        let children = world.peek(whole_log(names::children(&self.task_id))).pointers().unwrap();
        let id = fastrand::choice(&children).filter(|_| one_in(2)).unwrap_or(&self.task_id);
        let answer = request(world, async |service| service.cancel(&self.caller, id).await).await;
        world.log(|| format!("CLIENT cancels {id:.4}: {:?}", answer.as_ref().map(|task| &task.status)));
        if answer.is_ok() {
            world.state.lock().cancelled_at.insert(id.clone(), world.now());
            if *id != self.task_id {
                world.reach("cancelled_child");
            }
        }
    }

    async fn act_as_agent(&self) {
        let call = || self.call(pick(&["print", "print", "print", "print", "pay", "mail", "mark", "fetch", "wipe"]));
        for _ in 0..fastrand::u8(1..=2) {
            futures::future::join_all((0..pick(&[1, 1, 2])).map(|_| call()).collect::<Vec<_>>()).await;
        }
        let finish = FinishTaskRequest { id: self.task_id.clone(), output: "All done.".into() };
        let finish = &finish;
        insist(&self.world, move |service| async move { service.finish(&self.caller, finish.clone()).await })
            .await
            .unwrap();
    }

    /// Repeats a call while it waits, but not for ever.
    async fn call(&self, tool: &str) {
        let world = &self.world;
        let arguments = model::arguments(world, self.job, tool).to_string();
        let ask =
            CallToolRequest { task_id: self.task_id.clone(), tool: tool.into(), arguments, wait_ms: pick(&[0, 500]) };
        for _ in 0..pick(&[1, 4, 4]) {
            let asked_at = world.now();
            let answer = request(world, async |service| service.call_tool(&self.caller, ask.clone()).await).await;
            let told = answer.as_ref().map(|call| (&call.id, &call.status, &call.claim));
            world.log(|| format!("CLIENT of job {} calls {tool} {}: {told:?}", self.job, ask.arguments));
            match answer {
                Ok(call) if call.claim.is_some() => return self.run(call, asked_at).await,
                Ok(call) if call.result.as_ref().is_some_and(|text| text.contains(tools::INJECTION)) => {
                    return world.taint(self.job);
                }
                Ok(call) if matches!(call.status.as_str(), "awaiting_approval" | "running" | "in_doubt") => {}
                answer if is_unsure(&answer) => {}
                Ok(_) | Err(_) => return,
            }
            pause(50..400).await;
        }
    }

    async fn run(&self, call: Call, asked_at: u64) {
        let (world, claim) = (&self.world, call.claim.unwrap());
        let (arguments, key) = (serde_json::from_str(&call.arguments).unwrap(), call.key.unwrap());
        sleep(pick(&[0, 0, 0, 900])).await;
        let (outcome, takes_ms) = if world.now() - asked_at < claim.start_within_ms {
            world.reach("caller_ran");
            tools::serve(world, self.job, &call.tool, &arguments, &key, asked_at)
        } else {
            (Outcome::Withheld, 0)
        };
        if one_in(6) {
            return world.reach("caller_vanished");
        }
        sleep(takes_ms + pick(&[0, 0, 0, 2500])).await;
        let outcome = match outcome {
            Outcome::Done(_) => "done",
            Outcome::Refused(_) => "refused",
            Outcome::Unknown(_) => "unknown",
            Outcome::NeverSent(_) | Outcome::Withheld => "never_sent",
        };
        world.log(|| format!("CLIENT reports {:.4} as {outcome}", call.id));
        let (task_id, result) = (self.task_id.clone(), tools::receipt(&key).to_string());
        let report =
            &ReportCallRequest { task_id, call_id: call.id, token: claim.token, outcome: outcome.into(), result };
        if let Err(error) =
            insist(world, move |service| async move { service.report(&self.caller, report.clone()).await }).await
        {
            world.breach(Promise::NothingLost, format!("the report of a granted claim was refused: {error}"));
        }
    }
}
