//! When the tests of all crates take a wait for a hang.

use std::time::Duration;

/// Two minutes, or `WARPLINE_TEST_SECONDS` if that is set.
pub fn patience() -> Duration {
    let seconds = std::env::var("WARPLINE_TEST_SECONDS").map_or(120, |text| text.parse().unwrap());
    Duration::from_secs(seconds)
}
