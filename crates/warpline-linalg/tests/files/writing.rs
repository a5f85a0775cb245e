use std::fs;
use std::path::Path;

use tempfile::tempdir;
use warpline_linalg::Layout::{ColumnMajor, RowMajor};
use warpline_linalg::file::{self, Cause, Reader, Writer};
use warpline_linalg::{Dense, DenseRef, Real};

use crate::samples::rows_of;

const NAMES: [&str; 5] = ["a.npy", "a.MTX", "a.csv", "a.tsv", "a.txt"];

fn one() -> DenseRef<'static, f64> {
    DenseRef::new(&[1.], 1, 1, RowMajor).unwrap()
}

fn round_trip<T: Real>(name: &str, matrix: DenseRef<'_, T>) -> Dense<T> {
    let folder = tempdir().unwrap();
    file::write(folder.path().join(name), matrix).unwrap();
    file::read(folder.path().join(name)).unwrap()
}

fn assert_bits_survive<T: Real>(mut values: Vec<T>) {
    values.retain(|value| !value.to_f64().is_nan());
    for name in NAMES {
        let back = round_trip(name, DenseRef::new(&values, 1, values.len(), RowMajor).unwrap());
        assert!(
            bytemuck::cast_slice::<T, u8>(back.as_slice())
                == bytemuck::cast_slice::<T, u8>(&values)
        );
    }
}

fn files_in(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn values_read_back_to_the_same_bits() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut wide = vec![-0., 5e-324, f64::MAX, f64::NEG_INFINITY];
    wide.extend((0..70_000).map(|_| f64::from_bits(rng.u64(..))));
    assert_bits_survive(wide);
    // The first of these changes if it is parsed as an f64 and then narrowed.
    let mut narrow = vec![7.038531e-26, -0., 1e-45, f32::MAX, f32::INFINITY];
    narrow.extend((0..70_000).map(|_| f32::from_bits(rng.u32(..))));
    assert_bits_survive(narrow);
}

#[test]
fn nan_reads_back_as_nan() {
    for name in NAMES {
        assert!(
            round_trip(name, DenseRef::new(&[f64::NAN], 1, 1, RowMajor).unwrap())[(0, 0)].is_nan()
        );
    }
}

#[test]
fn a_block_is_written_without_its_gaps() {
    let values = [1., 2., 3., 9., 4., 5., 6., 9.];
    for name in NAMES {
        let wide = round_trip(name, DenseRef::pitched(&values, 2, 3, RowMajor, 4).unwrap());
        assert_eq!(rows_of(&wide), [[1., 2., 3.], [4., 5., 6.]]);
        let tall = round_trip(name, DenseRef::pitched(&values, 3, 2, ColumnMajor, 4).unwrap());
        assert_eq!(rows_of(&tall), [[1., 4.], [2., 5.], [3., 6.]]);
    }
}

#[test]
fn an_empty_matrix_keeps_its_shape() {
    for name in &NAMES[..2] {
        for (rows, cols) in [(0, 0), (0, usize::MAX), (usize::MAX, 0)] {
            let back = round_trip::<f64>(name, DenseRef::new(&[], rows, cols, RowMajor).unwrap());
            assert_eq!((back.rows(), back.cols()), (rows, cols));
        }
    }
}

#[test]
fn only_a_single_column_is_written_as_a_vector() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npy");
    for (asked, cols, expected) in [(true, 1, true), (false, 1, false), (true, 2, false)] {
        let x = DenseRef::new(&[1., 2.], 2 / cols, cols, ColumnMajor).unwrap();
        let writer = Writer::create(&path).unwrap().as_vector(asked);
        writer.stage(x, |_, _| {}).unwrap().commit().unwrap();
        let reader = Reader::open(&path).unwrap();
        assert_eq!((reader.is_vector(), reader.cols()), (expected, cols));
    }
}

#[test]
fn progress_rises_to_the_number_of_values() {
    let folder = tempdir().unwrap();
    let a = Dense::<f32>::zeros(500, 400, RowMajor).unwrap();
    for name in NAMES {
        let mut seen = Vec::new();
        let writer = Writer::create(folder.path().join(name)).unwrap();
        drop(writer.stage(a.view(), |done, total| seen.push((done, total))).unwrap());
        assert!(seen.len() > 2 && seen.is_sorted());
        assert_eq!(seen.last(), Some(&(200_000, Some(200_000))));
    }
}

#[test]
fn a_file_that_is_not_committed_leaves_the_old_one_and_nothing_else() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.npy");
    fs::write(&path, "old").unwrap();
    let writer = Writer::create(&path).unwrap();
    assert_eq!(files_in(folder.path()), 1);
    let staged = writer.stage(one(), |_, _| {}).unwrap();
    assert_eq!(files_in(folder.path()), 2);
    drop(staged);
    assert_eq!(files_in(folder.path()), 1);
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[test]
fn a_path_that_cannot_work_is_refused_before_there_is_a_matrix() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.npy")).unwrap();
    let refusal = |name| Writer::create(folder.path().join(name)).unwrap_err();
    assert!(matches!(refusal("a.xlsx").cause(), Cause::UnknownExtension));
    assert!(matches!(refusal("a.mtx.gz").cause(), Cause::UnknownExtension));
    assert!(matches!(refusal("missing/a.npy").cause(), Cause::NoFolder(_)));
    assert!(matches!(refusal("folder.npy").cause(), Cause::NotAFile));
    assert!(matches!(refusal("a.npy/").cause(), Cause::NotAFile));
    assert_eq!(files_in(folder.path()), 1);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    #[test]
    fn a_new_file_gets_the_ordinary_mode_and_an_old_one_keeps_its_own() {
        let folder = tempdir().unwrap();
        let (path, plain) = (folder.path().join("a.npy"), folder.path().join("plain"));
        fs::write(&plain, "").unwrap();
        file::write(&path, one()).unwrap();
        assert_eq!(mode(&path), mode(&plain));
        set_mode(&path, 0o662);
        file::write(&path, one()).unwrap();
        assert_eq!(mode(&path), 0o662);
    }

    #[test]
    fn a_path_is_refused_exactly_when_the_system_would_refuse_it() {
        let folder = tempdir().unwrap();
        let (old, new) = (folder.path().join("old.npy"), folder.path().join("new.npy"));
        fs::write(&old, "").unwrap();
        // The superuser may write regardless of modes, so the system is asked too.
        set_mode(&old, 0o444);
        assert_eq!(Writer::create(&old).is_ok(), fs::write(&old, "").is_ok());
        set_mode(folder.path(), 0o555);
        assert_eq!(Writer::create(&new).is_ok(), fs::write(&new, "").is_ok());
        set_mode(folder.path(), 0o755);
    }

    #[test]
    fn a_link_is_written_through_even_if_it_dangles() {
        let folder = tempdir().unwrap();
        let link = folder.path().join("link.npy");
        symlink("real", &link).unwrap();
        for _ in 0..2 {
            file::write(&link, one()).unwrap();
            assert!(link.is_symlink());
            assert_eq!(file::read::<f64>(folder.path().join("real")).unwrap()[(0, 0)], 1.);
        }
    }

    #[test]
    fn a_loop_of_links_is_refused() {
        let folder = tempdir().unwrap();
        let link = folder.path().join("loop.npy");
        symlink("loop.npy", &link).unwrap();
        assert!(Writer::create(link).unwrap_err().to_string().contains("symbolic links"));
    }
}
