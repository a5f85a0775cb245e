use warpline_linalg::Layout;
use warpline_linalg::file::{Cause, Reader};

use crate::samples::*;

#[test]
fn both_orders_are_kept_in_every_version() {
    let values = [1., 2., 3., 4., 5., 6.];
    for version in 1..=3 {
        for (fortran, layout, second) in
            [("False", Layout::RowMajor, 2.), ("True", Layout::ColumnMajor, 3.)]
        {
            let text = format!("{{'descr': '<f8', 'fortran_order': {fortran}, 'shape': (2, 3)}}");
            let a = read::<f64>(&npy_with_header(version, &text, &doubles(&values))).unwrap();
            assert_eq!((a.rows(), a.cols(), a.layout()), (2, 3, layout));
            assert_eq!((a.as_slice(), a[(0, 1)]), (&values[..], second));
        }
    }
}

#[test]
fn every_real_type_is_read_in_both_byte_orders() {
    let cases: [(&str, &[u8], f64); 12] = [
        ("b1", &[1], 1.),
        ("i1", &[0xfe], -2.),
        ("u1", &[0xfe], 254.),
        ("i2", &(-300i16).to_le_bytes(), -300.),
        ("u2", &65_000u16.to_le_bytes(), 65e3),
        ("i4", &(-70_000i32).to_le_bytes(), -7e4),
        ("u4", &4_000_000_000u32.to_le_bytes(), 4e9),
        ("i8", &(-5_000_000_000i64).to_le_bytes(), -5e9),
        ("u8", &10u64.pow(19).to_le_bytes(), 1e19),
        ("f2", &[0x00, 0xbe], -1.5),
        ("f4", &0.1f32.to_le_bytes(), 0.1f32.into()),
        ("f8", &0.1f64.to_le_bytes(), 0.1),
    ];
    for (name, little, value) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        for (order, bytes) in [('<', little), ('>', &big)] {
            let file = npy(&format!("'{order}{name}'"), "(1, 2)", &bytes.repeat(2));
            assert_eq!(rows(&file), [[value; 2]], "{order}{name}");
            assert_eq!(read::<f32>(&file).unwrap().as_slice(), [value as f32; 2]);
        }
    }
}

#[test]
fn epsilon_is_that_of_the_stored_type() {
    let epsilon = |file: Vec<u8>| Reader::open(saved(&file)).unwrap().epsilon();
    assert_eq!(epsilon(npy("'<f2'", "(0,)", &[])), 1. / 1024.);
    assert_eq!(epsilon(npy("'>f4'", "(0,)", &[])), f64::from(f32::EPSILON));
    assert_eq!(epsilon(npy("'<f8'", "(0,)", &[])), f64::EPSILON);
    assert_eq!(epsilon(npy("'|i1'", "(0,)", &[])), f64::EPSILON);
    assert_eq!(epsilon(market("array real general", "0 0")), f64::EPSILON);
}

#[test]
fn only_one_dimension_makes_a_vector() {
    for (shape, len, expected) in
        [("(3,)", 3, (3, 1, true)), ("(3, 1)", 3, (3, 1, false)), ("()", 1, (1, 1, false))]
    {
        let file = saved(&npy("'|u1'", shape, &vec![0; len]));
        let reader = Reader::open(&file).unwrap();
        assert_eq!((reader.rows(), reader.cols(), reader.is_vector()), expected);
    }
}

#[test]
fn headers_from_python_2_and_other_writers_are_read() {
    assert_eq!(rows(&npy("'|u1'", "(1L, 2L)", &[1, 2])), [[1., 2.]]);
    assert_eq!(rows(&npy("'=f8'", "(1,)", &1.5f64.to_ne_bytes())), [[1.5]]);
    let text = "{\"shape\":(1,2),\n\"fortran_order\":False,\"descr\":\"|u1\"}".to_owned();
    assert_eq!(rows(&npy_with_header(2, &(text + &" ".repeat(70_000)), &[1, 2])), [[1., 2.]]);
}

#[test]
fn a_value_too_large_for_f32_is_refused_with_its_position() {
    let mut values = vec![f64::INFINITY; 300 * 400];
    values[250 * 400 + 7] = 1e39;
    let error = read::<f32>(&npy("'<f8'", "(300, 400)", &doubles(&values))).unwrap_err();
    assert!(matches!(error.cause(), Cause::Overflow { row: 251, col: 8, .. }));
}

#[test]
fn arrays_that_are_not_matrices_are_refused_by_name() {
    for (descr, shape, words) in [
        ("'<c32'", "(1,)", "dtype '<c32' is not supported"),
        ("'|O'", "(1,)", "Python objects"),
        ("[('x', '<f8'), ('y', '<f8', (2,))]", "(1,)", "structured"),
        ("'<U3'", "(1,)", "dtype '<U3' is not supported"),
        ("'<M8[ns]'", "(1,)", "dtype '<M8[ns]' is not supported"),
        ("'<f16'", "(1,)", "dtype '<f16' is not supported"),
        ("'<f8'", "(1, 1, 1)", "3 dimensions"),
    ] {
        assert_refused(&npy(descr, shape, &[0; 8]), words);
    }
}

#[test]
fn a_damaged_header_is_refused_on_one_line() {
    let nested = "(".repeat(5000) + &")".repeat(5000);
    let shapes = [
        "(-1, 2)",
        "(1.5,)",
        "(1 2)",
        "(1L2,)",
        "(4294967296, 4294967296)",
        "(0xffffffffffff, 0xffffffffffff)",
        "(4611686018427387904,)",
        &nested,
    ];
    let others = [
        npy_with_header(1, "{'descr': '<f8'}", &[]),
        npy_with_header(4, "{}", &[]),
        b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
    ];
    for file in shapes.map(|shape| npy("'<f8'", shape, &[])).iter().chain(&others) {
        let error = read::<f64>(file).unwrap_err();
        assert!(matches!(error.cause(), Cause::NpyHeader(_)), "{error}");
        assert!(!error.to_string().contains('\n'), "{error}");
    }
}

#[test]
fn a_file_cut_off_anywhere_is_refused() {
    let file = npy("'<f8'", "(2,)", &doubles(&[1., 2.]));
    for len in 6..file.len() {
        assert!(Reader::open(saved(&file[..len])).is_err());
        assert_refused(&file[..len], "cut off");
        assert_refused(&gzip(&file[..len]), "cut off");
    }
}

#[test]
fn trailing_bytes_are_refused() {
    let file = npy("'|u1'", "(2,)", &[1, 2, 3]);
    assert_refused(&file, "trailing bytes");
    assert_refused(&gzip(&file), "trailing bytes");
}

#[test]
fn a_stream_that_claims_more_than_memory_is_refused() {
    assert_refused(&gzip(&npy("'<f8'", "(100000000, 100000000)", &[])), "71.05 PiB needed");
}
