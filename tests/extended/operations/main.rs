//! The Compose file, a trace and the release archive, with the real programs that read them.

#[allow(dead_code, unused_imports, reason = "the ordinary tests use the rest")]
#[path = "../../tests/cluster/billing.rs"]
mod billing;
#[allow(dead_code, reason = "the ordinary tests use the rest")]
#[path = "../../tests/operations/collector.rs"]
mod collector;
#[path = "../../tests/operations/scene.rs"]
mod scene;
#[allow(dead_code, reason = "the ordinary tests use the rest")]
#[path = "../../tests/operations/support.rs"]
mod support;

mod jaeger;
mod shipping;

fn tool(name: &str) -> std::process::Command {
    let tools =
        std::env::var("INTERLOCK_TEST_TOOLS").expect("INTERLOCK_TEST_TOOLS is not set; run scripts/test-extended");
    std::process::Command::new(format!("{tools}/bin/{name}"))
}
