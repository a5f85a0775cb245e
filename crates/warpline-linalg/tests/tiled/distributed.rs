//! Matrices that are distributed over ranks, each of which is a thread here.

use std::path::{Path, PathBuf};

use warpline::{Devices, Place, Runtime};
use warpline_linalg::dealt::{self, Deal};
use warpline_linalg::file::{self, Reader, Writer, stage_dealt};
use warpline_linalg::{Cholesky, CholeskyOptions, Error, Layout, Matrix, Tiling, Triangle, gemm};

use crate::launch::on_ranks;
use crate::plain::Plain;
use crate::site::{SIZES, TILE};

const LAYOUTS: [Layout; 2] = [Layout::RowMajor, Layout::ColumnMajor];

/// A rank's runtime and tiles, and a folder of its own.
struct Seat {
    rt: Runtime,
    tiling: Tiling,
    folder: tempfile::TempDir,
}

/// The ranks have no device, one and two in turn, so that their tasks' places differ.
fn seated(ranks: usize, tile: usize, program: impl Fn(&Seat) + Send + Sync + 'static) {
    on_ranks(ranks, move |rank| {
        let (devices, tiling) = match (rank.number + rank.count) % 3 {
            0 => (Devices::Cpu, Tiling::new(tile, Place::Cpu)),
            count => (Devices::Sim(count), Tiling::new(tile, Place::Device(0)).spread_over(count)),
        };
        let rt = rank.build(Runtime::builder().devices(devices), false).unwrap();
        program(&Seat { rt, tiling, folder: tempfile::tempdir().unwrap() });
    });
}

impl Seat {
    fn file(&self, name: &str, plain: &Plain, layout: Layout) -> PathBuf {
        let path = self.folder.path().join(name);
        file::write(&path, plain.dense::<f64>(layout).view()).unwrap();
        path
    }

    fn read(&self, path: &Path, deal: Deal) -> Matrix<'static, f64> {
        Reader::open(path).unwrap().read_dealt(&self.rt, self.tiling, deal).unwrap()
    }

    fn distribute(&self, plain: &Plain, layout: Layout, deal: Deal) -> Matrix<'static, f64> {
        self.read(&self.file("m.npy", plain, layout), deal)
    }

    /// What all ranks together have received.
    fn messages(&self) -> u64 {
        self.rt.wait().unwrap();
        let own = self.rt.traffic().messages_received;
        self.rt.all_gather(own).unwrap().iter().sum()
    }
}

#[test]
fn solves_at_the_edges_of_tiles_are_right_on_one_to_four_ranks() {
    for ranks in 1..=4 {
        seated(ranks, TILE, |seat| {
            for (n, (layout, width)) in SIZES
                .into_iter()
                .flat_map(|n| LAYOUTS.into_iter().zip([1, 11]).map(move |case| (n, case)))
            {
                let (a, x, case) = (Plain::definite(n, 1), Plain::random(n, width, 2), (n, layout));
                let dealt_a = || seat.distribute(&a, layout, Deal::Symmetric);
                let b = seat.distribute(&a.times(&x), layout, Deal::Cyclic);
                let found = dealt::copy(&b).unwrap();
                let cholesky = CholeskyOptions::new().solve_in_place(dealt_a(), &found).unwrap();
                Plain::fetch(&found).assert_close::<f64>(&x, case);
                Plain::fetch(cholesky.lower()).lower(0.0).assert_close::<f64>(&a.cholesky(), case);
                assert!((cholesky.logdet() - a.cholesky().logdet_of_square()).abs() < 1e-10);
                assert!(dealt::residual(&dealt_a(), &found, &b).unwrap() < 1e-14, "{case:?}");
            }
        });
    }
}

#[test]
fn a_factor_that_is_a_copy_leaves_the_matrix_as_it_was() {
    seated(3, TILE, |seat| {
        let a = Plain::definite(31, 3);
        for (layout, deal) in LAYOUTS.into_iter().zip([Deal::Cyclic, Deal::Symmetric]) {
            let dealt = seat.distribute(&a, layout, deal);
            let cholesky = Cholesky::new(&dealt).unwrap();
            Plain::fetch(cholesky.lower()).lower(0.0).assert_close::<f64>(&a.cholesky(), layout);
            assert_eq!(Plain::fetch(&dealt), a);
        }
    });
}

#[test]
fn products_at_the_edges_of_tiles_are_right_on_one_to_four_ranks() {
    for ranks in 1..=4 {
        seated(ranks, TILE, |seat| {
            for at in 0..3 * SIZES.len() {
                let [m, n, k] = [at, at / 2 + 1, at / 3 + 5].map(|at| SIZES[at % SIZES.len()]);
                let [a, b, c] = [(m, k), (n, k), (m, n)]
                    .map(|(rows, cols)| Plain::random(rows, cols, rows as u64));
                let deal =
                    |plain, turn: usize| seat.distribute(plain, LAYOUTS[turn % 2], Deal::Cyclic);
                let found = deal(&c, at / 4);
                gemm(2.0, &deal(&a, at), &deal(&b, at / 2).t(), -1.0, &found).unwrap();
                Plain::fetch(&found)
                    .assert_close::<f64>(&a.times(&b.t()).combined(2.0, -1.0, &c), (m, n, k));
            }
        });
    }
}

#[test]
fn a_product_on_a_square_grid_sends_each_tile_to_one_other_rank() {
    seated(4, TILE, |seat| {
        let square = || {
            dealt::zeros::<f64>(&seat.rt, (48, 48), Layout::RowMajor, seat.tiling, Deal::Cyclic)
                .unwrap()
        };
        gemm(1.0, &square(), &square(), 0.0, &square()).unwrap();
        assert_eq!(seat.messages(), 2 * 36);
    });
}

#[test]
fn every_rank_names_the_first_fault_of_a_matrix() {
    type Case = (&'static [(usize, usize, f64)], fn(&Error) -> bool);
    let cases: [Case; 3] = [
        (&[(30, 20, f64::NAN), (17, 9, f64::NAN), (1, 0, 7.0)], |error| {
            matches!(error, Error::NotFinite { row: 17, col: 9, .. })
        }),
        (&[(30, 20, 7.0), (25, 10, 7.0)], |error| {
            matches!(error, Error::NotSymmetric { row: 25, col: 10, .. })
        }),
        (&[(12, 12, -1.0), (28, 28, -1.0)], |error| {
            matches!(error, Error::NotPositiveDefinite { col: 12 })
        }),
    ];
    for (changes, is_expected) in cases {
        seated(3, TILE, move |seat| {
            let mut a = Plain::definite(31, 4);
            changes.iter().for_each(|&(row, col, value)| a[(row, col)] = value);
            let a = seat.distribute(&a, Layout::RowMajor, Deal::Symmetric);
            let error = CholeskyOptions::new().factor_in_place(&a).map(drop).unwrap_err();
            assert!(is_expected(&error), "{error}");
        });
    }
}

#[test]
fn a_file_of_one_row_may_be_read_as_a_vector() {
    seated(3, TILE, |seat| {
        for name in ["a.npy", "a.mtx"] {
            let row = Plain::random(1, 31, 5);
            let reader = Reader::open(seat.file(name, &row, Layout::RowMajor)).unwrap();
            let column =
                reader.row_as_vector().read_dealt::<f64>(&seat.rt, seat.tiling, Deal::Cyclic);
            let path = seat.folder.path().join("b.npy");
            let writer = (seat.rt.rank() == 0).then(|| Writer::create(&path).unwrap());
            if let Some(staged) = stage_dealt(writer, &column.unwrap(), None).unwrap() {
                staged.commit().unwrap();
                let back = file::read::<f64>(&path).unwrap();
                let expected = row.dense::<f64>(Layout::RowMajor);
                assert_eq!((back.cols(), back.as_slice()), (1, expected.as_slice()));
            }
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_failure_to_write_reaches_every_rank_and_ends_none() {
    seated(3, TILE, |seat| {
        let plain = Plain::random(200, 200, 5);
        let matrix = seat.read(&seat.file("a.npy", &plain, Layout::RowMajor), Deal::Cyclic);
        let to = |path| (seat.rt.rank() == 0).then(|| Writer::create(path).unwrap());
        let error = stage_dealt(to("/dev/full"), &matrix, None).unwrap_err().to_string();
        assert!(error.contains(if seat.rt.rank() == 0 { "No space" } else { "rank 0" }), "{error}");
        stage_dealt(to("/dev/null"), &matrix, None).unwrap();
    });
}

#[test]
fn files_of_either_format_and_layout_come_back_as_they_went() {
    seated(4, TILE, |seat| {
        let plain = Plain::random(31, 19, 5);
        for (from, to) in [("a.npy", "b.npy"), ("a.npy", "b.mtx"), ("a.mtx", "b.npy")] {
            for (layout, triangle) in LAYOUTS.into_iter().zip([None, Some(Triangle::Lower)]) {
                let matrix = seat.read(&seat.file(from, &plain, layout), Deal::Cyclic);
                let path = seat.folder.path().join(to);
                let writer = (seat.rt.rank() == 0).then(|| Writer::create(&path).unwrap());
                let staged = stage_dealt(writer, &matrix, triangle).unwrap();
                assert_eq!(staged.is_some(), seat.rt.rank() == 0);
                if let Some(staged) = staged {
                    staged.commit().unwrap();
                    let expected = triangle.map_or(plain.clone(), |_| plain.lower(0.0));
                    assert_eq!(Plain::of(&file::read::<f64>(&path).unwrap()), expected);
                }
            }
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_rank_reads_only_its_own_tiles_of_an_npy_file() {
    fn bytes_read() -> usize {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
    }
    seated(4, 64, |seat| {
        let path = seat.file("a.npy", &Plain::random(512, 512, 6), Layout::RowMajor);
        let (reader, before) = (Reader::open(path).unwrap(), bytes_read());
        let _matrix = reader.read_dealt::<f64>(&seat.rt, seat.tiling, Deal::Cyclic).unwrap();
        let share = 512 * 512 * 8 / 4;
        assert!((share..share + 1000).contains(&(bytes_read() - before)));
        assert_eq!(seat.messages(), 0);
    });
}

#[test]
fn a_random_matrix_is_that_of_one_process() {
    seated(3, TILE, |seat| {
        let dealt = dealt::random_spd::<f64>(&seat.rt, 31, 7, seat.tiling).unwrap();
        let whole = Plain::of(&warpline_linalg::random_spd::<f64>(&seat.rt, 31, 7).unwrap());
        assert_eq!(Plain::fetch(&dealt), whole);
        let sums = whole.times(&Plain::new(31, 1, |_, _| 1.0));
        Plain::fetch(&dealt::row_sums(&dealt).unwrap()).assert_close::<f64>(&sums, ());
    });
}
