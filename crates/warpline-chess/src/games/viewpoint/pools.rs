//! Judging a game's scores together with those of the same player, event and file.

use cozy_chess::Color;
use rustc_hash::FxHashMap;

use super::evidence::{Evidence, Series, Votes};
use super::{Convention, Signs, Viewpoint};
use crate::games::pgn::Notation;

/// Games share a convention if this many agree for each that does not.
const ODDS: i32 = 9;

/// The summed evidence of the games that have been added and not removed.
#[derive(Default)]
pub struct Pools(FxHashMap<(Notation, Scope), Evidence>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    /// An engine may have a convention of its own, which shows only with one colour.
    Player {
        event: u64,
        name: u64,
        color: Color,
    },
    Event(u64),
    File,
}

impl Series {
    /// From the narrowest to the widest.
    fn scopes(&self, color: Color) -> [Scope; 3] {
        let (event, name) = (self.names.event, self.names.players[color as usize]);
        [Scope::Player { event, name, color }, Scope::Event(event), Scope::File]
    }
}

impl Pools {
    pub fn add(&mut self, series: &Series) {
        self.change(series, 1);
    }

    pub fn remove(&mut self, series: &Series) {
        self.change(series, -1);
    }

    fn change(&mut self, series: &Series, times: i32) {
        for scope in series.scopes(Color::White).into_iter().chain([series.scopes(Color::Black)[0]])
        {
            let pool = self.0.entry((series.notation, scope)).or_default();
            pool.add(&series.evidence, times);
            if pool.signed.count() == 0 {
                self.0.remove(&(series.notation, scope));
            }
        }
    }

    /// How to read a series that has been added. `given` is the viewpoint that the user set, if
    /// any.
    pub fn convention_of(&self, series: &Series, given: Option<Viewpoint>) -> Convention {
        let [white, black] = Color::ALL
            .map(|color| series.scopes(color).map(|scope| &self.0[&(series.notation, scope)]));
        let signs = match given {
            Some(given) => {
                Some(Signs { alternate: given == Viewpoint::Mover, are_inverted: false })
            }
            None => signs(series, white, black),
        };
        let [_, event, _] = white;
        Convention { signs, is_after: is_after(series.notation, signs, event.blunders) }
    }
}

/// `white` and `black` are the pools around each player.
fn signs(series: &Series, white: [&Evidence; 3], black: [&Evidence; 3]) -> Option<Signs> {
    // Bare numbers that never have a sign may be times, unless they predict the results.
    let [.., file] = white;
    let may_be_times = file.signed.yes == 0 && file.predict_result.winner(1, ODDS) != Some(true);
    if series.notation == Notation::Bare && may_be_times {
        return None;
    }
    // The scores after White's moves are White's by both usual conventions.
    let are_inverted = match narrowest(white.map(|pool| pool.inverted)) {
        Some(votes) => combine(series.evidence.inverted, votes)?,
        None => false,
    };
    let alternate = series.surely_alternates.or_else(|| alternates(series, black));
    Some(Signs { alternate: alternate.or((!series.has_blacks).then_some(false))?, are_inverted })
}

fn alternates(series: &Series, pools: [&Evidence; 3]) -> Option<bool> {
    let Evidence { alternate, seem_to_alternate, .. } = series.evidence;
    let Some(votes) = narrowest(pools.map(|pool| pool.alternate)) else {
        // Slight scores can confirm what is usual for a notation, but not overturn it.
        let votes = narrowest(pools.map(|pool| pool.seem_to_alternate))?;
        return combine(seem_to_alternate, votes)
            .filter(|&it| Some(it) == usually_alternates(series.notation));
    };
    let answer = combine(alternate, votes)?;
    let [player, event, _] = pools.map(|pool| pool.alternate);
    if alternate.count() > 0 || player.count() >= 3 {
        return Some(answer);
    }
    // The answer is from other players, or from a game or two. Slight scores must not oppose it, and
    // must confirm it if the event has several conventions.
    let is_divided = event.count() > 0 && event.winner(1, ODDS) != Some(answer);
    seem_to_alternate.winner(1, ODDS).map_or(!is_divided, |it| it == answer).then_some(answer)
}

fn narrowest(pools: [Votes; 3]) -> Option<Votes> {
    pools.into_iter().find(|votes| votes.count() > 0)
}

/// A pool's answer unless the game's own opposes it, or the game's own if the pool is divided.
fn combine(own: Votes, pool: Votes) -> Option<bool> {
    match [own, pool].map(|votes| votes.winner(1, ODDS)) {
        [Some(own), Some(pool)] if own != pool => None,
        [own, pool] => own.or(pool),
    }
}

fn usually_alternates(notation: Notation) -> Option<bool> {
    match notation {
        Notation::WithDepth => Some(true),
        Notation::WhiteValue | Notation::EvalPawns => Some(false),
        Notation::Bare | Notation::Value | Notation::EvalCentipawns => None,
    }
}

fn is_after(notation: Notation, signs: Option<Signs>, blunders: Votes) -> bool {
    let Signs { alternate, are_inverted } =
        signs.unwrap_or(Signs { alternate: false, are_inverted: false });
    let shown = |least, odds| blunders.winner(least, odds).map(|it| it != are_inverted);
    let is_eval = matches!(notation, Notation::EvalPawns | Notation::EvalCentipawns);
    // The mover's score comes from the search for its move, and that of the side to move from the next.
    let usual = if alternate { are_inverted } else { is_eval };
    match notation {
        Notation::WithDepth if alternate && !are_inverted => false,
        Notation::Bare => shown(1, 3).unwrap_or(usual),
        _ => shown(10, ODDS).unwrap_or(usual),
    }
}
