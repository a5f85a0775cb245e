//! The commands on complex matrices.

use serde_json::Value;
use warpline_linalg::c64;

use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy, npy_header};

test_on_each_device!(
    complex_systems_are_solved_in_every_precision,
    complex_symmetric_is_not_hermitian,
    a_real_matrix_meets_a_complex_one,
    the_inverse_and_the_factor_are_complex,
    a_product_conjugates_nothing,
);

const N: usize = 13;

/// The real and the imaginary parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts(pub Rows, pub Rows);

impl Parts {
    pub fn new(rows: usize, cols: usize, value: impl Fn(usize, usize) -> c64) -> Self {
        let part = |part: fn(c64) -> f64| Rows::new(rows, cols, |i, j| part(value(i, j)));
        Self(part(|value| value.re), part(|value| value.im))
    }

    pub fn real(rows: Rows) -> Self {
        let zeros = rows.scaled(0.0);
        Self(rows, zeros)
    }

    pub fn integers(rows: usize, cols: usize) -> Self {
        Self(Rows::integers(rows, cols), Rows::integers(cols, rows).t())
    }

    fn factor(n: usize) -> Self {
        Self(Rows::factor(n), Rows::new(n, n, |i, j| f64::from(i > j && (i + j) % 3 == 0)))
    }

    /// Positive definite, with the determinant of [`Rows::definite`].
    pub fn hermitian(n: usize) -> Self {
        Self::factor(n).times(&Self::factor(n).adjoint())
    }

    /// Its determinant is that of [`Rows::definite`] times `0.6 + 0.8i`.
    pub fn general(n: usize) -> Self {
        let a = Self::hermitian(n);
        Self::new(n, n, |i, j| a.at(i, j) * if i == 1 { c64::new(0.6, 0.8) } else { c64::ONE })
    }

    fn at(&self, i: usize, j: usize) -> c64 {
        c64::new(self.0.0[i][j], self.1.0[i][j])
    }

    pub fn adjoint(&self) -> Self {
        Self(self.0.t(), self.1.t().scaled(-1.0))
    }

    pub fn times(&self, other: &Self) -> Self {
        let ((rows, depth), (_, cols)) = (self.0.shape(), other.0.shape());
        Self::new(rows, cols, |i, j| (0..depth).map(|k| self.at(i, k) * other.at(k, j)).sum())
    }

    /// As `complex128`, which is two `float64` in turn.
    pub fn npy(&self) -> Vec<u8> {
        let pairs = self.0.0.concat().into_iter().zip(self.1.0.concat());
        let values = Vec::from_iter(pairs.flat_map(<[f64; 2]>::from));
        npy("<c16", false, 1, &format!("{:?}", self.0.shape()), &values)
    }

    pub fn read(folder: &Folder, name: &str) -> Self {
        let dense = warpline_linalg::file::read::<c64>(folder.path(name)).unwrap();
        Self::new(dense.rows(), dense.cols(), |i, j| dense[(i, j)])
    }

    #[track_caller]
    pub fn assert_within(&self, tolerance: f64, expected: &Self) {
        self.0.assert_within(tolerance, &expected.0);
        self.1.assert_within(tolerance, &expected.1);
    }
}

#[track_caller]
pub fn assert_determinant(result: &Value, (re, im): (f64, f64), logdet: f64, tolerance: f64) {
    let error = result["logdet_error"].as_f64().unwrap_or(tolerance);
    let sign = c64::new(number(&result["sign"][0]), number(&result["sign"][1]));
    assert!((sign - c64::new(re, im)).norm() <= error, "{result}");
    assert!((number(&result["logdet"]) - logdet).abs() <= error, "{result}");
}

fn complex_systems_are_solved_in_every_precision(device: &str) {
    let (folder, x) = (Folder::new(), Parts::integers(N, 2));
    for (a, method, sign) in
        [(Parts::hermitian(N), "cholesky", (1.0, 0.0)), (Parts::general(N), "lu", (0.6, 0.8))]
    {
        folder.write("a.npy", a.npy()).write("b.npy", a.times(&x).npy());
        for (precision, method, descr, tolerance) in [
            ("f64", method, "'<c16'", 1e-12),
            ("f32", method, "'<c8'", 1e-4),
            ("mixed", "lu", "'<c16'", 1e-12),
        ] {
            let flags = format!("--precision {precision} --tile 4 --device {device}");
            let result = folder.json(&format!("solve a.npy b.npy -o x.npy {flags}"));
            assert!(result["method"] == method && result["precision"] == precision, "{result}");
            assert!(number(&result["residual"]) < tolerance / 100.0, "{result}");
            assert_determinant(&result, sign, Rows::logdet(N), tolerance);
            Parts::read(&folder, "x.npy").assert_within(tolerance, &x);
            assert!(npy_header(&folder.bytes("x.npy")).contains(descr));
        }
    }
}

fn complex_symmetric_is_not_hermitian(device: &str) {
    let folder = Folder::new();
    folder.write("b.txt", "1\n0\n");
    for (symmetry, method, determinant) in
        [("symmetric", "lu", 5.0), ("hermitian", "cholesky", 3.0)]
    {
        let text = format!("%%MatrixMarket matrix array complex {symmetry}\n2 2\n2 0\n0 1\n2 0\n");
        folder.write(symmetry, text);
        let result = folder.json(&format!("solve {symmetry} b.txt -o x.mtx --device {device}"));
        assert_eq!(result["method"], method);
        assert_determinant(&result, (1.0, 0.0), f64::ln(determinant), 1e-14);
        let x = Parts::new(2, 1, |i, _| [c64::from(2.0), -c64::I][i] / determinant);
        Parts::read(&folder, "x.mtx").assert_within(1e-15, &x);
    }
    folder.fails(
        &format!("solve symmetric --assume pos --device {device}"),
        &["symmetric: the matrix is not Hermitian", "row 2, column 1", "without --assume pos"],
    );
}

fn a_real_matrix_meets_a_complex_one(device: &str) {
    let (folder, x) = (Folder::new(), Parts::integers(N, 2));
    let flags = format!("-o x.npy --tile 4 --device {device}");
    for (a, sign) in [(Rows::definite(N), 1.0), (Rows::general(N), -1.0)] {
        let b = Parts::real(a.clone()).times(&x);
        folder.write("a.npy", a.npy()).write("b.npy", b.npy()).write("z.npy", x.npy());
        assert_eq!(folder.json(&format!("solve a.npy b.npy {flags}"))["sign"], sign);
        Parts::read(&folder, "x.npy").assert_within(1e-12, &x);
        folder.text(&format!("matmul a.npy z.npy {flags}"));
        assert_eq!(Parts::read(&folder, "x.npy"), b);
    }
    let (a, b) = (Parts::general(N), Rows::integers(N, 2));
    folder.write("a.npy", a.npy()).write("b.npy", b.npy_as("<i4", true, 1));
    folder.text(&format!("solve a.npy b.npy {flags}"));
    a.times(&Parts::read(&folder, "x.npy")).assert_within(1e-13, &Parts::real(b));
}

fn the_inverse_and_the_factor_are_complex(device: &str) {
    let folder = Folder::new();
    for (a, flags) in [(Parts::general(N), ""), (Parts::hermitian(N), "--factor l.mtx")] {
        folder.write("a.npy", a.npy());
        let result = folder.json(&format!("inv a.npy -o x.csv {flags} --tile 4 --device {device}"));
        assert!(number(&result["residual"]) < 1e-15, "{result}");
        let identity = Parts::real(Rows::identity(N));
        a.times(&Parts::read(&folder, "x.csv")).assert_within(1e-14, &identity);
    }
    Parts::read(&folder, "l.mtx").assert_within(1e-13, &Parts::factor(N));
}

fn a_product_conjugates_nothing(device: &str) {
    let folder = Folder::new();
    for (cols, precision, descr) in
        [(9, "f64", "'<c16'"), (9, "f32", "'<c8'"), (1, "f64", "'<c16'")]
    {
        let (a, b) = (Parts::integers(19, N), Parts::integers(N, cols));
        folder.write("a.npy", a.npy()).write("b.npy", b.npy());
        let flags = format!("--precision {precision} --tile 8 --device {device}");
        folder.text(&format!("matmul a.npy b.npy -o c.npy {flags}"));
        assert_eq!(Parts::read(&folder, "c.npy"), a.times(&b));
        assert!(npy_header(&folder.bytes("c.npy")).contains(descr));
    }
}

#[test]
fn the_default_solution_of_a_complex_system_is_a_vector_of_ones() {
    let folder = Folder::new();
    folder.write("a.npy", Parts::general(N).npy()).text("solve a.npy -o x.npy");
    Parts::read(&folder, "x.npy").assert_within(1e-14, &Parts::new(N, 1, |_, _| c64::ONE));
}

#[test]
fn the_table_shows_a_complex_sign_as_a_complex_number() {
    let text = Folder::new().write("a.txt", "-2j\n").text("solve a.txt");
    assert!(text.contains("sign      0-1j\nlogdet    0.693147"), "{text}");
}

#[test]
fn a_nan_in_an_imaginary_part_is_refused() {
    let (folder, Parts(re, im)) = (Folder::new(), Parts::general(N));
    folder.write("a.npy", Parts(re, im.with(3, 7, f64::NAN)).npy());
    for command in ["solve", "inv", "matmul a.npy", "lstsq a.npy", "eigh", "svd"] {
        folder.fails(&format!("{command} a.npy -o x.npy"), &["a.npy: ", "NaN at row 3, column 7"]);
    }
}
