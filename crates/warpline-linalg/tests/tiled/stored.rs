//! A matrix in the user's own memory, in each form that it can have there.

use warpline::Scope;
use warpline_linalg::Layout::{self, ColumnMajor, RowMajor};
use warpline_linalg::{DenseMut, DenseRef, Matrix, Real, Tiling};

use crate::plain::Plain;

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub layout: Layout,
    /// The elements after each row or column that are not the matrix's.
    pub gap: usize,
    /// Whether memory holds the transpose, which is then passed with [`Matrix::t`].
    pub transposed: bool,
}

pub const COLUMNS: Form = Form { layout: ColumnMajor, gap: 0, transposed: false };
pub const ROWS: Form = Form { layout: RowMajor, ..COLUMNS };
/// Each layout, packed and pitched.
pub const FORMS: [Form; 4] = [COLUMNS, ROWS, Form { gap: 3, ..COLUMNS }, Form { gap: 3, ..ROWS }];

impl Form {
    /// Each layout, as it is and transposed.
    pub fn orientations(gap: usize) -> [Self; 4] {
        [(ColumnMajor, false), (ColumnMajor, true), (RowMajor, false), (RowMajor, true)]
            .map(|(layout, transposed)| Self { layout, gap, transposed })
    }
}

/// The gaps hold NaN, which spoils any result that reads them, with a payload that no write has.
#[derive(Clone)]
pub struct Stored<T> {
    values: Vec<T>,
    rows: usize,
    cols: usize,
    pitch: usize,
    form: Form,
}

fn filler<T: Real>() -> T {
    bytemuck::pod_read_unaligned(
        &[0xa5, 0xff, 0xff, 0xff, 0xa5, 0xff, 0xff, 0xff][..size_of::<T>()],
    )
}

impl<T: Real> Stored<T> {
    pub fn new(plain: &Plain, form: Form) -> Self {
        let plain = if form.transposed { &plain.t() } else { plain };
        let Plain { rows, cols, .. } = *plain;
        let (lines, length) = if form.layout == RowMajor { (rows, cols) } else { (cols, rows) };
        let pitch = length + form.gap;
        let mut values = vec![filler(); lines * pitch];
        let packed = plain.dense::<T>(form.layout);
        for (line, packed) in packed.as_slice().chunks(length.max(1)).enumerate() {
            values[line * pitch..][..length].copy_from_slice(packed);
        }
        Self { values, rows, cols, pitch, form }
    }

    /// What memory holds, which is the transpose if the form says so.
    pub fn view(&self) -> DenseRef<'_, T> {
        DenseRef::pitched(&self.values, self.rows, self.cols, self.form.layout, self.pitch).unwrap()
    }

    pub fn lend<'a>(&'a self, scope: &'a Scope<'a, '_>, tiling: Tiling) -> Matrix<'a, T> {
        let matrix = Matrix::borrow(scope, self.view(), tiling).unwrap();
        if self.form.transposed { matrix.t() } else { matrix }
    }

    pub fn lend_mut<'a>(&'a mut self, scope: &'a Scope<'a, '_>, tiling: Tiling) -> Matrix<'a, T> {
        let Self { rows, cols, pitch, form, .. } = *self;
        let view = DenseMut::pitched(&mut self.values, rows, cols, form.layout, pitch).unwrap();
        let matrix = Matrix::borrow_mut(scope, view, tiling).unwrap();
        if form.transposed { matrix.t() } else { matrix }
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.values)
    }

    /// The matrix as it is now. Panics if a gap was written.
    #[track_caller]
    pub fn read(&self) -> Plain {
        let (Self { pitch, form, .. }, filler) = (self, filler::<T>());
        for gap in self.values.chunks(*pitch.max(&1)).flat_map(|line| &line[pitch - form.gap..]) {
            assert_eq!(bytemuck::bytes_of(gap), bytemuck::bytes_of(&filler), "a gap of {form:?}");
        }
        let view = self.view();
        let plain = Plain::new(self.rows, self.cols, |i, j| view[(i, j)].to_f64());
        if form.transposed { plain.t() } else { plain }
    }
}
