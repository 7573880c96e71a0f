//! Why a model or a tool cannot be set up from its settings.

use interlock_common::config::MissingVariable;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Variable(#[from] MissingVariable),
    #[error("{setting}: {fault}")]
    Invalid { setting: String, fault: String },
}

impl SetupError {
    pub(crate) fn invalid(setting: &str, fault: impl Into<String>) -> Self {
        Self::Invalid { setting: setting.into(), fault: fault.into() }
    }
}
