//! CEL expressions over `args`, `result`, `context` and `call.key`.

mod arithmetic;
mod json;
mod tree;

use crate::config::Template;
use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
    time::Duration,
};
use tokio::runtime::{Handle, RuntimeFlavor};

const VARIABLES: [&str; 4] = ["args", "result", "context", "call"];
const TIME_MAX: Duration = Duration::from_millis(250);
const SOURCE_BYTES_MAX: usize = 16 << 10;
const DEPTH_MAX: u16 = 32;
/// Enough for the parser on the longest source, even in a debug build. Only what it touches is backed by memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_interrupt_check_frequency(1));
    env.add_extension(cel::extensions::strings).expect("the string functions are declared once");
    env.add_extension(arithmetic::declare).expect("the operators are declared once");
    Arc::new(env)
});

#[derive(Clone)]
pub struct Expr {
    source: String,
    /// The error names a `${NAME}` that this process lacks, which matters only if it evaluates the expression.
    program: Result<Arc<Program>, String>,
}

struct Program {
    tree: IdedExpr,
    /// Only these are converted for an evaluation.
    variables: Vec<&'static str>,
    has_loop: bool,
}

/// What an expression can see.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub args: Option<&'a Value>,
    pub result: Option<&'a Value>,
    pub context: Option<&'a Value>,
    pub key: Option<&'a str>,
}

/// Free of the values that the expression saw, so it may be logged.
#[derive(Debug, thiserror::Error)]
#[error("`{expression}` could not be evaluated: {reason}")]
pub struct ExprError {
    expression: String,
    reason: String,
}

impl Expr {
    pub fn compile(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let program = match Template::checked(source)?.resolve("it") {
            Ok(text) => Ok(Arc::new(Program::compile(&text)?)),
            Err(missing) => Err(missing.to_string()),
        };
        Ok(Self { source: source.into(), program })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.program.as_ref().is_ok_and(|program| program.variables.contains(&variable))
    }

    pub fn value(&self, scope: Scope<'_>) -> Result<Value, ExprError> {
        let program = self.program.as_ref().map_err(|missing| self.error(missing.clone()))?;
        let run = || catch_unwind(AssertUnwindSafe(|| program.run(scope)));
        match if program.has_loop { off_the_runtime(run) } else { run() } {
            Ok(Ok(value)) => json::from_cel(&value).ok_or_else(|| self.error("its value has no JSON form".into())),
            Ok(Err(error)) => Err(self.error(self.explain(&error))),
            Err(_) => Err(self.error("the evaluator failed".into())),
        }
    }

    pub fn holds(&self, scope: Scope<'_>) -> Result<bool, ExprError> {
        self.value(scope)?.as_bool().ok_or_else(|| self.error("its value is neither true nor false".into()))
    }

    fn error(&self, reason: String) -> ExprError {
        ExprError { expression: self.source.clone(), reason }
    }

    /// The crate's own messages quote their operands.
    fn explain(&self, error: &ExecutionError) -> String {
        use ExecutionError::*;
        match error {
            NoSuchKey(key) if self.source.contains(key.as_str()) => format!("`{key}` is missing"),
            NoSuchKey(_) => "a key that it looks up is missing".into(),
            NoSuchOverload(overload) => overload.to_string(),
            UndeclaredReference(name) => format!("`{name}` cannot be used that way"),
            FunctionError { function, .. } => format!("{function}() cannot take that value"),
            DivisionByZero(_) | RemainderByZero(_) => "it divides by zero".into(),
            Overflow(..) => "a number is too large".into(),
            IndexOutOfBounds(_) => "an index is past the end of its list".into(),
            Interrupted => format!("it took more than {TIME_MAX:?}; limit the size of lists in the tool's schema"),
            _ => "a value has the wrong type".into(),
        }
    }
}

/// A turn's calls could each take [`TIME_MAX`], and meanwhile the lease must be renewed and other tasks must run.
fn off_the_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        Ok(_) | Err(_) => work(),
    }
}

impl Program {
    fn compile(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > SOURCE_BYTES_MAX {
            return Err(format!("an expression has 1 to {SOURCE_BYTES_MAX} bytes, like \"args.amount <= 100\""));
        }
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parser = parser.spawn_scoped(scope, || Self::parse(text)).map_err(|error| error.to_string())?;
            parser.join().map_err(|_| "not a CEL expression")?
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The parser's messages quote the text, which may hold a secret.
        let mut tree = ENV.parser().max_recursion_depth(DEPTH_MAX).parse(text).map_err(|errors| {
            let (line, column) = errors.errors.first().map_or((1, 1), |error| error.pos);
            format!(
                "not a CEL expression of at most {DEPTH_MAX} levels (see its line {}, column {}); \
                 write one like \"args.amount <= 100 && args.currency == 'USD'\"",
                line.max(1),
                column.max(1)
            )
        })?;
        if !tree::is_within(&mut tree, DEPTH_MAX) {
            return Err(format!("an expression has at most {DEPTH_MAX} levels; group a long chain in brackets"));
        }
        let references = tree.references();
        let is_known = |name: &&str| VARIABLES.contains(name) || ENV.types().find_type(name).is_some();
        if let Some(name) = references.variables().into_iter().filter(|name| !is_known(name)).min() {
            return Err(format!(
                "unknown variable `{name}`; use args.NAME, result, context.NAME or call.key, and put text in 'quotes'"
            ));
        }
        let is_unknown = |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().filter(is_unknown).min() {
            return Err(format!("unknown function `{name}`; CEL's standard and string functions are available"));
        }
        let variables = VARIABLES.into_iter().filter(|name| references.has_variable(name)).collect();
        arithmetic::substitute(&mut tree);
        Ok(Self { has_loop: tree::has_loop(&mut tree), tree, variables })
    }

    fn run(&self, scope: Scope<'_>) -> Result<cel::Value, ExecutionError> {
        let nothing = json!({});
        let call = scope.key.filter(|_| self.variables.contains(&"call")).map(|key| json!({ "key": key }));
        let deadline = Deadline::after(TIME_MAX);
        let mut context = Context::with_env(ENV.clone());
        for (name, value) in VARIABLES.into_iter().zip([scope.args, scope.result, scope.context, call.as_ref()]) {
            if self.variables.contains(&name) {
                context.add_variable_as_val(name, json::to_cel(value.unwrap_or(&nothing)));
            }
        }

        context.set_interrupt(&deadline);
        context.resolve(&self.tree)
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Expr").field(&self.source).finish()
    }
}

/// A bare number or boolean stands for itself, as in `bind = { limit = 10 }`.
impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(source) => Self::compile(&source),
            constant @ (Value::Bool(_) | Value::Number(_)) => Self::compile(&constant.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => Err("write a CEL expression in quotes".into()),
        }
        .map_err(D::Error::custom)
    }
}
