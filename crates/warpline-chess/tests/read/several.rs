//! Several files together, and pipes.

use warpline_chess::{FileFault, Form, Position, ReadError, Reader};

use crate::encode::{bullet, each, games, line, viri, zstd};
use crate::files::{RT, read, rows, runtime, text, write};

#[test]
fn files_of_different_forms_keep_their_order_and_their_index() {
    let games = games(2);
    let contents = [
        text("<A>;w\nbad\n<B>;d\n").into_bytes(),
        each(&games, bullet).concat(),
        zstd(text("fen,result\n<C>,0\n")),
        viri(&games),
    ];
    let (_folder, paths) = write(&contents.each_ref().map(Vec::as_slice));
    let data = Reader::new().skip_bad(true).keep_noisy(true).read(&RT, &paths).unwrap();
    let moves = each(&games, line).len();
    let forms: Vec<_> =
        data.files.iter().map(|file| (file.form, file.positions as usize)).collect();
    assert_eq!(
        forms,
        [(Form::Semicolons, 2), (Form::Bullet, moves), (Form::Csv, 1), (Form::Viri, moves)]
    );
    let indices = forms.iter().enumerate().flat_map(|(index, &(_, count))| vec![index; count]);
    assert!(data.positions.iter().map(Position::file).eq(indices));
    assert_eq!(rows(&data)[moves + 3..], rows(&read(&contents[3])));
    assert!(data.files.iter().map(|file| &file.path).eq(&paths));
}

#[test]
fn a_missing_file_or_a_folder_fails_before_any_task_runs() {
    let (folder, paths) = write(&[b"bad"]);
    let (rt, missing) = (runtime(1), folder.path().join("missing"));
    let cause_of = |last| match Reader::new().skip_bad(true).read(&rt, &[&*paths[0], last]) {
        Err(ReadError::File { path, cause }) if path == last => cause,
        other => panic!("{other:?}"),
    };
    assert!(matches!(cause_of(&missing), FileFault::Io(_)));
    assert!(matches!(cause_of(folder.path()), FileFault::Folder));
    assert_eq!(rt.stats().tasks, 0);
}

#[test]
fn more_files_than_a_position_can_name_are_refused() {
    let outcome = Reader::new().read(&RT, &vec!["a"; 65_537]);
    assert!(matches!(outcome, Err(ReadError::TooManyFiles(65_537))), "{outcome:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_reads_like_a_file() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let games = games(100);
    let lines = each(&games, line).concat();
    let notes = crate::rows::annotated(6000, "\n").into_bytes();
    for bytes in
        [zstd(&lines), lines.into_bytes(), notes, each(&games, bullet).concat(), viri(&games)]
    {
        let (_folder, mut paths) = write(&[&bytes[..]; 3]);
        let expected = Reader::new().read(&RT, &paths).unwrap();
        let (reader, mut writer) = std::io::pipe().unwrap();
        paths[1] = format!("/dev/fd/{}", reader.as_raw_fd()).into();
        let feeder = std::thread::spawn(move || writer.write_all(&bytes).unwrap());
        let data = Reader::new().read(&RT, &paths).unwrap();
        feeder.join().unwrap();
        assert!(data.positions == expected.positions, "{}", data.files[1].form);
        assert_eq!(data.positions.capacity(), data.positions.len());
    }
}
