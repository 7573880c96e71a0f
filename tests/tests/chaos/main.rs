//! The chaos run: payment tasks on a real cluster under faults, judged by the books of a bank that never deduplicates.
//!
//! By itself this is the short run. `scripts/chaos` sets its size and seed.

mod clients;
mod faults;
mod jobs;
mod operator;
mod report;
mod stage;

use clients::Clients;
use fastrand::Rng;
use faults::Fault;
use futures::{FutureExt, StreamExt, future::FusedFuture};
use interlock_tests::{PATIENCE, in_time};
use jobs::Job;
use report::{Books, Report};
use stage::Stage;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;

/// The least time from one fault to the next. A share of the jobs arrives evenly over it.
const ROUND: Duration = Duration::from_millis(600);
/// With this many jobs under way, new jobs and faults wait for the cluster to catch up.
const JOBS_AT_ONCE: usize = 100;

fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_paid_twice_or_lost_under_faults() {
    let (seed, tasks) = (setting("INTERLOCK_CHAOS_SEED", 1), setting("INTERLOCK_CHAOS_TASKS", 400));
    let mut random = Rng::with_seed(seed as u64);
    let faults = faults::plan(setting("INTERLOCK_CHAOS_FAULTS", faults::KINDS), &mut random);
    let jobs = jobs::plan(tasks, &mut random);
    println!("seed {seed}: {tasks} tasks under {} faults", faults.len());

    let (stage, started) = (Stage::start(tasks).await, SystemTime::now());
    jobs.iter().for_each(|job| job.script(&stage.cluster.world));
    let clients = Clients::new(&stage.apis);
    perform(&stage, &clients, &jobs, &faults).await;

    let mut outcomes = operator::await_rest(&stage.apis[0], &jobs, clients.acknowledged()).await;
    for doubt in operator::doubts(&stage.apis[0]).await {
        let opened = (UNIX_EPOCH + Duration::from_millis(doubt.created_at)).duration_since(started).unwrap_or_default();
        println!("{:6.1} s in doubt     {}: {}", opened.as_secs_f32(), doubt.arguments, doubt.reason);
    }
    operator::settle(&stage.apis[0], &stage.cluster.world.bank(), &mut outcomes).await;
    let books = Books::of(&stage.cluster.world);
    let report = Report::new(tasks, &outcomes, &books, stage.deaths().await);
    println!("\n{}\n{report}\nin {} s", faults::table(&faults), started.elapsed().unwrap_or_default().as_secs());
    assert!(report.passed(), "the chaos run failed with seed {seed}");
}

/// Returns once every fault is mended, and every client has its answer or has waited long enough.
async fn perform(stage: &Stage, clients: &Clients, jobs: &[Job], faults: &[Fault]) {
    let room = Semaphore::new(JOBS_AT_ONCE);
    let ((arrive, arrivals), (strike, strikes)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let conduct = async {
        let (arrive, strike, started) = (arrive, strike, Instant::now());
        let rounds = faults.len() + 1;
        for round in 0..rounds {
            let share = jobs.len() * round / rounds..jobs.len() * (round + 1) / rounds;
            let gap = ROUND / share.len().max(1) as u32;
            for index in share {
                let place = in_time("any job to finish", room.acquire()).await.expect("it is never closed");
                _ = arrive.send((index, place));
                sleep(gap).await;
            }
            stage.cluster.world.forget_asked();
            if let Some(fault) = faults.get(round) {
                let blow = fault.aim(stage).await;
                let (seconds, paid) = (started.elapsed().as_secs_f32(), stage.cluster.world.bank().count());
                println!("{seconds:6.1} s {paid:6} paid   {fault}");
                _ = strike.send(blow);
            }
        }
    };
    let chaos =
        async { tokio::join!(conduct, UnboundedReceiverStream::new(strikes).for_each_concurrent(None, |blow| blow)) };
    let load = UnboundedReceiverStream::new(arrivals).for_each_concurrent(None, |(index, place)| async move {
        clients.run(index, &jobs[index]).await;
        drop(place);
    });
    let mut load = std::pin::pin!(load.fuse());
    tokio::select! {
        _ = async { (&mut load).await; std::future::pending::<()>().await } => {}
        _ = chaos => {}
    }
    if !load.is_terminated() {
        _ = timeout(PATIENCE, load).await;
    }
}
