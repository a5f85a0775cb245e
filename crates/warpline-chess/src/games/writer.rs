//! Giving positions their scores, and writing them.

use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::parsed::{Entry, Finished, ParsedChunk};
use super::pgn::SERIES;
use super::viewpoint::{Convention, Pools};
use super::{Extracted, Extraction, filter};
use crate::labels::WIN;

/// A side that ends this many centipawns ahead has not lost on the board.
const WINNING: i16 = 300;

type Conventions = [Convention; SERIES];

pub struct Writer<'a, W> {
    settings: &'a Extraction,
    out: W,
    /// The lines of one parsed chunk.
    text: Vec<u8>,
    /// The hashes of what was written, if repeats are left out.
    seen: FxHashSet<u64>,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(settings: &'a Extraction, out: W) -> Self {
        Self { settings, out, text: Vec::new(), seen: FxHashSet::default() }
    }

    /// Counts the positions in `total`. Returns how many games proved to be forfeits and were left out.
    pub fn write(
        &mut self,
        parsed: &ParsedChunk,
        pools: &Pools,
        total: &mut Extracted,
    ) -> io::Result<u64> {
        let (settings, mut forfeits, mut wanted) = (self.settings, 0, Vec::new());
        self.text.clear();
        for game in &parsed.games {
            let convention_of = |series| pools.convention_of(&series, settings.scores_for);
            let conventions =
                game.series.map(|series| series.map(convention_of).unwrap_or_default());
            if !settings.keep_forfeits && is_lost_while_winning(game, conventions) {
                forfeits += 1;
                continue;
            }
            wanted.extend(parsed.entries[game.entries.clone()].iter().filter(|entry| {
                filter::allows(settings, scores(entry, conventions).map(|(written, _)| written))
            }));
            filter::subsample(settings, &mut wanted);
            for entry in wanted.drain(..) {
                self.add(&parsed.text, entry, conventions, total);
            }
        }
        self.out.write_all(&self.text).map(|()| forfeits)
    }

    #[inline]
    fn add(&mut self, text: &[u8], entry: &Entry, conventions: Conventions, total: &mut Extracted) {
        if self.settings.unique && !self.seen.insert(entry.hash) {
            total.repeats += 1;
            return;
        }
        total.positions += 1;
        self.text.extend_from_slice(&text[entry.text.start as usize..entry.text.end as usize]);
        match scores(entry, conventions).next() {
            Some((_, Some(score))) => {
                total.scored += 1;
                self.text.push(b' ');
                self.text.extend_from_slice(itoa::Buffer::new().format(score).as_bytes());
            }
            Some((_, None)) => total.unclear += 1,
            None => {}
        }
        self.text.push(b'\n');
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A position's scores, each as it was written and, if it is clear whose it is, as White's.
#[inline]
fn scores(
    entry: &Entry,
    conventions: Conventions,
) -> impl Iterator<Item = (i16, Option<i16>)> + Clone {
    let [before, own] = entry.scores;
    (0..SERIES).filter_map(move |series| {
        let convention = conventions[series];
        let (scores, mover) =
            if convention.is_after { (before, !entry.mover) } else { (own, entry.mover) };
        scores[series].map(|score| (score, convention.for_white(score, mover)))
    })
}

/// Some runners say nothing of a forfeit, and then only the last score shows it.
fn is_lost_while_winning(game: &Finished, conventions: Conventions) -> bool {
    let last = game.last.iter().flatten().find_map(|&(scores, mover)| {
        scores.into_iter().zip(conventions).find_map(|(score, it)| it.for_white(score?, mover))
    });
    last.is_some_and(|score| match game.result {
        0 => score >= WINNING,
        WIN => score <= -WINNING,
        _ => false,
    })
}
