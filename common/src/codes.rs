//! The stable codes of calls and tasks that did not succeed. docs/errors.md gives each one's cause and remedy.

// Calls.
pub const NOT_WHITELISTED: &str = "not_whitelisted";
pub const TOOL_UNAVAILABLE: &str = "tool_unavailable";
pub const INVALID_ARGUMENTS: &str = "invalid_arguments";
pub const BIND_FAILED: &str = "bind_failed";
pub const NOT_ALLOWED: &str = "not_allowed";
pub const MISSING_KEY: &str = "missing_key";
pub const REPEATED_CALL: &str = "repeated_call";
pub const REJECTED: &str = "rejected";
pub const APPROVAL_EXPIRED: &str = "approval_expired";
pub const NEVER_SENT: &str = "never_sent";
pub const REFUSED: &str = "refused";
pub const TOOL_FAILED: &str = "tool_failed";
pub const OUTCOME_UNKNOWN: &str = "outcome_unknown";
pub const DID_NOT_HAPPEN: &str = "did_not_happen";
pub const OUTSIDE_GRANT: &str = "outside_grant";
pub const DELEGATION_TOO_DEEP: &str = "delegation_too_deep";
pub const TREE_TOO_LARGE: &str = "tree_too_large";
pub const CHILD_FAILED: &str = "child_failed";

// Tasks.
pub const CANCELLED: &str = "cancelled";
pub const INCOMPLETE: &str = "incomplete";
pub const MAX_ITERATIONS: &str = "max_iterations";
pub const LOOP_DETECTED: &str = "loop_detected";
pub const TOO_MANY_CALLS: &str = "too_many_calls";
pub const MODEL_ERROR: &str = "model_error";
pub const MODEL_REFUSED: &str = "model_refused";
pub const MODEL_CUT_OFF: &str = "model_cut_off";
pub const CONTEXT_FULL: &str = "context_full";
pub const TOKEN_BUDGET: &str = "token_budget";
pub const CALL_BUDGET: &str = "call_budget";
pub const DEADLINE: &str = "deadline";
