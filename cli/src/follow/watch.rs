//! A task's tree as it changes, across restarts of the orchestrator.

use crate::{
    client::{Client, answer, patiently},
    exit::{Exit, Failure},
};
use futures::{StreamExt, stream::LocalBoxStream};
use interlock_proto::{GetTaskRequest, Task};
use tonic::Streaming;

struct Watch {
    client: Client,
    request: GetTaskRequest,
    stream: Option<Streaming<Task>>,
}

/// The reader stops at the snapshot in which the task has ended.
pub fn snapshots(client: Client, id: &str, detail: bool) -> LocalBoxStream<'static, Result<Task, Failure>> {
    let watch = Watch { client, request: GetTaskRequest { id: id.into(), detail, wait: false }, stream: None };
    let step = async |mut watch: Watch| Some((patiently(async || watch.next().await).await, watch));
    futures::stream::unfold(watch, step).boxed_local()
}

impl Watch {
    async fn next(&mut self) -> Result<Task, Failure> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => answer(self.client.watch_task(self.request.clone())).await?,
        };
        let stopped = || Failure::new(Exit::Unavailable, "unavailable", "the orchestrator stopped");
        let task = stream.message().await?.ok_or_else(stopped)?;
        self.stream = Some(stream);
        Ok(task)
    }
}
