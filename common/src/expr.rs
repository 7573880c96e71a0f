//! CEL expressions over `args`, `result`, `context` and `call.key`.

use serde_json::Value;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(transparent)]
pub struct Expr(String);

/// What an expression can see.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub args: Option<&'a Value>,
    pub result: Option<&'a Value>,
    pub context: Option<&'a Value>,
    pub key: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{expression}` could not be evaluated: {reason}")]
pub struct ExprError {
    expression: String,
    reason: String,
}

impl Expr {
    pub fn source(&self) -> &str {
        &self.0
    }

    pub fn value(&self, _scope: Scope<'_>) -> Result<Value, ExprError> {
        Err(ExprError { expression: self.0.clone(), reason: "not built".into() })
    }

    pub fn holds(&self, scope: Scope<'_>) -> Result<bool, ExprError> {
        self.value(scope).map(|value| value == true)
    }
}
