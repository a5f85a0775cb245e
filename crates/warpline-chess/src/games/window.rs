//! Holding parsed chunks back until the games that follow them have given their evidence.

use std::collections::VecDeque;

use super::parsed::ParsedChunk;
use super::viewpoint::{Pools, Series};

/// How many chunks before a game's own, and how many after it, bear on its scores.
const RADIUS: usize = 32;

/// A sliding window over one file's chunks. Its position depends on the chunks alone, and not on
/// the threads.
#[derive(Default)]
pub struct Window {
    ahead: VecDeque<ParsedChunk>,
    /// The series of the chunks that have been popped.
    behind: VecDeque<Vec<Series>>,
    /// The evidence of both.
    pools: Pools,
}

impl Window {
    pub fn push(&mut self, parsed: ParsedChunk) {
        parsed.series().for_each(|series| self.pools.add(series));
        self.ahead.push_back(parsed);
    }

    /// The first parsed chunk and the evidence around it, unless more of that is needed and may
    /// come.
    pub fn pop(&mut self, has_ended: bool) -> Option<(ParsedChunk, &Pools)> {
        let has_scores = self.ahead.front()?.series().next().is_some();
        if has_scores && !has_ended && self.ahead.len() <= RADIUS {
            return None;
        }
        if self.behind.len() > RADIUS {
            self.behind.pop_front()?.iter().for_each(|series| self.pools.remove(series));
        }
        let parsed = self.ahead.pop_front()?;
        self.behind.push_back(parsed.series().copied().collect());
        Some((parsed, &self.pools))
    }
}
