//! Matrices that cannot be factored: the same error, whatever the device, tiles and layout.

use warpline_linalg::{Cholesky, CholeskyOptions, Error, Matrix, Real};

use crate::plain::Plain;
use crate::site::{Site, TILE};
use crate::stored::{COLUMNS, FORMS, Form, ROWS, Stored};

test_reals_on!([cpu, sim, cuda]:
    a_pivot_that_is_not_positive_is_named_by_its_column,
    a_bad_pivot_deep_in_a_large_tile_is_named_by_its_column,
    a_value_that_is_not_finite_is_named_by_its_position,
    an_asymmetry_is_named_by_its_position_below_the_diagonal,
    a_fault_in_a_later_strip_of_a_tile_is_named_by_its_position,
    of_several_faults_the_same_one_is_named,
    asymmetry_within_rounding_passes_and_the_mean_or_the_lower_triangle_counts,
    rounding_is_measured_by_the_two_diagonal_elements,
    without_the_check_a_nan_is_a_pivot_that_is_not_positive,
    a_matrix_that_the_check_refuses_is_not_overwritten,
    the_runtime_works_on_after_a_refusal,
    a_poisoned_tile_above_the_diagonal_fails_the_check,
);
// The check runs on the host, wherever the factorisation does.
test_reals_on!([cpu]:
    no_element_of_a_small_matrix_escapes_the_check,
    no_edge_of_the_checks_blocks_hides_a_fault,
);

const N: usize = 2 * TILE + 5;
/// The corners of the matrix and of its tiles, and some of their insides.
const BELOW: [(usize, usize); 8] =
    [(1, 0), (7, 6), (8, 7), (15, 8), (12, 3), (16, 15), (N - 1, 0), (N - 1, N - 2)];

/// One way to factor a matrix.
#[derive(Clone, Copy, Debug)]
struct Way {
    tile: usize,
    form: Form,
    in_place: bool,
    options: CholeskyOptions,
}

impl Way {
    fn new(tile: usize, form: Form, in_place: bool) -> Self {
        Self { tile, form, in_place, options: CholeskyOptions::new() }
    }

    fn all() -> [Self; 6] {
        [
            Self::new(TILE, COLUMNS, false),
            Self::new(TILE, ROWS, true),
            Self::new(5, FORMS[3], false),
            Self::new(11, FORMS[2], true),
            Self::new(64, ROWS, false),
            Self::new(64, COLUMNS, true),
        ]
    }

    fn factor<T: Real>(self, site: &Site, a: &Plain) -> Result<Plain, Error> {
        let mut a = Stored::<T>::new(a, self.form);
        site.rt.scope(|scope| {
            let a = a.lend_mut(scope, site.tiling(self.tile));
            let cholesky = match self.in_place {
                true => self.options.factor_in_place(&a)?,
                false => self.options.factor(&a)?,
            };
            Ok(Plain::of(&cholesky.to_dense()?))
        })
    }

    #[track_caller]
    fn assert_refuses<T: Real>(self, site: &Site, a: &Plain, expected: &Error) {
        let found = self.factor::<T>(site, a).err();
        // As text, NaN equals itself.
        assert_eq!(format!("{found:?}"), format!("{:?}", Some(expected)), "{self:?}");
    }
}

#[track_caller]
fn assert_refused<T: Real>(site: &Site, (a, expected): (Plain, Error)) {
    for way in Way::all() {
        way.assert_refuses::<T>(site, &a, &expected);
    }
}

fn with(a: &Plain, values: &[(usize, usize, f64)]) -> Plain {
    let mut a = a.clone();
    values.iter().for_each(|&(row, col, value)| a[(row, col)] = value);
    a
}

fn not_finite(a: &Plain, (row, col): (usize, usize), value: f64) -> (Plain, Error) {
    (with(a, &[(row, col, value)]), Error::NotFinite { row, col, value })
}

fn asymmetric(a: &Plain, (i, j): (usize, usize)) -> (Plain, Error) {
    let (a, row, col) = (with(a, &[(i, j, 1.5)]), i.max(j), i.min(j));
    let error = Error::NotSymmetric { row, col, below: a[(row, col)], above: a[(col, row)] };
    (a, error)
}

fn a_pivot_that_is_not_positive_is_named_by_its_column<T: Real>(site: &Site) {
    let a = &Plain::definite(N, site.seed);
    for (row, col) in BELOW {
        // The diagonal is positive, and only the elimination shows the fault.
        let coupled = with(a, &[(row, col, 64.0), (col, row, 64.0)]);
        assert_refused::<T>(site, (coupled, Error::NotPositiveDefinite { col: row }));
    }
    for col in [0, TILE - 1, TILE, N - 1] {
        let negative = with(a, &[(col, col, -1.0), (N - 1, N - 1, -1.0)]);
        let singular = Plain::new(N, N, |i, j| if i == col || j == col { 0.0 } else { a[(i, j)] });
        for a in [negative, singular] {
            assert_refused::<T>(site, (a, Error::NotPositiveDefinite { col }));
        }
    }
}

/// The libraries split such a tile again, and must count from its start.
fn a_bad_pivot_deep_in_a_large_tile_is_named_by_its_column<T: Real>(site: &Site) {
    let a = Plain::definite(300, site.seed);
    for col in [33, 64, 129, 200, 269, 299] {
        let (a, expected) = (with(&a, &[(col, col, 0.0)]), Error::NotPositiveDefinite { col });
        for way in [Way::new(270, COLUMNS, false), Way::new(150, ROWS, true)] {
            way.assert_refuses::<T>(site, &a, &expected);
        }
    }
}

fn a_value_that_is_not_finite_is_named_by_its_position<T: Real>(site: &Site) {
    let a = &Plain::definite(N, site.seed);
    let diagonal = [0, TILE, N - 1].map(|i| (i, i));
    let positions = BELOW.into_iter().chain(BELOW.map(|(i, j)| (j, i))).chain(diagonal.repeat(2));
    for (at, value) in positions.zip([f64::NAN, f64::INFINITY].into_iter().cycle()) {
        assert_refused::<T>(site, not_finite(a, at, value));
    }
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert_refused::<T>(site, not_finite(&with(a, &[(3, 12, value)]), (12, 3), value));
    }
}

fn an_asymmetry_is_named_by_its_position_below_the_diagonal<T: Real>(site: &Site) {
    let a = &Plain::definite(N, site.seed);
    for at in BELOW.into_iter().flat_map(|(i, j)| [(i, j), (j, i)]) {
        assert_refused::<T>(site, asymmetric(a, at));
    }
}

fn a_fault_in_a_later_strip_of_a_tile_is_named_by_its_position<T: Real>(site: &Site) {
    let a = &Plain::definite(300, site.seed);
    for at in [(260, 256), (255, 271), (280, 271), (257, 299)] {
        for (form, as_nan) in FORMS.into_iter().zip([true, true, false, false]) {
            assert_found::<T>(site, a, at, Way::new(272, form, false), as_nan);
        }
    }
}

/// A value that is not finite comes first, then an asymmetry, then a pivot; each by column.
fn of_several_faults_the_same_one_is_named<T: Real>(site: &Site) {
    let indefinite = &with(&Plain::definite(N, site.seed), &[(0, 0, -1.0)]);
    assert_refused::<T>(site, asymmetric(indefinite, (N - 1, N - 2)));
    let lopsided = &with(indefinite, &[(4, 3, 2.0), (2, 19, 2.0)]);
    assert_refused::<T>(site, asymmetric(lopsided, (17, 2)));
    assert_refused::<T>(site, not_finite(lopsided, (N - 2, N - 1), f64::NAN));
    let spoilt = &with(lopsided, &[(0, 18, f64::NAN), (10, 10, f64::INFINITY), (20, 9, f64::NAN)]);
    assert_refused::<T>(site, not_finite(spoilt, (19, 9), f64::NEG_INFINITY));
}

/// The difference that rounding explains at one position.
fn allowed_difference<T: Real>(a: &Plain, i: usize, j: usize) -> f64 {
    T::EPSILON.cbrt() * (a[(i, i)] * a[(j, j)]).sqrt()
}

fn asymmetry_within_rounding_passes_and_the_mean_or_the_lower_triangle_counts<T: Real>(
    site: &Site,
) {
    let a = &Plain::definite(N, site.seed);
    let above = |by: &dyn Fn(usize, usize) -> f64| {
        Plain::new(N, N, |i, j| a[(i, j)] + if i < j { by(i, j) } else { 0.0 })
    };
    let [rounded, coarse] =
        [0.9, 1.5].map(|share| above(&|i, j| share * allowed_difference::<T>(a, i, j)));
    for way in Way::all() {
        let assert_factors = |way: Way, given: &Plain| {
            let counted =
                if way.in_place { a.clone() } else { given.combined(0.5, 0.5, &given.t()) };
            way.factor::<T>(site, given).unwrap().assert_close::<T>(&counted.cholesky(), way);
        };
        assert_factors(way, &rounded);
        assert!(matches!(way.factor::<T>(site, &coarse), Err(Error::NotSymmetric { .. })));
        assert_factors(Way { options: CholeskyOptions::new().epsilon(4e-3), ..way }, &coarse);
    }
}

fn rounding_is_measured_by_the_two_diagonal_elements<T: Real>(site: &Site) {
    let (a, scale) = (Plain::definite(N, site.seed), |i: usize| 16f64.powi(i as i32 % 7 - 3));
    let a = &Plain::new(N, N, |i, j| scale(i) * a[(i, j)] * scale(j));
    for ((i, j), way) in BELOW.into_iter().flat_map(|at| [0, 1, 4].map(|k| (at, Way::all()[k]))) {
        let off_by =
            |share: f64| with(a, &[(j, i, a[(j, i)] + share * allowed_difference::<T>(a, i, j))]);
        assert!(way.factor::<T>(site, &off_by(-0.9)).is_ok(), "({i}, {j}), {way:?}");
        let error = way.factor::<T>(site, &off_by(1.1)).unwrap_err();
        assert!(matches!(error, Error::NotSymmetric { row, col, .. } if (row, col) == (i, j)));
    }
}

fn without_the_check_a_nan_is_a_pivot_that_is_not_positive<T: Real>(site: &Site) {
    let (a, options) = (Plain::definite(N, site.seed), CholeskyOptions::new().assume_symmetric());
    for (row, col) in [(0, 0), (7, 6), (12, 3), (TILE, TILE), (N - 1, 0)] {
        let (a, expected) =
            (with(&a, &[(row, col, f64::NAN)]), Error::NotPositiveDefinite { col: row });
        for way in Way::all() {
            Way { options, ..way }.assert_refuses::<T>(site, &a, &expected);
        }
    }
}

fn a_matrix_that_the_check_refuses_is_not_overwritten<T: Real>(site: &Site) {
    let (plain, _) = asymmetric(&Plain::definite(N, site.seed), (N - 1, N - 2));
    let a = site.matrix::<T>(&plain, TILE);
    assert!(CholeskyOptions::new().factor_in_place(&a).is_err());
    assert_eq!(Plain::fetch(&a), plain);
}

/// The usual remedy: add to the diagonal, and try again.
fn the_runtime_works_on_after_a_refusal<T: Real>(site: &Site) {
    let sound = Plain::definite(N, site.seed);
    let set = |a: &Matrix<'_, T>, value| {
        let first = a.tiles().next().unwrap().region;
        site.rt.host(first.update(), |mut tile| tile[(2, 2)] = T::from_f64(value)).unwrap();
    };
    let a = site.matrix::<T>(&sound, TILE);
    for fault in [-1.0, f64::NAN] {
        set(&a, fault);
        assert!(Cholesky::new(&a).is_err());
        set(&a, sound[(2, 2)]);
        let l = Cholesky::new(&a).unwrap().to_dense().unwrap();
        Plain::of(&l).assert_close::<T>(&sound.cholesky(), fault);
    }
}

fn assert_found<T: Real>(site: &Site, a: &Plain, at: (usize, usize), way: Way, as_nan: bool) {
    let (a, expected) =
        if as_nan || at.0 == at.1 { not_finite(a, at, f64::NAN) } else { asymmetric(a, at) };
    way.assert_refuses::<T>(site, &a, &expected);
}

/// Each tile has whole squares of 8, which the fast path takes, and a rim.
fn no_element_of_a_small_matrix_escapes_the_check<T: Real>(site: &Site) {
    let a = &Plain::definite(37, 0);
    for at in (0..37).flat_map(|i| (0..37).map(move |j| (i, j))) {
        for (form, as_nan) in FORMS.into_iter().zip([true, true, false, false]) {
            assert_found::<T>(site, a, at, Way::new(19, form, (at.0 + at.1) % 3 == 0), as_nan);
        }
    }
}

/// The check works on strips of 256 columns and blocks of 512 rows.
fn no_edge_of_the_checks_blocks_hides_a_fault<T: Real>(site: &Site) {
    let (tile, n) = (531, 531 + 525);
    let a = &Plain::definite(n, 0);
    let mut stored = [COLUMNS, ROWS].map(|form| a.dense::<T>(form.layout));
    let edges = [0, 255, 256, 511, 512, 527, 530, tile, tile + 511, tile + 512, tile + 519, n - 1];
    for (k, (i, j)) in edges.into_iter().flat_map(|i| edges.map(|j| (i, j))).enumerate() {
        let (dense, as_nan) = (&mut stored[k % 2], i == j || k % 3 == 0);
        dense[(i, j)] = T::from_f64(if as_nan { f64::NAN } else { 1.5 });
        let outcome = site.rt.scope(|scope| {
            let a = Matrix::borrow_mut(scope, dense.view_mut(), site.tiling(tile))?;
            CholeskyOptions::new().factor_in_place(&a).map(drop)
        });
        match outcome {
            Err(Error::NotFinite { row, col, .. }) if as_nan => assert_eq!((row, col), (i, j)),
            Err(Error::NotSymmetric { row, col, .. }) if !as_nan => {
                assert_eq!((row, col), (i.max(j), i.min(j)));
            }
            other => panic!("{other:?} for a fault at ({i}, {j})"),
        }
        dense[(i, j)] = T::from_f64(a[(i, j)]);
    }
}

fn a_poisoned_tile_above_the_diagonal_fails_the_check<T: Real>(site: &Site) {
    let a = site.matrix::<T>(&Plain::definite(N, site.seed), TILE);
    let above = a.tiles().find(|tile| tile.row < tile.col).unwrap().region;
    site.rt.task(above.update()).name("spoil").cpu(|_| Err("no".into())).submit().unwrap();
    let options = CholeskyOptions::new();
    for refused in [options.factor(&a), options.factor_in_place(&a)] {
        assert_eq!(refused.unwrap_err().to_string(), "task `spoil` failed: no");
    }
}
