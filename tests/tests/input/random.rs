//! Seeded cases. `INTERLOCK_TEST_CASES=100` runs a hundred times as many.

use crate::support::awkward;
use fastrand::Rng;
use interlock_tests::{Value, json};

/// A failure prints its seed.
pub struct Case {
    seed: u64,
    pub random: Rng,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case with seed {}", self.seed);
        }
    }
}

pub fn cases(usual: u64) -> impl Iterator<Item = Case> {
    let factor = std::env::var("INTERLOCK_TEST_CASES").map_or(1, |text| text.parse().expect("a whole number"));
    (0..usual * factor).map(|seed| Case { seed, random: Rng::with_seed(seed) })
}

pub fn text(random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => (0..random.usize(..4)).map(|_| random.char(..)).collect(),
        1 => random.choice(["", "1", "true", "null", "\0", "é", "e\u{301}", "\",\"", "[]"]).unwrap().into(),
        _ => awkward(random),
    }
}

/// Numbers have one form here: whole ones are integers.
pub fn value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 7 } else { 9 }) {
        0 => random.choice([json!(null), json!(true), json!(false)]).unwrap(),
        1 => json!(random.i64(-3..100)),
        2 => random.choice([json!(random.clone().u64(..)), json!(random.clone().i64(..))]).unwrap(),
        3 => json!((1_i64 << 53) + random.i64(-2..3)),
        4 => json!(f64::from(random.i32(..)) + f64::from(random.u8(1..100)) / 100.0),
        5 | 6 => json!(text(random)),
        7 => (0..random.usize(..4)).map(|_| value(random, depth - 1)).collect(),
        _ => object(random, depth - 1),
    }
}

pub fn object(random: &mut Rng, depth: u8) -> Value {
    (0..random.usize(..4)).map(|_| (text(random), value(random, depth))).collect()
}

/// Any value within this one, or itself.
pub fn part<'a>(random: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let size = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if size == 0 || random.u8(..6) == 0 {
        return value;
    }
    let place = random.usize(..size);
    match value {
        Value::Array(items) => part(random, &mut items[place]),
        other => part(random, other.as_object_mut().unwrap().values_mut().nth(place).unwrap()),
    }
}

/// Changes, drops, repeats or cuts off some bytes.
pub fn damage(random: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(1..12));
        match random.u8(..8) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            3 => bytes.insert(start, random.u8(..)),
            _ => bytes.iter_mut().skip(start).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        }
    }
}
