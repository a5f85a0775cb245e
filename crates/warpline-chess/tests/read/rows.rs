//! Rows of CSV that span lines.

use warpline_chess::{Entry, Position, Reader};

use crate::encode::zstd;
use crate::files::{A, fails, read, rows, runtime, text, try_read, usual, write};

/// The scores number the rows. Only some have a note, whose lines look like rows.
pub fn annotated(count: usize, end: &str) -> String {
    let row = |number: usize| {
        let lines = if number < count / 2 {
            0
        } else {
            number % 4 + usize::from(number.is_multiple_of(500)) * 900
        };
        format!("{A},\"a \"\"b\"\"{}\",1,{number}{end}", format!("{end}{A},c,0,7").repeat(lines))
    };
    format!("fen,note,result,score{end}{}", String::from_iter((0..count).map(row)))
}

fn are_numbered(positions: &[Position], count: i16) -> bool {
    positions.iter().map(Position::score).eq((0..count).map(Some))
}

#[test]
fn a_quoted_line_break_may_be_in_any_column_that_is_not_used() {
    for template in [
        "fen,result,score,note\n<A>,0,-105,\"a\nb\"\n<B>,0.5,0,\"\n\n# c\n\"\n<C>,1,230,\"\"\"\n\"\"\"",
        "note,fen,result,score\n\"a\nposition\nb\",<A>,0,-105\n,<B>,0.5,0\n\"\r\n\",<C>,1,230\n",
        "fen;note;result;eval\r\n<A>;\"a\nb\";0;-1,05\r\n<B>;\"\n\";0,5;0\r\n<C>;\"c;\nd\";1;2,30\r\n",
        "fen\tresult\tcp\t\"my\nnote\"\n<A>\t0\t-105\t\"a\nb\"\n<B>\t0.5\t0\n<C>\t1\t230\n",
    ] {
        assert_eq!(rows(&read(text(template))), usual(true), "{template}");
    }
}

#[test]
fn a_stray_quote_swallows_no_row() {
    let template = "fen,result,note\n<A>,0,\"open\n<B>,0.5,\"closed\"\n<C>,1,\"open\n";
    assert_eq!(rows(&read(text(template))), usual(false));
    let template = "fen,result,note\n# a,\"\n<A>,0,5\"\n<B>,0.5,6\"\n<C>,1,\n";
    assert_eq!(rows(&read(text(template))), usual(false));
}

#[test]
fn a_bad_row_is_one_entry_at_its_first_line() {
    let text = text("fen,note,result\n<A>,\"a\nb\",0\n<B>,\"c\nd\",\"x\ny\"\n<C>,,1\n");
    fails(&text, false, &["line 4: ", "not a result"]);
    let file = &try_read(&text, true).unwrap().files[0];
    assert_eq!((file.positions, file.skipped), (2, 1));
}

#[test]
fn pieces_threads_and_compression_do_not_split_a_row() {
    for end in ["\n", "\r\n", "\r"] {
        let text = annotated(12_000, end);
        let lines = text.matches(end).count() as u64;
        let (_folder, paths) = write(&[(text.clone() + "bad").as_bytes(), &zstd(text + "bad")]);
        for (rt, path) in
            [1, 3].map(runtime).iter().flat_map(|rt| paths.chunks(1).map(move |it| (rt, it)))
        {
            let data = Reader::new().skip_bad(true).read(rt, path).unwrap();
            assert!(are_numbered(&data.positions, 12_000), "{end:?}");
            assert_eq!(data.files[0].first_skipped.as_ref().unwrap().entry, Entry::Line(lines + 1));
        }
    }
}
