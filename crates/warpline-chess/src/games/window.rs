//! Holding harvests back until the games that follow them have given their evidence.

use std::collections::VecDeque;

use super::harvest::Harvest;
use super::viewpoint::{Pools, Series};

/// How many pieces before a game's own, and how many after it, bear on its scores.
const REACH: usize = 32;

/// A stretch of one file. Where it lies depends on the pieces alone, and not on the threads.
#[derive(Default)]
pub struct Window {
    ahead: VecDeque<Harvest>,
    /// What is left of the harvests that have been taken.
    behind: VecDeque<Vec<Series>>,
    /// The evidence of both.
    pools: Pools,
}

impl Window {
    pub fn push(&mut self, harvest: Harvest) {
        harvest.series().for_each(|series| self.pools.add(series));
        self.ahead.push_back(harvest);
    }

    /// The first harvest and the evidence around it, unless more of that is needed and may come.
    pub fn pop(&mut self, has_ended: bool) -> Option<(Harvest, &Pools)> {
        let has_scores = self.ahead.front()?.series().next().is_some();
        if has_scores && !has_ended && self.ahead.len() <= REACH {
            return None;
        }
        if self.behind.len() > REACH {
            self.behind.pop_front()?.iter().for_each(|series| self.pools.remove(series));
        }
        let harvest = self.ahead.pop_front()?;
        self.behind.push_back(harvest.series().copied().collect());
        Some((harvest, &self.pools))
    }
}
