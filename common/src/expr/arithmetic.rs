//! Arithmetic in exact decimals, in place of CEL's own.
//!
//! JSON has one kind of number, and a model may write `42` or `42.0`. CEL refuses to mix the two, truncates
//! `5099 / 100`, and finds that `19.99 * 100` is not 1999.

use super::{json, tree};
use cel::{
    DeclarationError, Env, ExecutionError, IdedExpr,
    common::{
        ast::{Expr, operators},
        types::{CelDouble, CelInt, CelUInt, DYN_TYPE},
        value::{CowVal, Val},
    },
};
use rust_decimal::Decimal;

type Operation = fn(Decimal, Decimal) -> Option<Decimal>;

/// CEL's name, the function that stands in for it, and what that does.
const OPERATORS: [(&str, &str, Operation); 5] = [
    (operators::ADD, "+", Decimal::checked_add),
    (operators::SUBSTRACT, "-", Decimal::checked_sub),
    (operators::MULTIPLY, "*", Decimal::checked_mul),
    (operators::DIVIDE, "/", Decimal::checked_div),
    (operators::MODULO, "%", Decimal::checked_rem),
];

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    OPERATORS.into_iter().try_for_each(|(_, symbol, operation)| {
        env.add_overload_with(symbol, symbol, vec![DYN_TYPE, DYN_TYPE], move |operands| {
            apply(symbol, operation, operands[0].as_ref(), operands[1].as_ref()).map(CowVal::Owned)
        })
    })
}

/// Points a parsed expression's operators at the functions of [`declare`].
pub fn substitute(tree: &mut IdedExpr) {
    if let Expr::Call(call) = &mut tree.expr {
        // `map` and `filter` append to a hidden variable, in linear time only if the evaluator sees its own `+`.
        let appends =
            matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
        if let Some((_, symbol, _)) = OPERATORS.iter().find(|(name, ..)| *name == call.func_name && !appends) {
            call.func_name = (*symbol).into();
        }
    }
    tree::parts(tree).into_iter().for_each(substitute);
}

fn apply<'v>(
    symbol: &'static str,
    operation: Operation,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Result<Box<dyn Val + 'v>, ExecutionError> {
    let (Some(first), Some(second)) = (digits(left), digits(right)) else {
        let types = || [left, right].map(|operand| operand.get_type().name().to_owned()).into();
        let joined = left.as_adder().filter(|_| symbol == "+").and_then(|adder| adder.add(right).ok());
        return joined.map(CowVal::into_owned).ok_or_else(|| ExecutionError::no_such_overload(symbol, types()));
    };
    let overflow = || ExecutionError::Overflow(symbol, cel::Value::Null, cel::Value::Null);
    let [Ok(first), Ok(second)] = [first, second].map(|text| text.parse::<Decimal>()) else { return Err(overflow()) };
    let result = match operation(first, second) {
        Some(result) => result.normalize(),
        None if second.is_zero() => return Err(ExecutionError::DivisionByZero(cel::Value::Null)),
        None => return Err(overflow()),
    };
    let number: serde_json::Number = result.to_string().parse().map_err(|_| overflow())?;
    if result.is_integer() && number.is_f64() {
        return Err(overflow());
    }
    Ok(json::number_to_cel(&number))
}

/// A float's shortest digits are the ones that its author wrote.
fn digits(value: &dyn Val) -> Option<String> {
    (value.downcast_ref::<CelInt>().map(|number| number.inner().to_string()))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|number| number.inner().to_string()))
        .or_else(|| value.downcast_ref::<CelDouble>().map(|number| number.inner().to_string()))
}
