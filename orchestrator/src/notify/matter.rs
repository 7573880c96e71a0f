//! What a notice is about, as it stands now. Everything that is sent is made from this, so nothing stale is.

use interlock_common::{
    arguments::{redacted, result_value},
    names,
    namespace::Namespace,
    rules::{
        alerts, approvals, keys,
        outbox::{self, Topic},
        retention,
        task::TaskExt,
    },
    store::StoreError,
    view,
};
use interlock_common::{codes, text::cut};
use interlock_proto::{
    ApprovalRecord, ApprovalState, AuditEntry, DoubtRecord, Episode, Notice, OutcomeKind, ParkReason, TaskRecord,
    json::time,
};
use serde_json::{Value, json};

/// Longer arguments are left out of the details.
const ARGUMENTS_BYTES: usize = 16 << 10;
const REASON_BYTES: usize = 2000;

pub struct Matter {
    pub topic: Topic,
    /// The latest event.
    pub cause: AuditEntry,
    /// It waits for a person.
    pub is_open: bool,
    pub title: String,
    pub reason: String,
    /// How it stands, in a few words.
    pub status: String,
    pub link: String,
    /// A JSON object with nothing in it that `redact` names.
    pub details: Value,
    pub approval: Option<ApprovalRecord>,
}

impl Matter {
    /// Where the record has expired or moved on, the matter is closed and the notice is all that is known of it.
    pub async fn read(namespace: &Namespace, console: &str, notice: &Notice) -> Result<Self, StoreError> {
        let cause = notice.cause.clone().unwrap_or_default();
        let unknown = || StoreError::Unreadable(format!("a notice of event {}", cause.event));
        let topic = outbox::topic(cause.event()).ok_or_else(unknown)?;
        let (id, page) = match topic {
            Topic::Approval => (&cause.subject, format!("approvals/{}", cause.subject)),
            Topic::Doubt => (&cause.subject, format!("doubts/{}", cause.subject)),
            Topic::Contradiction => (&cause.subject, format!("tasks/{}", notice.task_id)),
            Topic::Task => (&notice.task_id, format!("tasks/{}", notice.task_id)),
            Topic::Alert => (&cause.subject, String::new()),
        };
        let (id, link) = (id.clone(), format!("{console}/{page}").trim_end_matches('/').to_owned());
        let mut matter = Self {
            title: topic.name(notice),
            reason: String::new(),
            status: "closed".into(),
            details: json!({"id": id, "url": link}),
            is_open: false,
            approval: None,
            topic,
            link,
            cause,
        };
        let known = [
            ("task_id", &notice.task_id),
            ("root_id", &notice.root_id),
            ("tool", &matter.cause.tool),
            ("actor", &matter.cause.actor),
        ];
        for (name, value) in known.into_iter().filter(|(_, value)| !value.is_empty()) {
            matter.details[name] = value.as_str().into();
        }
        match topic {
            Topic::Approval => {
                let (request, round) = approvals::parse_id(&id).unwrap_or_default();
                let record = namespace.get::<ApprovalRecord>(names::approval(request)).await?;
                record.filter(|it| it.round == round).into_iter().for_each(|it| matter.of_approval(it.value));
            }
            Topic::Doubt | Topic::Contradiction => {
                namespace.get(names::doubt(&id)).await?.iter().for_each(|doubt| matter.of_doubt(&doubt.value));
            }
            Topic::Task => namespace.task(&id).await?.iter().for_each(|task| matter.of_task(task)),
            Topic::Alert => {
                let episode = namespace.get::<Episode>(names::episode(alerts::name_of(&id))).await?;
                matter.of_alert(episode.is_some_and(|episode| episode.id == id));
            }
        }
        matter.reason = cut(&matter.reason, REASON_BYTES);
        matter.add(json!({"status": matter.status, "reason": matter.reason}));
        Ok(matter)
    }

    /// People should hear of it even if it is not open by then.
    pub fn is_news(&self) -> bool {
        matches!(self.topic, Topic::Contradiction | Topic::Alert)
    }

    fn of_approval(&mut self, request: ApprovalRecord) {
        self.is_open = request.state() == ApprovalState::Pending;
        self.title = format!("Approval needed: {}", request.summary);
        self.reason.clone_from(&request.reason);
        self.status = request.state().as_str_name().trim_start_matches("APPROVAL_STATE_").to_lowercase();
        let arguments = redacted(arguments_of(&request), &request.redact);
        self.add(json!({
            "summary": request.summary,
            "arguments": (arguments.len() <= ARGUMENTS_BYTES).then(|| result_value(&arguments)),
            "agent": request.agent,
            "submitter": request.submitter,
            "expires_at": time::format(request.expires_at).to_string(),
            "approved_by": request.approved_by,
            "decided_by": (!request.decided_by.is_empty()).then_some(&request.decided_by),
        }));
        self.approval = Some(request);
    }

    fn of_doubt(&mut self, doubt: &DoubtRecord) {
        self.status = match doubt.verdict.as_ref().map(|verdict| verdict.outcome() == OutcomeKind::Done) {
            None => "open",
            Some(true) => "happened",
            Some(false) => "did_not_happen",
        }
        .into();
        (self.title, self.reason) = if self.topic == Topic::Contradiction {
            (format!("A verdict was wrong: {}", doubt.summary), self.cause.reason.clone())
        } else {
            self.is_open = doubt.verdict.is_none();
            (format!("Outcome unknown: {}", doubt.summary), doubt.reason.clone())
        };
        self.add(json!({"summary": doubt.summary, "key": keys::header(&doubt.key, doubt.generation)}));
    }

    /// Neither input nor output is sent: no setting says what to mask in them.
    fn of_task(&mut self, task: &TaskRecord) {
        let shown = view::summary(task);
        let is_stalled = task.parked().is_some_and(|parked| parked.reason() == ParkReason::Stalled);
        self.is_open =
            is_stalled || (task.is_root() && task.ended().is_some() && retention::settled_at(task).is_none());
        self.title = format!("A task of {} {}", task.agent, if is_stalled { "has stalled" } else { "stopped halfway" });
        self.status.clone_from(&shown.status);
        let problem = shown.error.or(shown.waiting_for).unwrap_or_default();
        // A provider's error can quote the conversation.
        let quotes = [codes::MODEL_ERROR, codes::MODEL_REFUSED, codes::CONTEXT_FULL].contains(&problem.code.as_str());
        self.reason = if quotes { format!("{}; the task says more", problem.code) } else { problem.message };
        let code = (!problem.code.is_empty()).then_some(problem.code);
        self.add(json!({
            "agent": shown.agent,
            "submitter": shown.submitter,
            "thread": shown.thread,
            "code": code,
            "settled": shown.settled,
        }));
    }

    fn of_alert(&mut self, is_raised: bool) {
        (self.is_open, self.status) = (is_raised, if is_raised { "raised" } else { "cleared" }.into());
        (self.title, self.reason) = (format!("Alert {}", self.cause.reason), self.cause.reason.clone());
    }

    fn add(&mut self, more: Value) {
        if let (Value::Object(details), Value::Object(more)) = (&mut self.details, more) {
            details.extend(more);
        }
    }
}

/// Those that run if it is approved.
pub fn arguments_of(request: &ApprovalRecord) -> &str {
    if request.edited_arguments.is_empty() { &request.arguments } else { &request.edited_arguments }
}
