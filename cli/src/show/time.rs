//! Times, as a person reads them at a glance.

use interlock_common::clock::Clock;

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
