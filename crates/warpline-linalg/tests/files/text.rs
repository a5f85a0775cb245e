//! Delimited text.

use warpline_io::Files;
use warpline_linalg::DenseRef;
use warpline_linalg::Layout::{ColumnMajor, RowMajor};
use warpline_linalg::file::{self, Cause, Reader, Writer};

use crate::samples::*;

fn open(text: &str) -> Reader {
    Reader::open(saved(text.as_bytes())).unwrap()
}

fn values(reader: Reader) -> Vec<Vec<f64>> {
    rows_of(&reader.read(|_, _| {}).unwrap())
}

#[test]
fn a_matrix_reads_alike_whatever_saved_it() {
    for text in [
        // NumPy
        "1.5e+00 -2.0e+00 3.0e+00\n4.0e+00 2.5e-01 6.0e+00\n",
        "# a b c\n# more\n1.5,-2,3\n4,0.25,6\n# footer\n",
        "1.5, -2, 3\n4, 0.25, 6\n",
        "1.5,\t-2,\t3\n4,\t0.25,\t6\n",
        "1.5|-2|3\n4|0.25|6\n",
        "1.5:-2.0:3.0\n4.0:0.25:6.0\n",
        "a b c\n1.5 -2 3\n4 0.25 6\n",
        // MATLAB, Octave and Fortran
        "% note\n   1.5000000e+00  -2.0000000e+00   3.0e+00\n   4.0e+00   2.5000000e-01   6.0e+00\n",
        "   1.5\t  -2.0\t   3.0\t\n   4.0\t   0.25\t   6.0\t\n",
        "# name: A\n# type: matrix\n# rows: 2\n# columns: 3\n 1.5 -2 3\n 4 0.25 6\n\n\n",
        "0.15D+01 -0.2d1 0.3+001\n+4. .25 6\n",
        // R
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,-2,3\n\"2\",4,0.25,6\n",
        "\"\",\"1\",\"2\",\"3\"\n\"1\",1.5,-2,3\n\"2\",4,0.25,6\n",
        "\"\";\"V1\";\"V2\";\"V3\"\n\"a; b\";1,5;-2;3\n\"c\";4;0,25;6\n",
        "\"V1\" \"V2\" \"V3\"\n\"1\" 1.5 -2 3\n\"two words\" 4 0.25 6\n",
        "\"1\" 1.5 -2 3\n\"2\" 4 0.25 6\n",
        // pandas
        ",0,1,2\n0,1.5,-2.0,3.0\n1,4.0,0.25,6.0\n",
        "\t0\t1\t2\n0\t1.5\t-2.0\t3.0\n1\t4.0\t0.25\t6.0\n",
        ",a,b,c\n2024-01-01,1.5,-2.0,3.0\n2024-01-02,4.0,0.25,6.0\n",
        "0,1,2\n1.5,-2.0,3.0\n4.0,0.25,6.0\n",
        // Spreadsheets
        "\u{feff}1,5;-2;3\r\n4;0,25;6\r\n;;\r\n;;\r\n",
        "sep=;\r\nx 1;Länge (m);\"a;b\"\r\n1,5;-2;3;;\r\n4;0,25;6;;",
        "sep=~\n1.5~-2~3\n4~0.25~6\n",
        "\"1,5\",\"-2\",\"3\"\n\"4\",\"0,25\",\"6\"\n",
        "\"1.5\", \"-2\", \"3\"\n\"4\", \"0.25\", \"6\"\n",
        "Table 1,,\n,,\na,b,c\n1.5,-2,3\n4,0.25,6\n",
        "1,5\t-2\t3\n4\t0,25\t6\n",
        // People
        "1,5 -2 3\n4 0,25 6\n",
        "\n\n1.5\u{a0}\u{2212}2 3 # first\r\r4\t 0.25 6 % second\x1a",
    ] {
        let marked = format!("\u{feff}{text}");
        for bytes in [text.into(), gzip(text.as_bytes()), utf16(&marked, u16::to_le_bytes)] {
            let found = read::<f64>(&bytes).map(|a| rows_of(&a)).map_err(|error| error.to_string());
            assert_eq!(found, Ok(vec![vec![1.5, -2., 3.], vec![4., 0.25, 6.]]), "{text:?}");
        }
    }
}

#[test]
fn a_single_column_is_a_vector() {
    for text in [
        "1.5\n-2\n3.05",
        "Report\n\"\"\nb\n1.5\n-2\n3.05\n",
        "right side\n1.5\n-2\n3.05\n",
        "\"\",\"x\"\n\"1\",1.5\n\"2\",-2\n\"3\",3.05\n",
        ",0\n0,1.5\n1,-2.0\n2,3.05\n",
        "\"1,5\"\n-2\n\"3,05\"\n",
        "1,5\n-2\n3,05\n",
    ] {
        let reader = open(text);
        assert!(reader.is_vector(), "{text:?}");
        assert_eq!(values(reader), [[1.5], [-2.], [3.05]], "{text:?}");
    }
}

#[test]
fn a_row_is_a_vector_on_request() {
    assert!(!open("1,2,3").is_vector());
    assert_eq!(values(open("1,2,3").row_as_vector()), [[1.], [2.], [3.]]);
}

#[test]
fn one_comma_on_each_line_is_decided_by_the_rest_of_the_file() {
    for start in ["sep=;\n", "b\n"] {
        assert_eq!(values(open(&format!("{start}1,5\n2,5\n3,5"))), [[1.5], [2.5], [3.5]]);
    }
    for start in ["sep=,\n", "a,b\n"] {
        assert_eq!(values(open(&format!("{start}1,5\n2,5\n3,5"))), [[1., 5.], [2., 5.], [3., 5.]]);
    }
    assert_eq!(rows(b"1,5\n2,5\n3,-5"), [[1., 5.], [2., 5.], [3., -5.]]);
    assert_eq!(rows(b"4,1\n1,3"), [[4., 1.], [1., 3.]]);
    for text in ["1,5\n2,5\n3,5", "1,5\n2", "1,5\n2,5\n3,5E-03"] {
        assert_refused(text.as_bytes(), "line 1: \"1,5\" may be one number with a decimal comma");
    }
    assert_refused(b"Force, N\n1,5\n2,5\n3,5", "line 2: \"1,5\" may be");
}

#[test]
fn a_first_row_that_counts_from_zero_is_never_guessed() {
    let text = "0,1,2\n3,4,5\n6,7,8\n";
    assert_refused(text.as_bytes(), "line 1: \"0,1,2\" may be the column numbers that pandas");
    assert!(open(text).expect_rows(7).read::<f64>(|_, _| {}).is_err());
    assert_eq!(values(open(text).expect_rows(2)), [[3., 4., 5.], [6., 7., 8.]]);
    assert_eq!(values(open(text).expect_rows(3))[0], [0., 1., 2.]);
    assert_eq!(values(open("0\n1.0\n2.5").expect_rows(3)), [[0.], [1.], [2.5]]);
    assert_eq!(rows(b"0\n0.5\n1\n"), [[0.], [0.5], [1.]]);
    assert_eq!(rows(b"0e0\n1\n"), [[0.], [1.]]);
    assert_eq!(rows(b"0,1,2\n"), [[0., 1., 2.]]);
}

#[test]
fn a_first_column_that_looks_like_an_index_is_never_guessed() {
    assert_refused(
        b"0,1.5\n1,2.0\n2,3.5\n",
        "line 1: \"0,1.5\" may be a row that starts with the index",
    );
    assert_eq!(rows(b"0e0,1.5\n1,2.0\n2,3.5\n"), [[0., 1.5], [1., 2.], [2., 3.5]]);
    assert_eq!(rows(b"0,1.5\n1,2\n2,3.5\n"), [[0., 1.5], [1., 2.], [2., 3.5]]);
}

#[test]
fn a_fault_is_refused_with_its_line() {
    for (text, words) in [
        ("1,2,3\n\n4,5\n", "line 3: expected 3 columns, as on line 1, found 2"),
        ("1 2\n3 4 5\n", "line 2: expected 2 columns"),
        ("a,b\n1,5,2,5\n", "line 2: expected 2 columns, as on line 1, found 4"),
        ("   a    b\n0  1.5  2.5\n", "line 2: expected 2 columns"),
        ("1,2,3\n4,,6\n", "line 2: the cell in column 2 is empty"),
        ("1\t\t3\n4\t5\t6\n", "line 1: the cell in column 2 is empty"),
        (",2,3\n4,5,6\n", "line 1: the cell in column 1 is empty"),
        ("1;2\n;\n3;4\n", "line 2: the cell in column 1 is empty"),
        ("1.5\n\"\"\n", "line 2: the cell in column 1 is empty"),
        (",0,1\n5,6,7\n", "line 2: expected the row's number"),
        ("1,2x,3\n4,5,6\n", "line 1: expected a number, found \"2x\""),
        ("x,2,3\n4,5,6\n", "line 1: expected a number, found \"x\""),
        ("1..5\n2\n", "line 1: expected"),
        ("O.5\n2\n", "line 1: expected a number"),
        ("about 1.5\n2\n", "line 1: expected a number"),
        ("b\nten\n2\n", "line 2: expected a number"),
        ("NA\n2\n", "line 1: expected a number"),
        ("1\n#DIV/0!\n2\n", "line 2: expected a number"),
        ("1,5;5 %\n", "line 1: expected a number"),
        ("12:30\n13:30\n", "line 1: expected a number"),
        ("1,2,3\ntotal,5,6\n", "line 2: expected a number"),
        ("1.5,\"2\n", "line 1: expected a closing quote"),
        ("1,5, 2,5\n", "line 1: expected"),
        ("1;2\n3;\x1b[2J\n", "line 2: expected a number, found \"\\u{1b}[2J\""),
        ("1\n1e999\n", "line 2: the value at row 2, column 1 is too large for f64"),
        ("1\n9007199254740993\n", "line 2: f64 would round the integer"),
        ("# name: A\n# type: diagonal matrix\n1\n1\n", "line 2: expected one full matrix"),
        ("# type: scalar\n1\n# type: scalar\n2\n", "line 3: expected one full matrix"),
        (
            "%%MatrixMarkt matrix coordinate real general\n2 2 1\n1 1 1\n",
            "line 1: expected a banner",
        ),
        ("a,b\n", "not a matrix file"),
        ("# nothing\n", "not a matrix file"),
    ] {
        assert_refused(text.as_bytes(), words);
    }
}

#[test]
fn thousands_separators_are_refused() {
    for text in [
        "\"1,234.5\",2\n",
        "1.234,5;2\n",
        "1 234,5;2\n",
        "1.234;2,5\n",
        "1.234;567\n",
        "1,234\t567\n",
        "1,234\t2.5\n",
        "1,000\n2,500\n",
        "1,050.5\n2,500.5\n",
        "1 050\n2 500\n",
    ] {
        assert_refused(text.as_bytes(), "thousands separator");
    }
    assert_eq!(rows(b"1,234;2,500\n"), [[1.234, 2.5]]);
    assert_eq!(rows(b"1,234\t0,500\n"), [[1.234, 0.5]]);
}

#[test]
fn nan_and_infinity_in_the_first_row_are_no_header() {
    let a = rows(b"NaN,inf,-Inf\n1,2,3\n");
    assert!(a[0][0].is_nan() && a[0][1..] == [f64::INFINITY, f64::NEG_INFINITY]);
}

#[test]
fn only_digits_make_integers() {
    assert!(open("a b\n1 -2\n").holds_integers());
    assert!(!open("1 2.0\n").holds_integers());
    assert_eq!(open("1.5").epsilon(), f64::EPSILON);
}

#[test]
fn a_column_too_small_for_the_type_is_refused() {
    let error = read::<f32>(b"1 1e-60\n1 1e-60\n").unwrap_err();
    assert!(matches!(error.cause(), Cause::Underflow { line: "column", index: 2, .. }));
}

#[test]
fn a_file_that_changes_after_opening_is_refused() {
    for changed in ["1 2\n", "1 2 3\n4 5 6\n", "1 2\n3 4\n5 6\n", "1 2\n3 4j\n"] {
        let file = saved(b"1 2\n3 4\n");
        let reader = Reader::open(&file).unwrap();
        std::fs::write(&file, changed).unwrap();
        assert!(matches!(reader.read::<f64>(|_, _| {}).unwrap_err().cause(), Cause::Changed));
    }
}

#[test]
fn the_extension_decides_the_separator() {
    let folder = tempfile::tempdir().unwrap();
    let a = DenseRef::new(&[0., 0.1, 1., -1e-30], 2, 2, ColumnMajor).unwrap();
    for (name, separator) in [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", " ")] {
        let path = folder.path().join(name);
        file::write(&path, a).unwrap();
        let expected = "0.0,1.0\n0.1,-1e-30\n".replace(',', separator);
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    }
}

#[test]
fn an_empty_matrix_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let empty = DenseRef::<f64>::new(&[], 0, 3, RowMajor).unwrap();
    let error = file::write(folder.path().join("a.csv"), empty).unwrap_err();
    assert!(matches!(error.cause(), Cause::NoValues));
}

#[test]
fn an_output_replaces_numbers_and_no_other_text() {
    let may_replace = |text: &str| {
        let file = saved(text.as_bytes());
        Files::new().writes([file.path()], Writer::KIND).check(false).is_ok()
    };
    let (tall, wide) = ("1.25e-3,-2.5e-3\n".repeat(9000), "-1.5e-10,".repeat(20_000));
    for text in ["1.5\n", "# x\n1 2\n3 4", "1,5;2\n", "1.0+2.0j\tNaN-infj\n", &tall, &wide] {
        assert!(may_replace(text), "{text:.40}");
    }
    for text in
        ["notes\n", "year,price\n2020,3\n", "# only\n", "1\nfn main() {}\n", "1 2\n3\n", "1.2.3"]
    {
        assert!(!may_replace(text), "{text}");
    }
}
