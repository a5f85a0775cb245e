//! The binary forms. None has a signature, so each is detected by trying to parse the first
//! records.

mod games;
mod records;

use std::path::Path;

pub use self::games::{pack, set_up};
pub(super) use self::games::{parse_games, whole_games};
pub(super) use self::records::{RECORD, bullet, marlin, parse_records, whole_records};

/// How many records are tried, so that a few bad ones do not hide the form.
const TRIED: usize = 64;

pub(super) enum Binary {
    Bullet,
    Marlin,
    Viri,
}

pub(super) fn detect(path: &Path, sample: &[u8]) -> Option<Binary> {
    let (records, _) = sample.as_chunks::<RECORD>();
    let records = &records[..records.len().min(TRIED)];
    let bullets = records.iter().filter(|record| bullet(record).is_ok()).count();
    let marlins = records.iter().filter(|record| marlin(record).is_ok()).count();
    // A bulletformat record repeats where the kings are, so it is seldom valid by chance.
    if bullets > 0 && bullets >= marlins {
        return Some(Binary::Bullet);
    }
    // One marlinformat record is also a game that was cut off before its first move.
    let is_named_viri = path.extension().is_some_and(|end| end == "vf" || end == "viri");
    let is_cut_game = is_named_viri && sample.len() == RECORD && marlins == 1;
    if marlins > 1 && 2 * marlins > records.len() {
        Some(Binary::Marlin)
    } else if is_cut_game || games::are_in(sample) {
        Some(Binary::Viri)
    } else {
        (marlins > 0).then_some(Binary::Marlin)
    }
}
