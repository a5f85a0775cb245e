//! Input that would take any time or memory.

use warpline_linalg::file::{self, Cause};

use crate::samples::*;

const BANNER: &str = "%%MatrixMarket matrix array real general\n";

/// The error for a pipe that gives `start` and then `again` for ever.
#[cfg(unix)]
fn refusal_of_endless(start: Vec<u8>, again: Vec<u8>) -> file::Error {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (pipe, mut inlet) = std::io::pipe().unwrap();
    let feeder = std::thread::spawn(move || {
        inlet.write_all(&start).unwrap();
        while inlet.write_all(&again).is_ok() {}
    });
    let error = file::read::<f64>(format!("/dev/fd/{}", pipe.as_raw_fd())).unwrap_err();
    drop(pipe);
    feeder.join().unwrap();
    error
}

#[cfg(unix)]
#[test]
fn an_endless_stream_is_refused_in_every_part_of_the_file() {
    let comment = format!("%{}\n", "x".repeat(999));
    for start in [
        "",
        "1,2\n",
        &"1 2\n".repeat(99),
        BANNER,
        &format!("{BANNER}1 1\n"),
        &format!("{BANNER}1 1\n1\n"),
    ] {
        for (again, words) in [("1", "longer than"), ("\n", "in a row"), (&comment, "in a row")] {
            let (start, again) = (start.as_bytes(), again.repeat((1 << 16) / again.len()));
            let plain = refusal_of_endless(start.into(), again.as_bytes().into());
            let packed = refusal_of_endless(gzip(start), gzip(again.as_bytes()));
            assert!(plain.to_string().contains(words), "{plain}");
            assert!(
                packed.to_string().contains(words) && packed.line() == plain.line(),
                "{packed}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn endless_text_without_values_is_refused() {
    for (start, again, words) in
        [("1;2\n", ";;\n", "in a row"), ("", "word\n", "not a matrix file")]
    {
        let error = refusal_of_endless(start.into(), again.repeat(1 << 14).into());
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_long_line_is_refused_with_its_number() {
    let file = format!("{BANNER}1 1\n{}\n", "1".repeat(2 << 20));
    assert_refused(file.as_bytes(), "line 3: the line is longer than");
}

#[test]
fn only_blank_lines_in_a_row_count_against_their_limit() {
    let with_gaps = |gap| format!("{BANNER}2 1\n{0}1\n{0}2\n", "\n".repeat(gap)).into_bytes();
    assert_eq!(rows(&with_gaps(1_000_000)), [[1.], [2.]]);
    let error = file::read::<f64>(saved(&with_gaps(1_000_001))).unwrap_err();
    assert!(matches!(error.cause(), Cause::NoData) && error.line() == Some(1_000_003));
}

#[test]
fn a_long_npy_header_must_be_padding() {
    let with_shape = |shape: String| {
        let text = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({shape})}}");
        npy_with_header(2, &text, &[7])
    };
    assert_eq!(rows(&with_shape(format!("1{},", " ".repeat(1_000_000)))), [[7.]]);
    assert_refused(&with_shape("1,".repeat(500_000)), "more than 1 KiB");
    assert_refused(&with_shape("1,".repeat(64)), "64 dimensions");
}
