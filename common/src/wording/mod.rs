//! Times, counts and rules, in the words that the terminal and the console share.

mod tools;

pub use tools::{ToolRules, risk_name};

use crate::clock::Clock;

pub fn length(ms: u64) -> String {
    let rounded = |unit: u64| ms.saturating_add(unit / 2) / unit;
    match ms {
        ..1_000 => format!("{ms}ms"),
        1_000..120_000 => format!("{}s", rounded(1_000)),
        120_000..7_200_000 => format!("{}min", rounded(60_000)),
        7_200_000..172_800_000 => format!("{}h", rounded(3_600_000)),
        172_800_000.. => format!("{}d", rounded(86_400_000)),
    }
}

/// Like `5min ago` or `in 24h`.
pub fn relative(at: u64) -> String {
    let now = Clock::System.now();
    if at > now { format!("in {}", length(at - now)) } else { format!("{} ago", length(now - at)) }
}

/// Like `1 tool` or `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
