//! `auto_approve`: what a call adds to the running totals. The store holds them under their caps in the claim's commit.

use super::task::TaskExt;
use crate::{arguments::plain, change::Change, config::AutoApprove, expr::Scope, ids, names, store::Addition};
use interlock_proto::{Charge, TaskRecord};
use rust_decimal::Decimal;
use serde_json::Value;

/// Counters count in units of 10^-12.
const DECIMALS: u32 = 12;
const ONE: i128 = 10_i128.pow(DECIMALS);
const HOUR_MS: u64 = 3_600_000;
/// A window slides in steps of this share of itself, and errs towards asking.
const BUCKETS: u64 = 24;

pub struct Total {
    pub addition: Addition,
    /// Why a person is asked if it would pass its cap.
    pub over: String,
}

/// The totals that the rule wants the call added to, or why the rule does not cover the call.
pub fn totals(
    rule: &AutoApprove,
    tool: &str,
    task: &TaskRecord,
    scope: Scope<'_>,
    now: u64,
) -> Result<Vec<Total>, String> {
    if let Some(when) = &rule.when
        && !when.holds(scope).map_err(|error| format!("the auto-approval rule failed: {error}"))?
    {
        return Err(format!("the auto-approval rule `{}` does not hold", when.source()));
    }
    let amount = match &rule.amount {
        Some(name) => amount(scope.args.and_then(|args| args.get(name))).ok_or_else(|| {
            format!("`{name}` is missing, negative, not a number or too large to approve automatically")
        })?,
        None => ONE,
    };
    let total = |counter, amount, cap, window_ms, over| {
        let bucket = bucket(now, window_ms);
        Total { addition: Addition { counter, amount, cap: Some(cap), bucket, window_ms }, over }
    };

    let mut totals = Vec::new();
    if rule.amount.is_some() {
        let below = rule.below.unwrap_or_default();
        let over = format!("with this call the running total would not be below {below}");
        totals.push(total(names::tree_amount(task.tree(), tool), amount, cap(below) - 1, task.window_ms, over));
    }
    if let Some(calls) = rule.calls.or(rule.amount.is_none().then_some(1)) {
        let over = format!("only {calls} such call(s) a tree are approved automatically");
        totals.push(total(names::tree_calls(task.tree(), tool), ONE, ONE * i128::from(calls), task.window_ms, over));
    }
    let per = match &rule.per {
        Some(per) => {
            let value = per.value(scope).map_err(|error| format!("the auto-approval rule failed: {error}"))?;
            ids::derive(&[&plain(&value)])
        }
        None => String::new(),
    };
    for (window, window_ms, most) in [("hour", HOUR_MS, rule.per_hour), ("day", 24 * HOUR_MS, rule.per_day)] {
        if let Some(most) = most {
            let over = format!("with this call the total of the last {window} would pass {most}");
            totals.push(total(names::cluster_total(window, tool, &per), amount, cap(most), window_ms, over));
        }
    }
    match totals.iter().position(|total| Some(total.addition.amount) > total.addition.cap) {
        Some(index) => Err(totals.swap_remove(index).over),
        None => Ok(totals),
    }
}

pub(super) fn bucket(now: u64, window_ms: u64) -> u64 {
    if window_ms == 0 { 0 } else { now - now % (window_ms / BUCKETS).max(1) }
}

fn amount(value: Option<&Value>) -> Option<i128> {
    let text = value?.as_number()?.to_string();
    let amount = Decimal::from_str_exact(&text).or_else(|_| Decimal::from_scientific(&text)).ok()?;
    units(amount, rust_decimal::RoundingStrategy::AwayFromZero).filter(|units| *units >= 0)
}

fn cap(most: Decimal) -> i128 {
    units(most, rust_decimal::RoundingStrategy::ToZero).unwrap_or(Addition::MOST)
}

fn units(value: Decimal, rounding: rust_decimal::RoundingStrategy) -> Option<i128> {
    let value = value.round_dp_with_strategy(DECIMALS, rounding);
    value.mantissa().checked_mul(10_i128.pow(DECIMALS - value.scale())).filter(|units| units.abs() <= Addition::MOST)
}

/// Has the change's counters that never expire removed together with the tree.
pub fn keep_with_tree(change: &mut Change, tree: &str) {
    let lasting = change.commit.additions.iter().filter(|addition| addition.window_ms == 0);
    for counter in lasting.map(|addition| addition.counter.clone()).collect::<Vec<_>>() {
        change.keep_with_tree(tree, counter);
    }
}

/// An addition, as a claim remembers it.
pub fn charge(addition: &Addition) -> Charge {
    let Addition { counter, amount, bucket, window_ms, .. } = addition;
    Charge { counter: counter.clone(), amount: amount.to_string(), bucket: *bucket, window_ms: *window_ms }
}

pub fn give_back(charge: &Charge) -> Addition {
    let Charge { counter, amount, bucket, window_ms } = charge;
    let amount = -amount.parse::<i128>().unwrap_or_default();
    Addition { counter: counter.clone(), amount, cap: None, bucket: *bucket, window_ms: *window_ms }
}

/// Adds to a plain count that lasts as long as its tree.
pub fn count(counter: String, amount: u64, cap: Option<u64>) -> Addition {
    Addition { counter, amount: amount.into(), cap: cap.map(i128::from), bucket: 0, window_ms: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn amounts_are_exact_and_round_against_the_caller() {
        let units = |value: Value| amount(Some(&value));
        assert_eq!(units(json!(0.1)).zip(units(json!(0.2))).map(|(a, b)| a + b), units(json!(0.3)));
        assert_eq!(units(json!(1e-20)), Some(1));
        assert_eq!(units(json!(9_007_199_254_740_993_u64)), Some(9_007_199_254_740_993 * ONE));
        for value in [json!(-1e-20), json!("5"), json!(null), json!(u64::MAX), json!(1e-300)] {
            assert_eq!(units(value.clone()), None, "{value}");
        }
    }
}
