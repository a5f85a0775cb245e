//! Random legal games, written in random ways.

use cozy_chess::util::{display_san_move, display_uci_move};
use cozy_chess::{Board, Color, Move};
use fastrand::Rng;
use warpline_chess::{Extraction, Position, Reader, Viewpoint};

use crate::extract::{on, runtime, skipping, text, with};
use crate::rounds::rounds;

struct Game {
    /// Each position with its move and White's score.
    plies: Vec<(Board, Move, Option<i16>)>,
    /// In halves of a point.
    result: usize,
}

fn games(count: usize, random: &mut Rng) -> Vec<Game> {
    let game = |_| {
        let [white, black] = [(); 2].map(|()| random.u32(..960));
        let chess960 = Board::double_chess960_startpos(white, black);
        let mut board = if random.bool() { Board::default() } else { chess960 };
        let (result, is_scored, mut plies) = (random.usize(..3), random.bool(), Vec::new());
        for _ in 0..random.usize(1..200) {
            let mut moves = Vec::new();
            board.generate_moves(|more| {
                moves.extend(more);
                false
            });
            let Some(played) = random.choice(moves) else { break };
            // Small enough to pass for pawns, and leaning to the winner.
            let score = is_scored.then(|| random.i16(-9..10) + 8 * (result as i16 - 1));
            plies.push((board.clone(), played, score));
            board.play(played);
        }
        Game { plies, result }
    };
    (0..count).map(game).collect()
}

/// With `noise`, there are other notations, annotations and line breaks.
fn write(games: &[Game], mut noise: Option<&mut Rng>) -> String {
    const ASIDES: [&str; 8] = [
        "\n",
        "\r\n",
        " $3 ",
        " 7... ",
        "(1. a3 (1. h3 {)}) 1-0\n)",
        "{0-1\n[Event \"\"]}",
        ";{(\n",
        "\n%}\n",
    ];
    let mut pgn = String::new();
    for Game { plies, result } in games {
        let result = ["0-1", "1/2-1/2", "1-0"][*result];
        pgn += &format!("[Result \"{result}\"]\n[FEN \"{:#}\"]\n\n", plies[0].0);
        for (board, played, score) in plies {
            let is_standard = plies[0].0 == Board::default();
            pgn += &match noise.as_mut().map(|random| random.u8(..4)) {
                Some(0) => played.to_string(),
                Some(1) if is_standard => display_uci_move(board, *played).to_string(),
                Some(2) => display_san_move(board, *played).to_string().replace('O', "0") + "!?",
                _ => display_san_move(board, *played).to_string(),
            };
            if let Some(score) = score {
                let own = if board.side_to_move() == Color::White { *score } else { -score };
                pgn += &format!(" {{{:+.2}/9 0.1s}}", f64::from(own) / 100.0);
            }
            pgn += noise.as_mut().and_then(|random| ASIDES.get(random.usize(..24))).unwrap_or(&" ");
        }
        pgn += &format!("{result}\n");
    }
    pgn
}

#[test]
fn noise_and_threads_change_nothing() {
    let mut random = Rng::with_seed(1);
    let games = games(1200, &mut random);
    let (expected, noisy) = (text(write(&games, None)), write(&games, Some(&mut random)));
    for threads in [1, 3] {
        let (written, extracted) =
            on(&runtime(threads), &Extraction::default(), &[noisy.as_bytes()]).unwrap();
        assert!(written == expected, "{threads} threads");
        assert_eq!((extracted.counts.games, extracted.counts.all()), (1200, 1200));
    }
}

#[test]
fn the_reader_gets_back_the_games_own_positions_and_labels() {
    let games = games(300, &mut Rng::with_seed(2));
    let file = tempfile::NamedTempFile::new().unwrap();
    let (written, _) = with(&Extraction::new().scores_for(Viewpoint::Mover), write(&games, None));
    std::fs::write(&file, &written).unwrap();
    let data = Reader::new().read(&runtime(2), &[&file]).unwrap();
    let summary = &data.files[0];
    assert!(!summary.scores_in_pawns && !summary.scores_for_mover);
    assert!(summary.scored > 1000 && summary.positions > summary.scored + 1000, "{summary:?}");
    assert_eq!(data.positions.len(), written.lines().count());

    // Up to the en passant square, which is not always written.
    let key = |at: &Position| {
        (at.fen().rsplitn(4, ' ').last().unwrap().to_owned(), at.result(), at.score())
    };
    let mut played = games.iter().flat_map(|game| {
        game.plies.iter().map(|(board, _, score)| {
            let score = score.map_or(String::new(), |score| score.to_string());
            key(&format!("{board:#} [{:.1}] {score}", game.result as f32 / 2.0).parse().unwrap())
        })
    });
    for wanted in data.positions.iter().map(key) {
        assert!(played.any(|found| found == wanted), "{wanted:?}");
    }
}

#[test]
fn damage_never_panics_and_what_is_written_can_be_read() {
    const MARKS: &[u8] = b"{}()[]\";%$*\\\n\r 01-/.=+#OKQabh18\0\xbd\xe2";
    let (rt, mut random) = (runtime(1), Rng::with_seed(3));
    for _ in 0..rounds(1500) {
        let mut pgn = write(&games(2, &mut random), Some(&mut random)).into_bytes();
        for _ in 0..random.usize(1..4) {
            let reach = if random.bool() { pgn.len() } else { pgn.len().min(90) };
            let at = random.usize(..=reach);
            let end = pgn.len().min(at + [0, 1, 1, 9, 9999][random.usize(..5)]);
            pgn.splice(at..end, random.choice(MARKS).copied());
        }
        match on(&rt, &skipping(), &[&pgn]) {
            Ok((written, _)) => assert!(written.lines().all(|it| it.parse::<Position>().is_ok())),
            Err(error) => assert!(error.to_string().contains("a.pgn"), "{error}"),
        }
    }
}
