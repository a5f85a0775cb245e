//! Writing files and reading them back.

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use warpline::{Devices, Runtime};
use warpline_chess::{Dataset, ReadError, Reader};

/// White is to move, and the board has `1/2` in it.
pub const A: &str = "6k1/2p5/8/8/8/8/1P6/4K3 w - - 0 1";
/// Black is to move, with every kind of right.
pub const B: &str = "r3k2r/8/8/8/3pP3/8/8/R3K2R b KQkq e3 0 1";
pub const C: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";

pub static RT: LazyLock<Runtime> = LazyLock::new(|| runtime(3));

pub fn runtime(threads: usize) -> Runtime {
    Runtime::builder().devices("cpu".parse::<Devices>().unwrap()).threads(threads).build().unwrap()
}

/// Puts the FENs in place of `<A>`, `<B>` and `<C>`, and without clocks of `<a>`, `<b>` and `<c>`.
pub fn text(template: &str) -> String {
    [("A", A), ("B", B), ("C", C)].iter().fold(template.into(), |text: String, (name, fen)| {
        let short = format!("<{}>", name.to_lowercase());
        text.replace(&format!("<{name}>"), fen).replace(&short, &fen[..fen.len() - 4])
    })
}

/// Files named `0.data`, `1.data` and so on, which last as long as their folder.
pub fn write(contents: &[&[u8]]) -> (TempDir, Vec<PathBuf>) {
    let folder = TempDir::new().unwrap();
    let paths: Vec<_> =
        (0..contents.len()).map(|index| folder.path().join(format!("{index}.data"))).collect();
    paths.iter().zip(contents).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    (folder, paths)
}

/// Games yield all their positions, so that they can be compared with the other forms.
pub fn try_read(bytes: impl AsRef<[u8]>, skip_bad: bool) -> Result<Dataset, ReadError> {
    let (_folder, paths) = write(&[bytes.as_ref()]);
    Reader::new().skip_bad(skip_bad).keep_noisy(true).read(&RT, &paths)
}

#[track_caller]
pub fn read(bytes: impl AsRef<[u8]>) -> Dataset {
    let start =
        String::from_utf8_lossy(&bytes.as_ref()[..bytes.as_ref().len().min(300)]).into_owned();
    try_read(bytes, false).unwrap_or_else(|error| panic!("{error}, in {start:?}"))
}

/// Panics unless reading fails with one line that names the file and has all these words.
#[track_caller]
pub fn fails(bytes: impl AsRef<[u8]>, skip_bad: bool, words: &[&str]) {
    let message = match try_read(bytes, skip_bad) {
        Ok(data) => panic!("expected {words:?}, but read {:?}", data.files),
        Err(error) => error.to_string(),
    };
    assert!(!message.contains(char::is_control), "{message:?}");
    for word in words.iter().chain(&["0.data"]) {
        assert!(message.contains(word), "{message:?} lacks {word:?}");
    }
}

/// The same, whether or not bad entries are skipped.
#[track_caller]
pub fn is_refused(bytes: impl AsRef<[u8]>, words: &[&str]) {
    fails(&bytes, false, words);
    fails(&bytes, true, words);
}

pub type Row = (String, f32, Option<i16>);

pub fn rows(data: &Dataset) -> Vec<Row> {
    data.positions
        .iter()
        .map(|position| (position.fen(), position.result(), position.score()))
        .collect()
}

/// `A` lost, `B` drawn and `C` won, with the scores -105, 0 and 230 or with none.
pub fn usual(scored: bool) -> Vec<Row> {
    let rows = [(A, 0.0, -105), (B, 0.5, 0), (C, 1.0, 230)];
    rows.map(|(fen, result, score)| (fen.into(), result, scored.then_some(score))).into()
}
