//! Files that ranks share out. Each rank is a thread here.

use std::path::PathBuf;

use warpline::{Devices, Runtime};
use warpline_chess::{Dataset, ReadError, Reader};

use crate::encode::{each, games, marlin, viri, zstd};
use crate::files::{A, RT, write};
use crate::launch::on_ranks;

/// `check` gets a rank's runtime, what that reads, and what one process does.
fn read_on(
    ranks: usize,
    paths: &[PathBuf],
    skip_bad: bool,
    check: fn(&Runtime, [Result<Dataset, ReadError>; 2]),
) {
    let (paths, reader) = (paths.to_vec(), Reader::new().skip_bad(skip_bad));
    on_ranks(ranks, move |rank| {
        let rt = rank.build(Runtime::builder().devices(Devices::Cpu), false).unwrap();
        check(&rt, [reader.read(&rt, &paths), reader.read(&RT, &paths)]);
    });
}

fn is_one_stretch_of_the_whole(rt: &Runtime, both: [Result<Dataset, ReadError>; 2]) {
    let [own, whole] = both.map(Result::unwrap);
    let lens = rt.all_gather(own.positions.len()).unwrap();
    let before = lens[..rt.rank()].iter().sum();
    assert_eq!(lens.iter().sum::<usize>(), whole.positions.len());
    assert!(whole.positions[before..].starts_with(&own.positions));
    let counts = |data: &Dataset| {
        Vec::from_iter(data.files.iter().map(|file| {
            (
                file.positions,
                file.wins,
                file.draws,
                file.scored,
                file.noisy,
                file.skipped,
                file.scores_for_mover,
            )
        }))
    };
    assert_eq!(counts(&own), counts(&whole));
}

fn has_the_same_error(_: &Runtime, both: [Result<Dataset, ReadError>; 2]) {
    let [own, whole] = both.map(|outcome| outcome.unwrap_err().to_string());
    assert!(own.ends_with(&whole), "{own}, and not {whole}");
}

fn numbered(count: usize) -> String {
    (0..count).map(|number| format!("{A} [1.0] {number}\r\n")).collect()
}

#[test]
fn the_shares_in_a_row_are_the_files_in_any_form() {
    let (played, text) = (games(40), numbered(20_000) + "bad\n");
    let (records, movers) = (each(&played, marlin).concat(), crate::viewpoint::file(true, false));
    let (_folder, paths) =
        write(&[text.as_bytes(), &records, &zstd(&text), &viri(&played), movers.as_bytes()]);
    for ranks in [2, 3, 7] {
        read_on(ranks, &paths, true, is_one_stretch_of_the_whole);
        paths.chunks(1).for_each(|path| read_on(ranks, path, true, is_one_stretch_of_the_whole));
    }
}

#[test]
fn a_share_never_starts_within_a_row_of_several_lines() {
    let (notes, plain) = (crate::rows::annotated(6000, "\n"), format!("fen,result,id\n{A},1,a\n"));
    let (_folder, paths) = write(&[notes.as_bytes(), plain.as_bytes()]);
    for ranks in [2, 7] {
        read_on(ranks, &paths, false, is_one_stretch_of_the_whole);
    }
}

#[test]
fn a_cut_may_fall_on_any_byte_and_leave_a_rank_nothing() {
    for shift in 0..100 {
        let (_folder, paths) =
            write(&[format!("#{}\n{}", " ".repeat(shift), numbered(2)).as_bytes()]);
        read_on(3, &paths, false, is_one_stretch_of_the_whole);
    }
}

#[test]
fn the_shares_are_even_whether_or_not_a_file_is_compressed() {
    let text = numbered(30_000);
    let (_folder, paths) = write(&[text.as_bytes(), &zstd(&text)]);
    for path in paths.chunks(1) {
        read_on(3, path, false, |_, [own, _]| {
            assert!((7000..13_000).contains(&own.unwrap().positions.len()));
        });
    }
}

#[test]
fn every_rank_hears_of_a_fault_in_the_words_of_one_process() {
    let (text, comments) = (numbered(20_000) + "bad\n", "# nothing\n".repeat(50));
    let movers = crate::viewpoint::file(false, true);
    for (bytes, skip_bad) in [
        (zstd(&text), false),
        (text.into_bytes(), false),
        (format!("{comments}{A} [x]\n").into_bytes(), true),
        (comments.into_bytes(), true),
    ] {
        read_on(3, &write(&[&bytes]).1, skip_bad, has_the_same_error);
    }
    read_on(3, &write(&[movers.as_bytes()]).1, false, |_, [own, _]| {
        assert!(own.unwrap_err().to_string().contains("the results are the mover's"));
    });
}

#[test]
fn a_file_without_a_length_is_refused() {
    read_on(2, &write(&[b""]).1, false, |_, [own, _]| {
        assert!(own.unwrap_err().to_string().ends_with("this one is empty or a pipe"));
    });
}
