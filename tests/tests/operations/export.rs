//! The `OTEL_*` variables, a collector's failures, and the format of logs.

use crate::{billing::*, collector::*, scene::ENDPOINT, support::*};

const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";

#[tokio::test]
async fn either_protocol_carries_the_stated_headers_and_sends_the_last_spans_on_sigterm() {
    for (protocol, content_type) in [("grpc", "application/grpc"), ("http/protobuf", "application/x-protobuf")] {
        let collector = Collector::start().await;
        let traced = (deployment(&[]).env(ENDPOINT, &collector.url).env(PROTOCOL, protocol))
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=billing")
            .env("OTEL_RESOURCE_ATTRIBUTES", "region=eu")
            .env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
        let named = Launch::new().env("OTEL_SERVICE_NAME", "payer");
        let mut cluster = traced.subagents(1).each_subagent(named).start().await;
        cluster.play("billing", "look", [search("a")]).await;
        assert_eq!(collector.spans().len(), 0);

        stop(&mut cluster).await;
        for (name, service) in [("dispatch", "interlock-orchestrator"), ("invoke_agent billing", "payer")] {
            let Span { headers, resource, .. } = collector.named(name, 1).await.remove(0);
            assert_eq!([&headers["content-type"], &headers["x-team"]], [content_type, "billing"]);
            assert_eq!([&resource["service.name"], &resource["region"]], [service, "eu"]);
        }
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_tasks_nor_a_stop() {
    let stuck = async |protocol| {
        let gate = Gate::new();
        let collector = Collector::start_at("127.0.0.1:0", &gate).await;
        let traced = (deployment(&[]).env(ENDPOINT, &collector.url).env(PROTOCOL, protocol))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
        let mut cluster = traced.subagents(1).start().await;
        cluster.play("billing", "look", [search("a")]).await;
        gate.reached_by(2).await;
        for _ in 0..6 {
            assert_task(&cluster.api.run("billing", "look").await, "completed", &["succeeded"]);
        }
        cluster.orchestrators[0].terminate();
        cluster.subagents[0].terminate();
        assert!(cluster.orchestrators[0].exited().await.success() && cluster.subagents[0].exited().await.success());
    };
    tokio::join!(stuck("grpc"), stuck("http/protobuf"));
}

#[tokio::test]
async fn spans_lost_to_a_dead_collector_are_counted_and_export_resumes() {
    let dead = async |protocol| {
        let port = Port::reserve();
        let traced = deployment(&[]).env(ENDPOINT, client(&port).url()).env(PROTOCOL, protocol);
        let mut cluster = traced.subagents(1).start().await;
        assert_task(&cluster.play("billing", "look", [search("a")]).await, "completed", &["succeeded"]);
        cluster.orchestrators[0].logged("spans are being lost").await;
        assert!(sample(&cluster.api.get("/metrics").await.text, "spans_refused_total").unwrap() > 0.0);

        let gate = Gate::new();
        gate.open();
        let collector = Collector::start_at(&address(&port), &gate).await;
        cluster.api.run("lead", "later").await;
        collector.named("invoke_agent lead", 1).await;
    };
    tokio::join!(dead("grpc"), dead("http/protobuf"));
}

#[tokio::test]
async fn a_json_log_line_names_its_task_and_trace() {
    let collector = Collector::start().await;
    let traced = deployment(&[AUTO]).env(ENDPOINT, &collector.url).env("INTERLOCK_LOG_FORMAT", "json");
    let mut cluster = traced.subagents(1).start().await;
    cluster.world.bank().next([Act::hang_up()]);
    let task = cluster.play("billing", "pay", [pay("A", 5)]).await;
    stop(&mut cluster).await;

    let log = cluster.orchestrators[0].log() + &cluster.subagents[0].log();
    let lines: Vec<_> = log.lines().map(parsed).collect();
    let line = lines.iter().find(|line| line["message"] == "doubt_opened").unwrap();
    let expected = [&task.id, task.trace_id.as_ref().unwrap(), "send_payment", &cluster.world.bank().requests()[0].key];
    assert_eq!(["task", "trace_id", "tool", "key"].map(|field| text(&line[field])), expected);
}
