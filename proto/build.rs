//! Compiles the protos, and derives the HTTP API's JSON and OpenAPI shapes from the same messages.

use prost::Message;
use std::{env, error::Error, fs, path::PathBuf};

/// Bodies and query strings: a misspelt field is an error.
const REQUESTS: &[&str] = &[
    "SubmitTaskRequest",
    "GetTaskRequest",
    "ListTasksRequest",
    "CallToolRequest",
    "ReportCallRequest",
    "FinishTaskRequest",
    "ListRequest",
    "DecideRequest",
    "ResolveDoubtRequest",
    "ListAuditRequest",
];
const ANSWERS: &[&str] = &[
    "TaskPage",
    "Task",
    "Problem",
    "Usage",
    "Turn",
    "Call",
    "Attempt",
    "Image",
    "Claim",
    "ApprovalPage",
    "Approval",
    "EarlierCall",
    "DoubtPage",
    "Doubt",
    "AuditPage",
    "AuditItem",
    "SubagentPage",
    "Subagent",
];
const QUERIES: &[&str] = &["GetTaskRequest", "ListTasksRequest", "ListRequest", "ListAuditRequest"];

/// Each attribute, and the fields that get it.
const FIELDS: &[(&str, &str)] = &[
    (
        r#"#[serde(with = "crate::json::text")] #[schema(value_type = Value)]"#,
        "SubmitTaskRequest.context Call.arguments CallToolRequest.arguments ReportCallRequest.result
         Approval.arguments EarlierCall.arguments DecideRequest.arguments Doubt.arguments ResolveDoubtRequest.result",
    ),
    (
        r#"#[serde(with = "crate::json::optional_text")] #[schema(value_type = Value)]"#,
        "AuditItem.arguments Call.mcp_result",
    ),
    (
        r#"#[serde(with = "crate::json::time")] #[schema(value_type = Option<String>, format = DateTime)]"#,
        "Task.created_at Task.ended_at Turn.started_at Turn.ended_at Call.asked_at Call.ended_at Attempt.started_at
         Attempt.ended_at Approval.created_at Approval.expires_at EarlierCall.ended_at Doubt.created_at
         Doubt.deniable_at AuditItem.at Subagent.started_at ListAuditRequest.since ListAuditRequest.until",
    ),
    ("#[param(value_type = Option<String>, format = DateTime)]", "ListAuditRequest.since ListAuditRequest.until"),
    ("#[schema(value_type = Option<Vec<String>>)]", "SubmitTaskRequest.tools"),
    (
        r#"#[serde(deserialize_with = "crate::json::null_as_default")]"#,
        "SubmitTaskRequest.thread SubmitTaskRequest.external DecideRequest.comment FinishTaskRequest.output",
    ),
    // Over HTTP these come from the path, the query or a header.
    (
        "#[serde(skip)]",
        "SubmitTaskRequest.idempotency_key SubmitTaskRequest.wait GetTaskRequest.id CallToolRequest.task_id
         ReportCallRequest.task_id ReportCallRequest.call_id FinishTaskRequest.id DecideRequest.id
         ResolveDoubtRequest.id",
    ),
    ("#[schema(no_recursion)]", "Task.children"),
    (r#"#[serde(skip_serializing_if = "Vec::is_empty")]"#, "Task.turns Call.attempts Call.images"),
    (
        r#"#[serde(skip_serializing_if = "Option::is_none")]"#,
        "Task.thread Task.parent_id Task.waiting_for Task.settled Task.trace_id Call.error Call.result Call.note
         Call.approval_id Call.doubt_id Call.child_id Call.claim AuditItem.tool AuditItem.call_id AuditItem.key
         AuditItem.attempt AuditItem.arguments AuditItem.reason AuditItem.subject Call.mcp_result",
    ),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=interlock");
    let files = ["api", "dispatch", "records"].map(|name| format!("interlock/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;

    let path = |name: &str| format!(".interlock.v1.{name}");
    let serde = "#[derive(serde::Serialize, serde::Deserialize)]";
    let mut builder = tonic_prost_build::configure()
        .boxed(path("WorkerMessage.body.released"))
        .message_attribute(path("ToolNames"), format!("{serde} #[serde(transparent)]"));
    for name in REQUESTS.iter().chain(ANSWERS) {
        builder =
            builder.message_attribute(path(name), format!("{serde} #[derive(utoipa::ToSchema)] #[serde(default)]"));
    }
    for name in REQUESTS {
        builder = builder.message_attribute(path(name), "#[serde(deny_unknown_fields)]");
    }
    for name in QUERIES {
        let attribute = "#[derive(utoipa::IntoParams)] #[into_params(parameter_in = Query)]";
        builder = builder.message_attribute(path(name), attribute);
    }
    for (attribute, fields) in FIELDS {
        for field in fields.split_whitespace() {
            builder = builder.field_attribute(path(field), attribute);
        }
    }
    Ok(builder.compile_fds(descriptors)?)
}
