//! Extracting from a file with given contents.

use warpline::Runtime;
use warpline_chess::{ExtractError, Extracted, Extraction, Position};

pub const START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";

/// Four quiet positions.
pub const GAME: &str = "[Event \"?\"]\n[Result \"1-0\"]\n\n1. e4 e5\n2. Nf3 Nc6 1-0\n\n";

pub fn runtime(threads: usize) -> Runtime {
    Runtime::builder().devices("cpu".parse().unwrap()).threads(threads).build().unwrap()
}

/// The files are `a.pgn`, `b.pgn` and so on.
pub fn on(
    rt: &Runtime,
    settings: &Extraction,
    files: &[&[u8]],
) -> Result<(String, Extracted), ExtractError> {
    let (folder, mut text) = (tempfile::tempdir().unwrap(), Vec::new());
    let paths: Vec<_> =
        ('a'..).take(files.len()).map(|it| folder.path().join(format!("{it}.pgn"))).collect();
    paths.iter().zip(files).for_each(|(path, pgn)| std::fs::write(path, pgn).unwrap());
    let extracted = settings.run(rt, &paths, &mut text)?;
    Ok((String::from_utf8(text).unwrap(), extracted))
}

#[track_caller]
pub fn with(settings: &Extraction, pgn: impl AsRef<[u8]>) -> (String, Extracted) {
    on(&runtime(2), settings, &[pgn.as_ref()]).unwrap()
}

#[track_caller]
pub fn text(pgn: impl AsRef<[u8]>) -> String {
    with(&Extraction::default(), pgn).0
}

/// White's score on each line that was written.
pub fn scores_in(text: &str) -> Vec<Option<i16>> {
    text.lines().map(|line| line.parse::<Position>().unwrap().score()).collect()
}

pub fn skipping() -> Extraction {
    Extraction::new().skip_bad(true)
}

/// A game from `fen` that White wins.
pub fn from(fen: &str, moves: &str) -> String {
    format!("[SetUp \"1\"]\n[FEN \"{fen}\"]\n\n{moves} 1-0\n")
}

#[track_caller]
pub fn is_refused(pgn: impl AsRef<[u8]>, words: &str) {
    let error = on(&runtime(2), &Extraction::default(), &[pgn.as_ref()]).unwrap_err().to_string();
    assert!(error.contains(words), "{error:?} lacks {words:?}");
}
