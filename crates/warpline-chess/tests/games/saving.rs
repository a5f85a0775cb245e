//! The ways in which a file is saved.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::extract::{GAME, is_refused, text};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn encodings_line_ends_and_compression_change_nothing() {
    let two = GAME.repeat(2);
    let utf16: Vec<_> =
        format!("\u{feff}{two}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 11] = [
        two.replace('\n', "\r\n").into(),
        two.replace('\n', "\r").into(),
        two.replace('\n', "").replace("e52", "e5 2").into(),
        two.replace(' ', "\u{a0}").into(),
        format!("{}\x1a", two.trim_end()).into(),
        format!("\u{feff}{GAME}").repeat(2).into(),
        [b"[White \"M\xfcller\"]\n", GAME.as_bytes(), b"\xef\xbb\xbf", GAME.as_bytes()].concat(),
        zstd::encode_all(two.as_bytes(), 1).unwrap(),
        gzip(GAME.as_bytes()).repeat(2),
        gzip(&utf16),
        utf16,
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(text(file), text(GAME).repeat(2), "{index}");
    }
}

#[test]
fn latin_1_in_names_and_comments_does_no_harm() {
    let game = "[White \"Müller\"]\n[Site \"Besançon é\"]\n\n1. e4 {+0.30/9 très} e5 {café} ; olé\n2. Nf3 {é} 1-0\n";
    let latin = Vec::from_iter(game.chars().map(|letter| letter as u8));
    assert!(text(game).lines().count() == 3 && text(game).contains("[1.0] 30\n"));
    assert_eq!(text([&latin, game.as_bytes(), &latin].concat()), text(game).repeat(3));
}

#[test]
fn zero_bytes_after_a_game_do_no_harm() {
    let zeros = "\0".repeat(4096);
    assert_eq!(text(format!("{GAME}{zeros}")), text(GAME));
    assert_eq!(text(format!("{GAME}{zeros}{GAME}")), text(GAME).repeat(2));
    is_refused(zeros, "this is not PGN");
}

#[test]
fn utf16_without_a_mark_is_refused() {
    is_refused(Vec::from_iter(GAME.encode_utf16().flat_map(u16::to_le_bytes)), "byte-order mark");
}

#[test]
fn compressed_data_that_is_cut_off_is_an_error() {
    is_refused(&gzip(GAME.as_bytes())[..30], "a.pgn: the gzip data is cut off");
    is_refused(&zstd::encode_all(GAME.as_bytes(), 1).unwrap()[..30], "the zstd data is cut off");
}

#[test]
fn a_long_comment_may_look_like_games() {
    let comment = format!("{{\n{}}}", GAME.repeat(9000));
    let pgn = format!("{GAME}1. e4 e5 {comment} 2. Nf3 Nc6 1-0 {comment}\n{comment}\n{GAME}");
    assert_eq!(text(pgn), text(GAME).repeat(3));
}

#[test]
fn a_title_may_have_stars_and_moves_may_be_numbered_from_zero() {
    assert_eq!(text(format!("*** Test match ***\n{GAME}")), text(GAME));
    let from_black = |moves| text(crate::extract::from("k7/8/8/8/8/8/8/K7 b - - 0 0", moves));
    assert_eq!(from_black("0... Kb8 1. Kb1"), from_black("Kb8 Kb1"));
}
