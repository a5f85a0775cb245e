//! Factoring matrices that are sound.

use warpline_linalg::{Cholesky, CholeskyOptions, Error, Layout, Matrix, Real};

use crate::plain::Plain;
use crate::site::{SIZES, Site, TILE};
use crate::stored::{FORMS, Form, Stored};

test_reals_on!([cpu, sim, cuda]:
    factoring_leaves_the_matrix_as_it_was,
    factoring_in_place_overwrites_the_lower_triangle_only,
    large_ragged_tiles_factor,
    tiles_of_several_strips_factor,
    a_tile_may_be_one_element_or_larger_than_the_matrix,
    a_matrix_assumed_symmetric_is_not_read_above_the_diagonal,
    a_factor_outlives_the_matrix_that_was_borrowed,
    a_determinant_beyond_the_types_range_has_a_logarithm,
);

test_reals_on!([cuda]: batches_of_tiles_factor);

/// A matrix with the reference's factor, and a system with its solution.
struct Problem {
    a: Plain,
    l: Plain,
    b: Plain,
    x: Plain,
}

impl Problem {
    fn new(n: usize, seed: u64) -> Self {
        let (a, x) = (Plain::definite(n, seed), Plain::random(n, 3, seed + 10));
        Self { l: a.cholesky(), b: a.times(&x), a, x }
    }

    fn assert_solved_by<T: Real>(&self, site: &Site, cholesky: &Cholesky<'_, T>, form: Form) {
        let tiling = cholesky.lower().tiling();
        let case = (self.a.rows, tiling, form);
        let l = Plain::of(&cholesky.to_dense().unwrap());
        l.assert_close::<T>(&self.l, case);
        assert!(l == l.lower(0.0), "{case:?}");
        assert!(l == Plain::fetch(cholesky.lower()).lower(0.0), "{case:?}");

        let (found, expected) = (cholesky.logdet(), self.l.logdet_of_square());
        assert!((found - expected).abs() <= 100.0 * T::EPSILON * expected, "{found}, {case:?}");

        let mut b = Stored::<T>::new(&self.b, form);
        site.rt.scope(|scope| cholesky.solve_in_place(&b.lend_mut(scope, tiling))).unwrap();
        b.read().assert_close::<T>(&self.x, case);
    }

    fn check_out_of_place<T: Real>(&self, site: &Site, tile: usize, form: Form) {
        let mut a = Stored::<T>::new(&self.a, form);
        let before = a.clone();
        let cholesky = site.rt.scope(|scope| Cholesky::new(&a.lend_mut(scope, site.tiling(tile))));
        self.assert_solved_by(site, &cholesky.unwrap(), form);
        assert!(a.bytes() == before.bytes(), "{form:?}");
    }

    fn check_in_place<T: Real>(&self, site: &Site, tile: usize, form: Form) {
        let mut a = Stored::<T>::new(&self.a, form);
        let outcome = site.rt.scope(|scope| {
            let a = a.lend_mut(scope, site.tiling(tile));
            self.assert_solved_by(site, &CholeskyOptions::new().factor_in_place(&a)?, form);
            Ok::<_, Error>(())
        });
        outcome.unwrap();
        let n = self.a.rows;
        let expected = Plain::new(n, n, |i, j| if i >= j { &self.l } else { &self.a }[(i, j)]);
        a.read().assert_close::<T>(&expected, (n, tile, form));
    }
}

fn forms() -> impl Iterator<Item = Form> {
    FORMS.into_iter().chain([Form { transposed: true, ..FORMS[2] }])
}

fn factoring_leaves_the_matrix_as_it_was<T: Real>(site: &Site) {
    for problem in SIZES.map(|n| Problem::new(n, site.seed)) {
        forms().for_each(|form| problem.check_out_of_place::<T>(site, TILE, form));
    }
}

fn factoring_in_place_overwrites_the_lower_triangle_only<T: Real>(site: &Site) {
    for problem in SIZES.map(|n| Problem::new(n, site.seed)) {
        forms().for_each(|form| problem.check_in_place::<T>(site, TILE, form));
    }
}

/// From 128 rows on, each of the CPU's kernels turns one of its tiles.
fn large_ragged_tiles_factor<T: Real>(site: &Site) {
    let problem = Problem::new(2 * 139 + 131, site.seed);
    for form in [FORMS[2], FORMS[3]] {
        problem.check_out_of_place::<T>(site, 139, form);
        problem.check_in_place::<T>(site, 139, form);
    }
}

/// The check copies strips of 256 columns in blocks of 512 rows, and streams whole cache lines.
fn tiles_of_several_strips_factor<T: Real>(site: &Site) {
    let problem = Problem::new(528 + 269, site.seed);
    for form in [FORMS[2], FORMS[3]] {
        problem.check_out_of_place::<T>(site, 528, form);
    }
}

fn a_tile_may_be_one_element_or_larger_than_the_matrix<T: Real>(site: &Site) {
    let problem = Problem::new(6, site.seed);
    for (tile, form) in [1, 7, usize::MAX].into_iter().flat_map(|tile| FORMS.map(|f| (tile, f))) {
        problem.check_out_of_place::<T>(site, tile, form);
        problem.check_in_place::<T>(site, tile, form);
    }
}

fn a_matrix_assumed_symmetric_is_not_read_above_the_diagonal<T: Real>(site: &Site) {
    let options = CholeskyOptions::new().assume_symmetric();
    for (n, tile) in [(3 * TILE + 7, TILE), (150, 131)] {
        let problem = Problem::new(n, site.seed);
        for form in [FORMS[0], FORMS[3]] {
            let mut a = Stored::<T>::new(&problem.a.lower(f64::NAN), form);
            let outcome = site.rt.scope(|scope| {
                let a = a.lend_mut(scope, site.tiling(tile));
                problem.assert_solved_by(site, &options.factor(&a)?, form);
                problem.assert_solved_by(site, &options.factor_in_place(&a)?, form);
                Ok::<_, Error>(())
            });
            outcome.unwrap();
        }
    }
}

fn a_factor_outlives_the_matrix_that_was_borrowed<T: Real>(site: &Site) {
    let problem = Problem::new(3 * TILE + 7, site.seed);
    let mut a = problem.a.dense::<T>(Layout::RowMajor);
    let cholesky =
        site.rt.scope(|scope| Cholesky::new(&Matrix::borrow(scope, a.view(), site.tiling(TILE))?));
    a.as_mut_slice().fill(T::from_f64(f64::NAN));
    let cholesky = cholesky.unwrap();
    forms().for_each(|form| problem.assert_solved_by(site, &cholesky, form));
}

fn a_determinant_beyond_the_types_range_has_a_logarithm<T: Real>(site: &Site) {
    let (n, most) = (3 * TILE + 7, if size_of::<T>() == 4 { 90 } else { 900 });
    let a = Plain::definite(n, site.seed);
    for scale in [2f64.powi(most), 2f64.powi(-most)] {
        let found = Cholesky::new(&site.matrix::<T>(&a.map(|x| x * scale), TILE)).unwrap().logdet();
        let expected = a.cholesky().logdet_of_square() + n as f64 * scale.ln();
        assert!((found / expected - 1.0).abs() < 100.0 * T::EPSILON, "{found} for {expected}");
    }
}

/// Tiles of 128 have a kernel of their own. Those of 37 fill no block of the others.
fn batches_of_tiles_factor<T: Real>(site: &Site) {
    let fixed = site.with_fixed_batches();
    for (n, tile) in [(5 * 128, 128), (6 * 37 + 5, 37)] {
        let problem = Problem::new(n, site.seed);
        for (site, form) in
            [(site, FORMS[0]), (site, FORMS[1]), (&fixed, FORMS[0]), (&fixed, FORMS[1])]
        {
            problem.check_out_of_place::<T>(site, tile, form);
            problem.check_in_place::<T>(site, tile, form);
        }
    }
}
