//! Identifiers: random ones, and ones derived from what they name.
//!
//! The random ones need to be unique, not secret. They come from `fastrand`, which a simulation seeds.

use uuid::Uuid;

const NAMESPACE: Uuid = Uuid::from_u128(0x5f0c_1b7e_9a34_4d62_8e51_c2a7_03d9_46bf);

/// Seeds this thread from the operating system, so that processes started alike do not draw alike.
/// Every thread of a real process calls it first.
pub fn seed_thread() {
    fastrand::seed(Uuid::new_v4().as_u64_pair().0 ^ Uuid::new_v4().as_u64_pair().1);
}

pub fn random() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid().to_string()
}

/// For a token or a session: from the operating system, unlike the others.
pub fn secret() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

/// Never zero, which stands for "none".
pub fn number() -> u64 {
    fastrand::u64(1..)
}

/// A UUIDv5 of the parts. Each is prefixed with its length, so no two lists run together.
pub fn derive(parts: &[&str]) -> String {
    uuid_of(parts).to_string()
}

/// Never zero, which stands for "none".
pub fn hash(parts: &[&str]) -> u64 {
    let (high, low) = uuid_of(parts).as_u64_pair();
    (high ^ low).max(1)
}

fn uuid_of(parts: &[&str]) -> Uuid {
    let mut name = Vec::with_capacity(parts.iter().map(|part| part.len() + 8).sum());
    for part in parts {
        name.extend((part.len() as u64).to_be_bytes());
        name.extend(part.as_bytes());
    }
    Uuid::new_v5(&NAMESPACE, &name)
}
