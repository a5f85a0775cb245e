use warpline_linalg::file::{self, Cause, Reader};

use crate::samples::*;

fn columns_of_ones(len: usize) -> [Vec<u8>; 3] {
    [
        market("array real general", &format!("{len} 1\n{}", "1\n".repeat(len))),
        npy("'<f8'", &format!("({len},)"), &doubles(&vec![1.; len])),
        "1\n".repeat(len).into_bytes(),
    ]
}

#[test]
fn the_contents_decide_the_format() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in ["a.npy", "a.csv", "a.mtx"].into_iter().zip(columns_of_ones(2)) {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(file::read::<f64>(path).unwrap().as_slice(), [1., 1.]);
    }
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    assert_refused(b"", "empty");
    assert_refused(b"\n \n", "empty");
    assert_refused(b"Dear reader,\nhello.\n", "not a matrix file");
    assert_refused(b"PK\x03\x04", ".npz");
    assert_refused(&gzip(&[&[0; 257][..], b"ustar\0"].concat()), "tar archive");
}

#[test]
fn an_error_names_the_path() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing.npy")] {
        let error = Reader::open(path).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{}: ", path.display())));
    }
}

#[test]
fn damaged_gzip_is_refused_even_after_the_last_value() {
    for bytes in columns_of_ones(1000) {
        let mut packed = gzip(&bytes);
        let checksum = packed.len() - 8;
        assert_refused(&packed[..checksum], "cut off");
        packed[checksum] ^= 1;
        assert!(matches!(read::<f64>(&packed).unwrap_err().cause(), Cause::Gzip(_)));
    }
}

#[test]
fn progress_rises_to_the_length_of_the_file() {
    let [text, binary, plain] = columns_of_ones(200_000);
    for bytes in [gzip(&text), text, binary, plain] {
        let (file, len) = (saved(&bytes), bytes.len() as u64);
        let mut seen = Vec::new();
        let reader = Reader::open(&file).unwrap();
        reader.read::<f64>(|done, total| seen.push((done, total))).unwrap();
        assert!(seen.len() > 2 && seen.is_sorted());
        assert_eq!(seen.last(), Some(&(len, Some(len))));
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_with_no_known_length() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    for bytes in columns_of_ones(50_000) {
        let (pipe, mut inlet) = std::io::pipe().unwrap();
        let feeder = std::thread::spawn(move || {
            bytes.chunks(5).for_each(|piece| inlet.write_all(piece).unwrap());
        });
        let reader = Reader::open(format!("/dev/fd/{}", pipe.as_raw_fd())).unwrap();
        let a = reader.read::<f64>(|_, total| assert_eq!(total, None)).unwrap();
        assert_eq!(a.into_vec(), vec![1.; 50_000]);
        feeder.join().unwrap();
    }
}
