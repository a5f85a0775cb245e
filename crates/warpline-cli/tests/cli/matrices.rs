//! Small matrices with known answers, and their files, made without the writers under test.

use crate::folder::Folder;

#[derive(Clone, Debug, PartialEq)]
pub struct Rows(pub Vec<Vec<f64>>);

impl Rows {
    pub fn new(rows: usize, cols: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        Self((0..rows).map(|i| (0..cols).map(|j| value(i, j)).collect()).collect())
    }

    /// Small integers with no symmetry.
    pub fn integers(rows: usize, cols: usize) -> Self {
        Self::new(rows, cols, |i, j| ((7 * i + 3 * j + i * j) % 11) as f64 - 5.0)
    }

    /// The lower Cholesky factor of [`definite`](Self::definite).
    pub fn factor(n: usize) -> Self {
        let below =
            |i: usize, j: usize| if i > j { ((i * i + 2 * j) % 3) as f64 - 1.0 } else { 0.0 };
        Self::new(n, n, |i, j| if i == j { n as f64 } else { below(i, j) })
    }

    /// Symmetric, positive definite and well conditioned, of integers.
    pub fn definite(n: usize) -> Self {
        Self::factor(n).times(&Self::factor(n).t())
    }

    /// Symmetric with a positive diagonal, and definite but for its last pivot. Its determinant is
    /// minus that of [`definite`](Self::definite).
    pub fn indefinite(n: usize) -> Self {
        let mut l = Self::factor(n);
        l.0[n - 1][..n - 1].fill((n / 4 + 2) as f64);
        l.times(&l.t().with(n, n, -(n as f64)))
    }

    /// [`definite`](Self::definite) with its first and last row swapped, which negates the determinant.
    pub fn general(n: usize) -> Self {
        let mut a = Self::definite(n);
        a.0.swap(0, n - 1);
        a
    }

    pub fn identity(n: usize) -> Self {
        Self::new(n, n, |i, j| f64::from(i == j))
    }

    /// That of [`definite`](Self::definite).
    pub fn logdet(n: usize) -> f64 {
        2.0 * n as f64 * (n as f64).ln()
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.0.len(), self.0.first().map_or(0, Vec::len))
    }

    pub fn t(&self) -> Self {
        Self::new(self.shape().1, self.shape().0, |i, j| self.0[j][i])
    }

    pub fn scaled(&self, by: f64) -> Self {
        Self::new(self.shape().0, self.shape().1, |i, j| by * self.0[i][j])
    }

    pub fn times(&self, other: &Self) -> Self {
        let dot = |i: usize, j: usize| self.0[i].iter().zip(&other.0).map(|(a, b)| a * b[j]).sum();
        Self::new(self.shape().0, other.shape().1, dot)
    }

    /// `row` and `col` count from 1, as messages do.
    pub fn with(mut self, row: usize, col: usize, value: f64) -> Self {
        self.0[row - 1][col - 1] = value;
        self
    }

    pub fn npy(&self) -> Vec<u8> {
        self.npy_as("<f8", false, 1)
    }

    pub fn npy_as(&self, descr: &str, fortran: bool, version: u8) -> Vec<u8> {
        let values = if fortran { self.t() } else { self.clone() }.0.concat();
        npy(descr, fortran, version, &format!("{:?}", self.shape()), &values)
    }

    /// The first column, as an array of one dimension.
    pub fn npy_vector(&self) -> Vec<u8> {
        npy("<f8", false, 1, &format!("({},)", self.0.len()), &self.t().0[0])
    }

    pub fn market(&self) -> String {
        let (rows, cols) = self.shape();
        let values: String = self.t().0.concat().iter().map(|x| format!("{x:e}\n")).collect();
        format!("%%MatrixMarket matrix array real general\n{rows} {cols}\n{values}")
    }

    pub fn read(folder: &Folder, name: &str) -> Self {
        let dense = warpline_linalg::file::read::<f64>(folder.path(name)).unwrap();
        Self::new(dense.rows(), dense.cols(), |i, j| dense[(i, j)])
    }

    #[track_caller]
    pub fn assert_within(&self, tolerance: f64, expected: &Self) {
        assert_eq!(self.shape(), expected.shape());
        for (found, expected) in self.0.concat().into_iter().zip(expected.0.concat()) {
            assert!((found - expected).abs() <= tolerance, "{found} for {expected}");
        }
    }
}

pub fn npy(descr: &str, fortran: bool, version: u8, shape: &str, values: &[f64]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let len = &(text.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    let element = |&value: &f64| {
        let mut bytes = match &descr[1..] {
            "f8" | "c16" => value.to_le_bytes().to_vec(),
            "f4" => (value as f32).to_le_bytes().to_vec(),
            integer => (value as i64).to_le_bytes()[..integer[1..].parse().unwrap()].to_vec(),
        };
        if descr.starts_with('>') {
            bytes.reverse();
        }
        bytes
    };
    let data: Vec<_> = values.iter().flat_map(element).collect();
    [b"\x93NUMPY", &[version, 0][..], len, text.as_bytes(), &data].concat()
}

/// The dictionary at the start of a `.npy` file, without spaces or a trailing comma in its shape.
pub fn npy_header(file: &[u8]) -> String {
    assert!(file.starts_with(b"\x93NUMPY\x01\x00"));
    let text = file[10..].split(|&byte| byte == b'\n').next().unwrap();
    String::from_utf8_lossy(text).replace(' ', "").replace(",)", ")")
}

/// A Matrix Market file of any size, with one entry.
pub fn nearly_empty(rows: u64, cols: u64) -> String {
    format!("%%MatrixMarket matrix coordinate real general\n{rows} {cols} 1\n1 1 1\n")
}
