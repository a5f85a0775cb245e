//! Builds small files byte by byte, without the writers under test, and reads them.

use std::io::Write;

use tempfile::NamedTempFile;
use warpline_linalg::{Dense, Scalar, file};

/// `kind` is the banner's last three words.
pub fn market(kind: &str, body: &str) -> Vec<u8> {
    format!("%%MatrixMarket matrix {kind}\n{body}").into_bytes()
}

pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}");
    npy_with_header(1, &text, data)
}

pub fn npy_with_header(version: u8, text: &str, data: &[u8]) -> Vec<u8> {
    let len = (text.len() as u32 + 1).to_le_bytes();
    let len = &len[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], len, text.as_bytes(), b"\n", data].concat()
}

pub fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// A file with no extension.
pub fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

pub fn read<T: Scalar>(bytes: &[u8]) -> Result<Dense<T>, file::Error> {
    file::read(saved(bytes))
}

pub fn rows_of<T: Scalar>(a: &Dense<T>) -> Vec<Vec<T>> {
    (0..a.rows()).map(|i| (0..a.cols()).map(|j| a[(i, j)]).collect()).collect()
}

#[track_caller]
pub fn rows(bytes: &[u8]) -> Vec<Vec<f64>> {
    rows_of(&read(bytes).unwrap())
}

#[track_caller]
pub fn assert_refused(bytes: &[u8], words: &str) {
    let message = read::<f64>(bytes).unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
