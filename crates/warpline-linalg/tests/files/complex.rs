//! Complex values, in every format.

use warpline_linalg::Layout::RowMajor;
use warpline_linalg::file::{self, Cause, Reader};
use warpline_linalg::{DenseRef, Scalar, c32, c64};

use crate::samples::*;

#[track_caller]
fn parts(bytes: &[u8]) -> Vec<Vec<(f64, f64)>> {
    let rows = rows_of(&read::<c64>(bytes).unwrap());
    rows.iter().map(|row| row.iter().map(|z| (z.re, z.im)).collect()).collect()
}

/// A column of two values, from their four parts.
fn in_every_format([a, b, c, d]: [f64; 4]) -> [Vec<u8>; 4] {
    [
        npy("'<c16'", "(2,)", &doubles(&[a, b, c, d])),
        market("array complex general", &format!("2 1\n{a:e} {b:e}\n{c:e} {d:e}\n")),
        market("coordinate complex general", &format!("2 1 2\n2 1 {c:e} {d:e}\n1 1 {a:e} {b:e}\n")),
        format!("{a:e}{b:+e}j\n{c:e}{d:+e}j\n").into_bytes(),
    ]
}

#[test]
fn a_complex_file_is_read_only_as_a_complex_type() {
    for file in in_every_format([1., -2., 0.5, 4.]) {
        assert!(Reader::open(saved(&file)).unwrap().is_complex());
        assert_eq!(parts(&file), [[(1., -2.)], [(0.5, 4.)]]);
        assert_eq!(read::<c32>(&file).unwrap().as_slice(), [c32::new(1., -2.), c32::new(0.5, 4.)]);
        assert!(matches!(read::<f64>(&file).unwrap_err().cause(), Cause::Complex));
    }
}

#[test]
fn a_real_file_is_read_as_a_complex_type() {
    for file in [
        npy("'<f8'", "(3,)", &doubles(&[1., 2., 3.])),
        npy("'|u1'", "(3,)", &[1, 2, 3]),
        market("array real general", "3 1\n1\n2\n3\n"),
        b"1\n2\n3\n".to_vec(),
    ] {
        assert!(!Reader::open(saved(&file)).unwrap().is_complex());
        assert_eq!(parts(&file), [[(1., 0.)], [(2., 0.)], [(3., 0.)]]);
        assert_eq!(read::<c32>(&file).unwrap().as_slice(), [1., 2., 3.].map(c32::from));
    }
}

#[test]
fn npy_parts_are_read_in_either_byte_order() {
    for (descr, bytes) in [
        ("'<c8'", [1.5f32, -2.].map(f32::to_le_bytes).concat()),
        ("'>c8'", [1.5f32, -2.].map(f32::to_be_bytes).concat()),
        ("'>c16'", [1.5, -2.].map(f64::to_be_bytes).concat()),
    ] {
        let file = npy(descr, "()", &bytes);
        assert_eq!(parts(&file), [[(1.5, -2.)]]);
        assert_eq!(read::<c32>(&file).unwrap()[(0, 0)], c32::new(1.5, -2.));
    }
}

#[test]
fn only_a_hermitian_matrix_is_mirrored_with_conjugation() {
    for (symmetry, array, image) in [
        ("symmetric", "0 0\n3 4\n0 0", (3., 4.)),
        ("hermitian", "0 0\n3 4\n0 0", (3., -4.)),
        ("skew-symmetric", "3 4", (-3., -4.)),
    ] {
        let expected = [[(0., 0.), image], [(3., 4.), (0., 0.)]];
        let summed = "2 2 2\n2 1 1 1\n2 1 2 3\n";
        assert_eq!(parts(&market(&format!("coordinate complex {symmetry}"), summed)), expected);
        let array = format!("2 2\n{array}");
        assert_eq!(parts(&market(&format!("array complex {symmetry}"), &array)), expected);
    }
}

#[test]
fn a_hermitian_diagonal_is_read_as_it_is_stored() {
    assert_eq!(parts(&market("coordinate complex hermitian", "1 1 1\n1 1 2 3")), [[(2., 3.)]]);
    assert_eq!(parts(&market("array complex hermitian", "1 1\n2 3")), [[(2., 3.)]]);
}

#[test]
fn a_bad_complex_entry_is_refused_with_its_line() {
    for (kind, body, words) in [
        ("coordinate complex skew-symmetric", "1 1 1\n1 1 0 3", "entry (1, 1) must be zero"),
        ("coordinate complex general", "1 1 1\n1 1 2", "expected a row, a column, a real and"),
        ("array complex general", "1 1\n2", "expected a real and an imaginary part"),
    ] {
        let message = read::<c64>(&market(kind, body)).unwrap_err().to_string();
        assert!(message.contains(&format!("line 3: {words}")), "{message}");
    }
}

#[test]
fn text_may_spell_a_complex_number_in_several_ways() {
    for text in [
        " (1.5e+00-2.0e-01j)  (3.0e+00+1.0e+00j)  (0.0e+00+2.0e+00j)  (4.0e+00+0.0e+00j)",
        "(1.5+-0.2j),(3+1j),2j,(4+0j)",
        "1.5-0.2i,3+1i,0+2i,4",
        "1,5-0,2i;3+i;2i;4",
    ] {
        assert_eq!(parts(text.as_bytes()), [[(1.5, -0.2), (3., 1.), (0., 2.), (4., 0.)]], "{text}");
    }
    for text in ["1+2", "1+2k", "(1+2j", "1+2j+3j", "1j+2", "1 + 2i", "(1,2)", "1++2j"] {
        assert!(read::<c64>(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn each_part_must_fit_but_a_tiny_one_may_stand_beside_a_large_one() {
    for file in in_every_format([1., 1., 1., 1e39]) {
        let error = read::<c32>(&file).unwrap_err();
        assert!(matches!(error.cause(), Cause::Overflow { row: 2, col: 1, target: "c32", .. }));
    }
    for file in in_every_format([0., 1e-60, 1e-60, 0.]) {
        assert!(matches!(read::<c32>(&file).unwrap_err().cause(), Cause::Underflow { .. }));
    }
    for file in in_every_format([1e-60, 1., 0., 0.]) {
        assert_eq!(read::<c32>(&file).unwrap()[(0, 0)], c32::new(0., 1.));
    }
}

fn assert_bits_survive<T: Scalar>(values: &[T]) {
    let folder = tempfile::tempdir().unwrap();
    let matrix = DenseRef::new(values, 1, values.len(), RowMajor).unwrap();
    for name in ["a.npy", "a.mtx", "a.csv", "a.tsv", "a.txt"] {
        file::write(folder.path().join(name), matrix).unwrap();
        let back = file::read::<T>(folder.path().join(name)).unwrap();
        let bytes = bytemuck::cast_slice::<T, u8>;
        assert!(bytes(back.as_slice()) == bytes(values), "{name}");
    }
}

#[test]
fn complex_values_read_back_to_the_same_bits() {
    let wide = [0., -0., 0.1, -1e300, 5e-324, f64::INFINITY, f64::NEG_INFINITY];
    assert_bits_survive(&wide.map(|re| wide.map(|im| c64::new(re, im))).concat());
    let narrow = [0., -0., 7.038531e-26, f32::MAX, -1e-45];
    assert_bits_survive(&narrow.map(|re| narrow.map(|im| c32::new(re, im))).concat());
}
