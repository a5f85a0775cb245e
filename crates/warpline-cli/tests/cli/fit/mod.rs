//! `warpline tune fit`.

#[cfg(unix)]
pub mod engines;
mod evidence;
#[cfg(target_os = "linux")]
mod interrupts;
mod labels;
mod page;
mod refusals;
mod results;
mod sources;
mod staging;

use cozy_chess::{Board, Color, Piece};

use crate::folder::Folder;

/// Has `a.txt` with 2,000 scored positions, and `b.txt` with 500 that have no score.
pub fn with_positions() -> Folder {
    let folder = Folder::new();
    folder.write("a.txt", games(2000, |score, result| format!("| {score} | {result}.0")));
    folder.write("b.txt", games(500, |_, result| format!("[{result}.0]")));
    folder
}

/// Positions of random games, whose results are drawn by their material.
fn games(count: usize, label: fn(i32, u8) -> String) -> String {
    let (mut random, mut board) = (fastrand::Rng::with_seed(count as u64), Board::default());
    let mut line = |_| {
        for _ in 0..5 {
            let mut moves = Vec::new();
            board.generate_moves(|more| {
                moves.extend(more);
                false
            });
            match random.choice(moves).filter(|_| board.fullmove_number() < 90) {
                Some(chosen) => board.play(chosen),
                None => board = Board::default(),
            }
        }
        let men = |color, piece| board.colored_pieces(color, piece).len() as i32;
        let lead = |(piece, worth)| worth * (men(Color::White, piece) - men(Color::Black, piece));
        let score: i32 = Piece::ALL.into_iter().zip([300, 150, 150, 600, 400]).map(lead).sum();
        let is_won = random.f64() < 1.0 / (1.0 + (f64::from(-score) / 200.0).exp());
        format!("{board} {}\n", label(score, is_won.into()))
    };
    (0..count).map(&mut line).collect()
}
