//! Triangular solves. The half that does not count always holds NaN.

use warpline_linalg::Triangle::{self, Lower, Upper};
use warpline_linalg::{Real, solve_triangular};

use crate::plain::Plain;
use crate::site::{SIZES, Site, TILE};
use crate::stored::{COLUMNS, FORMS, Form, ROWS, Stored};

test_reals_on!([cpu, sim, cuda]:
    either_triangle_solves_in_any_layout,
    the_triangle_may_stand_on_the_right,
    sizes_around_the_edge_of_a_tile_solve,
    a_single_column_solves,
    large_ragged_tiles_solve,
    the_scalar_counts_once,
    an_alpha_of_zero_gives_zeros_without_reading_anything,
    a_zero_on_the_diagonal_gives_values_that_are_not_finite,
);

#[derive(Clone, Copy, Debug)]
struct Case {
    tile: usize,
    /// The size of the triangle, and the other side of the solution.
    shape: (usize, usize),
    alpha: f64,
    on_the_right: bool,
}

const USUAL: Case = Case { tile: TILE, shape: (19, 11), alpha: -1.5, on_the_right: false };

/// A well-conditioned triangle that is exact in `f32`, with `unread` in the other half.
fn triangle(which: Triangle, n: usize, seed: u64, unread: f64) -> Plain {
    let lower = Plain::definite(n, seed).map(|x| x / 4.0).lower(unread);
    if which == Lower { lower } else { lower.t() }
}

impl Case {
    fn solved<T: Real>(
        self,
        site: &Site,
        which: Triangle,
        ab: [&Plain; 2],
        forms: [Form; 2],
    ) -> Plain {
        let [a, mut b] = [0, 1].map(|k| Stored::<T>::new(ab[k], forms[k]));
        let (tiling, alpha) = (site.tiling(self.tile), T::from_f64(self.alpha));
        let outcome = site.rt.scope(|scope| {
            let (a, b) = (a.lend(scope, tiling), b.lend_mut(scope, tiling));
            if self.on_the_right {
                solve_triangular(if which == Lower { Upper } else { Lower }, alpha, &a.t(), &b.t())
            } else {
                solve_triangular(which, alpha, &a, &b)
            }
        });
        outcome.unwrap_or_else(|error| panic!("{error}: {self:?}, {forms:?}"));
        b.read()
    }

    fn check<T: Real>(self, site: &Site, forms: impl IntoIterator<Item = [Form; 2]> + Clone) {
        let (n, other) = self.shape;
        for which in [Lower, Upper] {
            let [whole, a] = [0.0, f64::NAN].map(|unread| triangle(which, n, site.seed, unread));
            let x = Plain::random(n, other, site.seed + 10);
            let (x, b) = match self.on_the_right {
                true => (x.t(), x.t().times(&whole)),
                false => (x.clone(), whole.times(&x)),
            };
            for forms in forms.clone() {
                self.solved::<T>(site, which, [&a, &b], forms)
                    .assert_close::<T>(&x.map(|x| self.alpha * x), (self, which, forms));
            }
        }
    }
}

fn pairs<const N: usize>(forms: [Form; N]) -> impl Iterator<Item = [Form; 2]> + Clone {
    (0..N * N).map(move |k| [forms[k % N], forms[k / N]])
}

fn either_triangle_solves_in_any_layout<T: Real>(site: &Site) {
    USUAL.check::<T>(site, pairs(Form::orientations(0)).chain(pairs(Form::orientations(3))));
}

fn the_triangle_may_stand_on_the_right<T: Real>(site: &Site) {
    Case { on_the_right: true, ..USUAL }.check::<T>(site, pairs(FORMS));
    Case { on_the_right: true, shape: (19, 1), ..USUAL }.check::<T>(site, pairs(FORMS));
}

fn sizes_around_the_edge_of_a_tile_solve<T: Real>(site: &Site) {
    let mut forms = pairs(FORMS).cycle();
    for n in SIZES {
        for other in [0, 1, TILE - 1, TILE + 1, 2 * TILE] {
            Case { shape: (n, other), ..USUAL }.check::<T>(site, forms.next());
        }
    }
}

fn a_single_column_solves<T: Real>(site: &Site) {
    for alpha in [1.0, 0.5] {
        Case { shape: (19, 1), alpha, ..USUAL }.check::<T>(site, pairs(FORMS));
    }
}

/// From 128 row-major right-hand sides on, the CPU turns a column-major triangle.
fn large_ragged_tiles_solve<T: Real>(site: &Site) {
    Case { tile: 133, shape: (203, 140), ..USUAL }.check::<T>(site, pairs([FORMS[2], FORMS[3]]));
}

fn the_scalar_counts_once<T: Real>(site: &Site) {
    for alpha in [0.0, 1.0, -1.0, 3.0] {
        Case { shape: (3 * TILE + 7, 9), alpha, ..USUAL }
            .check::<T>(site, [[COLUMNS; 2], [ROWS; 2]]);
    }
}

/// That is what BLAS does, so anything else would differ between devices.
fn an_alpha_of_zero_gives_zeros_without_reading_anything<T: Real>(site: &Site) {
    let [a, b] = [19, 11].map(|cols| Plain::new(19, cols, |_, _| f64::NAN));
    Case { alpha: 0.0, ..USUAL }
        .solved::<T>(site, Lower, [&a, &b], [COLUMNS; 2])
        .assert_close::<T>(&b.map(|_| 0.0), ());
}

fn a_zero_on_the_diagonal_gives_values_that_are_not_finite<T: Real>(site: &Site) {
    let (mut a, b) = (triangle(Lower, 19, site.seed, f64::NAN), Plain::random(19, 2, 1));
    a[(10, 10)] = 0.0;
    let x = USUAL.solved::<T>(site, Lower, [&a, &b], [COLUMNS; 2]);
    assert!(x[(TILE - 1, 0)].is_finite() && !x[(10, 0)].is_finite());
}
