//! `warpline lstsq`, `eigh` and `svd`, on matrices that are made from their decompositions.

mod eigh;
mod lstsq;
mod refusals;
mod svd;

use serde_json::Value;
use warpline_linalg::c64;

use crate::complex::Parts;
use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy_header};

/// A type to compute in.
#[derive(Clone, Copy)]
struct Type {
    is_complex: bool,
    precision: &'static str,
    /// What `.npy` calls it, and the type of its parts.
    descr: [&'static str; 2],
    /// For values of about 1.
    tolerance: f64,
}

const F64: Type =
    Type { is_complex: false, precision: "f64", descr: ["'<f8'", "'<f8'"], tolerance: 1e-12 };
const F32: Type = Type { precision: "f32", descr: ["'<f4'", "'<f4'"], tolerance: 2e-4, ..F64 };
const C64: Type = Type { is_complex: true, descr: ["'<c16'", "'<f8'"], ..F64 };
const TYPES: [Type; 4] =
    [F64, F32, C64, Type { is_complex: true, descr: ["'<c8'", "'<f4'"], ..F32 }];

impl Type {
    /// The first columns of a dense unitary matrix of this order, a product of two reflections.
    fn orthonormal(self, rows: usize, cols: usize) -> Parts {
        let reflection = |step: f64, cols| {
            let v = |i: usize| {
                let angle = step * (i + 1) as f64;
                c64::new(angle.cos(), f64::from(self.is_complex) * (3.0 * angle).sin())
            };
            let square: f64 = (0..rows).map(|i| v(i).norm_sqr()).sum();
            Parts::new(rows, cols, |i, j| f64::from(i == j) - 2.0 * v(i) * v(j).conj() / square)
        };
        reflection(0.7, rows).times(&reflection(1.9, cols))
    }

    /// A matrix with these singular values or, if it is square, eigenvalues, and otherwise zeros.
    fn with_values(self, (m, n): (usize, usize), values: &[f64]) -> Parts {
        let [u, v] = [m, n].map(|rows| self.orthonormal(rows, values.len()));
        u.times(&diagonal(values)).times(&v.adjoint())
    }

    fn npy(self, matrix: &Parts) -> Vec<u8> {
        if self.is_complex { matrix.npy() } else { matrix.0.npy() }
    }

    #[track_caller]
    fn json(self, folder: &Folder, line: &str, device: &str) -> Value {
        let precision = self.precision;
        let result = folder.json(&format!("{line} --precision {precision} --device {device}"));
        assert!(result["precision"] == precision && result["device"] == device, "{result}");
        result
    }

    /// Panics unless the file is a real vector of these values, and the report has their extremes.
    #[track_caller]
    fn assert_values(self, folder: &Folder, name: &str, result: &Value, values: &[f64]) {
        let header = npy_header(&folder.bytes(name));
        let shape = format!("({})", values.len());
        assert!(header.contains(self.descr[1]) && header.contains(&shape), "{header}");
        Rows::read(folder, name).t().assert_within(self.tolerance, &Rows(vec![values.into()]));
        self.assert_near(result, "smallest", values.iter().copied().fold(f64::MAX, f64::min));
        self.assert_near(result, "largest", values.iter().copied().fold(f64::MIN, f64::max));
    }

    #[track_caller]
    fn assert_near(self, result: &Value, key: &str, expected: f64) {
        let miss = (number(&result[key]) - expected).abs();
        assert!(miss <= self.tolerance, "{key} is not {expected}: {result}");
    }

    #[track_caller]
    fn read(self, folder: &Folder, name: &str) -> Parts {
        assert!(npy_header(&folder.bytes(name)).contains(self.descr[0]), "{name}");
        Parts::read(folder, name)
    }

    #[track_caller]
    fn assert_orthonormal(self, columns: &Parts) {
        let identity = Parts::real(Rows::identity(columns.0.shape().1));
        columns.adjoint().times(columns).assert_within(self.tolerance, &identity);
    }
}

fn diagonal(values: &[f64]) -> Parts {
    Parts::real(Rows::new(values.len(), values.len(), |i, j| f64::from(i == j) * values[i]))
}

/// From 2 down towards 1.
fn descending(len: usize) -> Vec<f64> {
    Vec::from_iter((0..len).map(|i| 2.0 - i as f64 / len as f64))
}

/// The table of a command on the CPU, without the rows that all commands have.
#[track_caller]
fn table(folder: &Folder, line: &str) -> String {
    folder.text(line).split_once("device    cpu\nseconds").unwrap().0.into()
}
