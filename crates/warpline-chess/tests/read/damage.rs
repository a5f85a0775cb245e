//! Files with random damage.

use fastrand::Rng;
use warpline_chess::{Color, Piece, Position, ReadError};

use crate::encode::{bullet, each, games, line, marlin, utf16, viri, zstd};
use crate::files::{text, try_read};
use crate::rounds::rounds;

fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    const LIKELY: &[u8] = b"\n\r\t ,;|\"[]/.-#0128ekKpPwb\0\xff";
    let at = rng.usize(..bytes.len());
    let end = rng.usize(at..bytes.len().min(at + 40)) + 1;
    match rng.u8(..8) {
        0 => bytes[at] = rng.u8(..),
        1 | 2 => bytes[at] ^= 1 << rng.u8(..8),
        3 => bytes[at] = LIKELY[rng.usize(..LIKELY.len())],
        4 => bytes.insert(at, LIKELY[rng.usize(..LIKELY.len())]),
        5 => bytes[at..end].fill(0),
        6 => _ = bytes.splice(at..at, bytes[at..end].to_vec()),
        _ => _ = bytes.drain(at.max(1)..if rng.bool() { end } else { bytes.len() }),
    }
}

fn is_sound(position: &Position) -> bool {
    let kings = |side| position.pieces().filter(|&(_, c, p)| (c, p) == (side, Piece::King)).count();
    let again = format!("{} [1.0]", position.fen()).parse::<Position>();
    Color::ALL.map(kings) == [1, 1]
        && (0.0..=1.0).contains(&position.result())
        && again.is_ok_and(|again| again.fen() == position.fen())
}

#[test]
fn damage_gives_sound_positions_or_an_error_about_the_file() {
    let mut games = games(3);
    games.iter_mut().for_each(|game| game.plies.truncate(4));
    let lines = each(&games, line).concat();
    let texts = [
        "<A> [0.0] -1.05\n<B> [0.5] 2e-1\n",
        "<a> ce 5; c9 \"0-1\";\n<b> c0 \"x;\"; c9 \"1/2-1/2\";\n",
        "id;fen;result;cp\r\n1;\"<B>\";0,5;3\r\n2;<C>;1;\r\n",
        "fen,note,result\n<A>,\"a\n\"\"b\",1\n<B>,\"\n\",0\n",
        "w,<A>\nd,<B>\n",
    ];
    let mut samples =
        vec![each(&games, bullet).concat(), each(&games, marlin).concat(), viri(&games)];
    samples.extend([
        zstd(&lines),
        utf16(&format!("\u{feff}{lines}"), u16::to_le_bytes),
        lines.into_bytes(),
    ]);
    samples.extend(texts.map(|template| text(template).into_bytes()));

    let rounds = rounds(300) as u64;
    for (sample, seed) in samples.iter().flat_map(|sample| (0..rounds).map(move |n| (sample, n))) {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sample.clone());
        (0..rng.u8(1..4)).for_each(|_| damage(&mut rng, &mut bytes));
        match try_read(&bytes, true) {
            Ok(data) => {
                assert!(data.positions.iter().all(is_sound), "{bytes:?}");
                let is_clean = data.files[0].skipped == 0;
                assert_eq!(try_read(&bytes, false).is_ok(), is_clean, "{bytes:?}");
            }
            // This is how a task's panic would arrive.
            Err(ReadError::Runtime(error)) => panic!("{error}: {bytes:?}"),
            Err(error) => assert!(!error.to_string().contains("changed while"), "{bytes:?}"),
        }
    }
}
