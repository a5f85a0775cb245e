//! bulletformat, marlinformat and viriformat.

use cozy_chess::Board;
use warpline_chess::{Color, Entry, Extraction, Form, Reader};

use crate::encode::{Game, bullet, each, games, kind, line, marlin, row, viri, zstd};
use crate::files::{RT, fails, is_refused, read, rows, try_read, write};

#[test]
fn games_give_the_same_positions_as_text_marlinformat_and_viriformat() {
    let games = games(120);
    let plies = || games.iter().flat_map(|game| &game.plies);
    for wanted in 0..4 {
        assert!(plies().any(|(board, played, _)| kind(board, *played) == wanted), "kind {wanted}");
    }
    let text = read(each(&games, line).concat());
    assert_eq!(rows(&text), each(&games, row));
    for (form, bytes) in [(Form::Marlin, each(&games, marlin).concat()), (Form::Viri, viri(&games))]
    {
        for data in [read(&bytes), read(zstd(&bytes))] {
            assert_eq!(data.files[0].form, form);
            assert!(data.positions == text.positions, "{form}");
        }
    }
}

#[test]
fn viriformat_yields_the_positions_that_pgn_does() {
    let mut games = games(120);
    games
        .iter_mut()
        .flat_map(|game| game.plies.iter_mut().step_by(7))
        .for_each(|ply| ply.2 = -32_000);
    let pgn = games.iter().map(|Game { plies, result }| {
        let moves = plies.iter().map(|(_, played, score)| format!("{played} {{{score:+}/9}} "));
        let result = ["0-1", "1/2-1/2", "1-0"][usize::from(*result)];
        format!("[FEN \"{:#}\"] {}{result}\n", plies[0].0, String::from_iter(moves))
    });
    let (_folder, paths) = write(&[String::from_iter(pgn).as_bytes(), &viri(&games)]);
    let mut extracted = Vec::new();
    Extraction::new().keep_forfeits(true).run(&RT, &paths[..1], &mut extracted).unwrap();
    let data = Reader::new().read(&RT, &paths[1..]).unwrap();
    let boards = |data: &warpline_chess::Dataset| {
        Vec::from_iter(
            data.positions.iter().map(|it| (Vec::from_iter(it.pieces()), it.side_to_move())),
        )
    };
    assert!(boards(&data) == boards(&read(extracted)));
    let file = &data.files[0];
    assert!(file.noisy > file.positions && file.positions > 1000, "{file:?}");
    assert_eq!(file.positions + file.noisy, each(&games, row).len() as u64);
}

#[test]
fn games_without_a_quiet_position_are_refused() {
    let plies = vec![(Board::default(), "e2e4".parse().unwrap(), 32_000)];
    let (_folder, paths) = write(&[&viri(&[Game { plies, result: 2 }])]);
    let error = Reader::new().read(&RT, &paths).unwrap_err().to_string();
    assert!(error.ends_with("the games have no quiet position among their 1"), "{error}");
}

#[test]
fn bulletformat_is_read_from_the_movers_side() {
    let board: Board = "4k3/8/8/8/8/8/P7/R3K3 b Q - 0 1".parse().unwrap();
    let data = read(bullet(&board, 300, 2));
    assert_eq!(rows(&data), [("r3k3/p7/8/8/8/8/8/4K3 w - - 0 1".into(), 0.0, Some(-300))]);
    assert_eq!((data.files[0].form, data.files[0].losses), (Form::Bullet, 1));
}

#[test]
fn a_single_record_or_game_is_enough_to_tell_the_form() {
    let games = games(20);
    for (form, records) in
        [(Form::Bullet, each(&games, bullet)), (Form::Marlin, each(&games, marlin))]
    {
        for some in records.chunks(1).step_by(13).chain(records.chunks(2).step_by(7)) {
            assert_eq!(read(some.concat()).files[0].form, form);
        }
    }
    assert!(games.chunks(1).all(|game| read(viri(game)).files[0].form == Form::Viri));
}

#[test]
fn a_board_that_starts_like_a_byte_order_mark_is_no_text() {
    let board: Board = "rnbqkbnr/pppppppp/8/8/P7/8/1PPPPPPP/RNBQKBNR w KQkq - 0 1".parse().unwrap();
    let bytes = bullet(&board, 0, 1);
    assert_eq!((&bytes[..2], read(&bytes).files[0].form), (&[0xff, 0xfe][..], Form::Bullet));
}

#[test]
fn the_lowest_score_is_still_a_score() {
    assert_eq!(read(marlin(&Board::default(), i16::MIN, 0)).positions[0].score(), Some(-i16::MAX));
}

#[test]
fn a_bad_record_is_named_or_skipped() {
    let games = games(2);
    let (bullets, marlins) = (each(&games, bullet), each(&games, marlin));
    for (records, byte, value, words) in [
        (&bullets, 26, 3, "the result cannot be 3"),
        (&bullets, 27, 200, "the square of a king cannot be 200"),
        (&bullets, 8, 0x77, "the code of a piece cannot be 7"),
        (&marlins, 30, 9, "the result cannot be 9"),
        (&marlins, 24, 3, "the en passant square cannot be 3"),
        (&marlins, 8, 0x55, "kings"),
    ] {
        for index in [0, 1, 100] {
            let mut bytes = records.concat();
            bytes[32 * index + byte] = value;
            fails(&bytes, false, &[&format!("record {}: ", index + 1), words]);
            let mut expected = read(records.concat()).positions;
            expected.remove(index);
            let data = try_read(&bytes, true).unwrap();
            assert!(data.positions == expected && data.files[0].skipped == 1, "{words}");
        }
    }
}

#[test]
fn a_game_with_an_illegal_move_is_skipped_whole() {
    let games = games(3);
    // A move to its own square, and a good one that is marked as another kind.
    for change in [|_| 9 | 9 << 6, |bits: u16| bits ^ 1 << 14] {
        let (mut bytes, at) = (viri(&games), viri(&games[..1]).len() + 32 + 4 * 5);
        let bits = change(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        bytes[at..at + 2].copy_from_slice(&bits.to_le_bytes());
        fails(&bytes, false, &["game 2: half-move 6, ", "not legal"]);
        let data = try_read(&bytes, true).unwrap();
        assert_eq!(rows(&data), [each(&games[..1], row), each(&games[2..], row)].concat());
        let file = &data.files[0];
        assert_eq!(file.skipped, games[1].plies.len() as u64);
        assert_eq!(file.first_skipped.as_ref().unwrap().entry, Entry::Game(2));
    }
}

#[test]
fn a_start_with_swapped_nibbles_is_refused() {
    let mut board = Board::default();
    let plies = ["d2d4", "g8f6", "d1d3"].map(|text| {
        let (before, played) = (board.clone(), text.parse().unwrap());
        board.play(played);
        (before, played, 7)
    });
    let games = [Game { plies: plies.into(), result: 2 }];
    let mut bytes = viri(&games);
    bytes[8..24].iter_mut().for_each(|byte| *byte = byte.rotate_left(4));
    is_refused(bytes, &["game 1"]);
}

#[test]
fn a_game_without_moves_has_no_positions() {
    let (empty, games) = ([marlin(&Board::default(), 0, 1), vec![0; 4]].concat(), games(1));
    assert_eq!(rows(&read([&empty[..], &viri(&games), &empty].concat())), each(&games, row));
    is_refused(&empty, &["no positions"]);
}

#[test]
fn a_game_in_which_the_kings_touch_is_bad() {
    let mut touching = marlin(&"8/8/8/8/8/8/8/K1k5 w - - 0 1".parse().unwrap(), 0, 1);
    touching[0] = 0b11;
    let takes = (1u16 << 6).to_le_bytes();
    let bytes = [&viri(&games(1))[..], &touching, &takes, &[0; 6]].concat();
    fails(bytes, false, &["game 2: the first position is not legal"]);
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let games = games(3);
    let last = format!("record {} ", each(&games, row).len());
    for (bytes, words) in [
        (each(&games, bullet).concat(), ["bulletformat", &last]),
        (each(&games, marlin).concat(), ["marlinformat", &last]),
        (viri(&games), ["viriformat", "game 3 "]),
    ] {
        for lost in [1, 4, 31] {
            let cut = &bytes[..bytes.len() - lost];
            is_refused(cut, &["cut off", words[0], words[1]]);
            is_refused(zstd(cut), &["cut off", words[0], words[1]]);
        }
    }
    is_refused(&viri(&games)[..64], &["viriformat", "cut off", "game 1 "]);
}

#[test]
fn only_its_name_tells_a_game_cut_before_its_moves_from_a_record() {
    let (folder, paths) = write(&[&marlin(&Board::default(), 0, 1)]);
    let data = Reader::new().read(&RT, &paths).unwrap();
    assert_eq!(
        (data.files[0].form, data.positions[0].side_to_move()),
        (Form::Marlin, Color::White)
    );
    let renamed = folder.path().join("games.vf");
    std::fs::rename(&paths[0], &renamed).unwrap();
    assert!(Reader::new().read(&RT, &[renamed]).unwrap_err().to_string().contains("cut off"));
}
