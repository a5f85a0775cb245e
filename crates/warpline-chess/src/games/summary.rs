//! What became of the games.

use std::fmt;
use std::ops::AddAssign;

use super::BadGame;

/// What an [`Extraction`](super::Extraction) wrote, and what it left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extracted {
    /// The games that were read.
    pub counts: GameCounts,
    /// The positions that were written.
    pub positions: u64,
    /// Those with a score.
    pub scored: u64,
    /// Those whose score was left out, since the games do not show whose side it is from.
    pub unclear: u64,
    /// The comments that looked like scores and were not read, on moves that got no other.
    pub unread: u64,
    /// The start of the first of those.
    pub first_unread: Option<String>,
    /// The positions that were left out since they had been written before.
    pub repeats: u64,
    /// The first game that was skipped as bad.
    pub first_skipped: Option<BadGame>,
}

/// Games, by what became of them. Each is in one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GameCounts {
    /// Those that positions were looked for in.
    pub games: u64,
    /// Those that end in `*`, were not played, or have no result at all.
    pub no_result: u64,
    /// Those that their file ends within.
    pub cut_off: u64,
    /// Those that were left out as lost on time, by an illegal move or by a disconnection, or by a
    /// side whose last score was winning.
    pub forfeits: u64,
    /// Those that are neither chess nor Chess960.
    pub variants: u64,
    /// Those that were skipped as bad.
    pub skipped: u64,
}

impl GameCounts {
    /// Each count, with its field's name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("games", self.games),
            ("no_result", self.no_result),
            ("cut_off", self.cut_off),
            ("forfeits", self.forfeits),
            ("variants", self.variants),
            ("skipped", self.skipped),
        ]
        .into_iter()
    }

    /// The sum of the counts.
    pub fn all(&self) -> u64 {
        self.named().map(|(_, count)| count).sum()
    }
}

impl AddAssign for GameCounts {
    fn add_assign(&mut self, more: Self) {
        self.games += more.games;
        self.no_result += more.no_result;
        self.cut_off += more.cut_off;
        self.forfeits += more.forfeits;
        self.variants += more.variants;
        self.skipped += more.skipped;
    }
}

/// Why games yield no position.
pub(super) struct WhyNoPositions<'a>(pub GameCounts, pub Option<&'a BadGame>);

impl fmt::Display for WhyNoPositions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REASONS: [&str; 6] = [
            "with no quiet position that is wanted",
            "without a result",
            "cut off before the result that ends the moves",
            "forfeited",
            "of another variant",
            "bad",
        ];
        let reasons = self.0.named().zip(REASONS).filter(|((_, count), _)| *count > 0);
        let describe = |((_, count), reason)| {
            format!("{count} {} {reason}", if count == 1 { "game" } else { "games" })
        };
        let reasons: Vec<_> = reasons.map(describe).collect();
        if reasons.is_empty() {
            return f.write_str("there are no games");
        }
        f.write_str(&reasons.join(", "))?;
        self.1
            .map_or(Ok(()), |bad| write!(f, "; line {}, game {}: {}", bad.line, bad.game, bad.flaw))
    }
}
