//! Matrix products.

use warpline::Place;
use warpline_linalg::{Error, Layout, Matrix, Real, Tiling, gemm, matmul};

use crate::plain::Plain;
use crate::site::{SIZES, Site, TILE};
use crate::stored::{COLUMNS, FORMS, Form, ROWS, Stored};

test_reals_on!([cpu, sim, cuda]:
    any_layouts_and_transposes_multiply,
    sizes_around_the_edge_of_a_tile_multiply,
    single_rows_and_columns_multiply,
    large_ragged_tiles_multiply,
    a_product_can_be_recorded,
    both_scalars_count,
    a_beta_of_zero_does_not_read_the_result,
    an_alpha_of_zero_does_not_read_the_factors,
    a_product_of_depth_zero_only_scales,
    a_matrix_multiplies_its_own_transpose,
    matmul_gives_a_row_major_product,
);
test_reals_on!([cuda]: batches_of_round_tiles_multiply);
test_reals_on!([sim, cuda]: operands_may_be_tiled_for_another_place);

/// What `c` holds after `gemm(alpha, a, b, beta, c)`.
fn computed<T: Real>(
    site: &Site,
    tile: usize,
    [alpha, beta]: [f64; 2],
    operands: [&Plain; 3],
    forms: [Form; 3],
) -> Plain {
    let [a, b, mut c] = [0, 1, 2].map(|k| Stored::<T>::new(operands[k], forms[k]));
    let tiling = site.tiling(tile);
    let outcome = site.rt.scope(|scope| {
        let (a, b) = (a.lend(scope, tiling), b.lend(scope, tiling));
        gemm(T::from_f64(alpha), &a, &b, T::from_f64(beta), &c.lend_mut(scope, tiling))
    });
    outcome.unwrap_or_else(|error| panic!("{error}: {forms:?}"));
    c.read()
}

fn operands(site: &Site, [m, n, k]: [usize; 3]) -> [Plain; 3] {
    let seed = 3 * site.seed;
    [Plain::random(m, k, seed), Plain::random(k, n, seed + 1), Plain::random(m, n, seed + 2)]
}

fn check<T: Real>(
    site: &Site,
    tile: usize,
    shape: [usize; 3],
    scalars: [f64; 2],
    forms: impl IntoIterator<Item = [Form; 3]>,
) {
    let [a, b, c] = &operands(site, shape);
    let expected = a.times(b).combined(scalars[0], scalars[1], c);
    for forms in forms {
        let found = computed::<T>(site, tile, scalars, [a, b, c], forms);
        found.assert_close::<T>(&expected, (shape, scalars, forms));
    }
}

fn triples<const N: usize>(forms: [Form; N]) -> impl Iterator<Item = [Form; 3]> + Clone {
    (0..N * N * N).map(move |k| [forms[k % N], forms[k / N % N], forms[k / N / N]])
}

fn any_layouts_and_transposes_multiply<T: Real>(site: &Site) {
    let forms = [0, 3].into_iter().flat_map(|gap| triples(Form::orientations(gap)));
    check::<T>(site, TILE, [TILE + 3, TILE + 5, TILE + 2], [1.5, -0.5], forms);
}

fn sizes_around_the_edge_of_a_tile_multiply<T: Real>(site: &Site) {
    let mut forms = triples(FORMS).cycle();
    for m in SIZES {
        for n in SIZES {
            for k in [0, 1, TILE + 1] {
                check::<T>(site, TILE, [m, n, k], [1.0, 2.0], forms.next());
            }
        }
    }
}

fn single_rows_and_columns_multiply<T: Real>(site: &Site) {
    let long = TILE + 3;
    for shape in [[long, 1, long], [1, long, long], [long, long, 1], [1, 1, long]] {
        check::<T>(site, TILE, shape, [-2.0, 0.5], triples(FORMS));
    }
}

/// From 64 rows on, the CPU turns a row-major right factor in squares of 8.
fn large_ragged_tiles_multiply<T: Real>(site: &Site) {
    check::<T>(site, 101, [171, 178, 123], [1.0, 1.0], triples([FORMS[2], FORMS[3]]));
    check::<T>(site, 64, [128, 72, 65], [-1.0, 0.0], triples([COLUMNS, ROWS]));
}

fn both_scalars_count<T: Real>(site: &Site) {
    for alpha in [0.0, 1.0, -1.0, 0.375] {
        for beta in [0.0, 1.0, -1.0, 2.5] {
            let forms = [[COLUMNS; 3], [FORMS[3]; 3]];
            check::<T>(site, TILE, [TILE + 1, TILE + 1, 2 * TILE + 1], [alpha, beta], forms);
        }
    }
}

fn a_beta_of_zero_does_not_read_the_result<T: Real>(site: &Site) {
    for shape in [[11, 9, 19], [11, 1, 19], [1, 9, 19], [11, 9, 1], [11, 9, 0], [11, 1, 0]] {
        let [a, b, c] = &operands(site, shape);
        for (alpha, form) in [2.0, 0.0].into_iter().flat_map(|alpha| FORMS.map(|f| (alpha, f))) {
            computed::<T>(site, TILE, [alpha, 0.0], [a, b, &c.map(|_| f64::NAN)], [form; 3])
                .assert_close::<T>(&a.times(b).map(|x| alpha * x), (shape, alpha, form));
        }
    }
}

fn an_alpha_of_zero_does_not_read_the_factors<T: Real>(site: &Site) {
    let [a, b, c] = &operands(site, [11, 9, 19]);
    let (a, b) = (&a.map(|_| f64::NAN), &b.map(|_| f64::INFINITY));
    for form in FORMS {
        assert_eq!(
            computed::<T>(site, TILE, [0.0, -2.0], [a, b, c], [form; 3]),
            c.map(|x| -2.0 * x)
        );
    }
}

fn a_product_of_depth_zero_only_scales<T: Real>(site: &Site) {
    for beta in [0.0, 1.0, -0.5] {
        check::<T>(site, TILE, [TILE + 1, 2 * TILE + 3, 0], [3.0, beta], FORMS.map(|f| [f; 3]));
    }
}

fn a_matrix_multiplies_its_own_transpose<T: Real>(site: &Site) {
    let plain = Plain::random(19, 11, site.seed);
    let a = site.matrix::<T>(&plain, TILE);
    // A matrix that was only declared reads as zeros.
    let c = Matrix::zeros(&site.rt, 19, 19, site.tiling(TILE)).unwrap();
    gemm(T::from_f64(1.0), &a, &a.t(), T::from_f64(5.0), &c).unwrap();
    Plain::fetch(&c).assert_close::<T>(&plain.times(&plain.t()), ());
}

fn matmul_gives_a_row_major_product<T: Real>(site: &Site) {
    for shape in [[19, 11, 13], [19, 1, 13], [0, 4, 3], [4, 0, 3], [4, 3, 0]] {
        let [a, b, _] = &operands(site, shape);
        for (form, tiling) in FORMS.into_iter().zip([None, Some(site.tiling(TILE))].repeat(2)) {
            let stored = [a, b].map(|plain| Stored::<T>::new(plain, form));
            let c = matmul(&site.rt, stored[0].view(), stored[1].view(), tiling).unwrap();
            assert_eq!(c.layout(), Layout::RowMajor);
            Plain::of(&c).assert_close::<T>(&a.times(b), (shape, form));
        }
    }
}

fn operands_may_be_tiled_for_another_place<T: Real>(site: &Site) {
    let [a, b, _] = &operands(site, [19, 19, 19]);
    let (one, zero) = (T::from_f64(1.0), T::from_f64(0.0));
    let outcome = || {
        let on_cpu = Matrix::zeros(&site.rt, 19, 19, Tiling::new(TILE, Place::Cpu))?;
        let (first, second) = (site.matrix(a, TILE), site.matrix(b, TILE));
        gemm(one, &first, &second, zero, &on_cpu)?;
        gemm(one, &on_cpu, &second, zero, &first)?;
        gemm(one, &first, &second, zero, &on_cpu)?;
        Ok::<_, Error>(Plain::fetch(&on_cpu))
    };
    outcome().unwrap().assert_close::<T>(&a.times(b).times(b).times(b), ());
}

/// Such tiles have a kernel of their own, whose pipeline is longer than the shallowest of these.
fn batches_of_round_tiles_multiply<T: Real>(site: &Site) {
    let site = &site.with_fixed_batches();
    let forms = || triples([COLUMNS, ROWS]);
    for (depth, scalars) in [(16, [1.0, 0.0]), (32, [-1.0, 1.0]), (128 + 48, [1.5, -0.5])] {
        let stats =
            site.counted(|| check::<T>(site, 128, [384, 256 + 64, depth], scalars, forms()));
        assert!(2 * stats.launches < stats.tasks, "{stats:?}");
    }
}

fn a_product_can_be_recorded<T: Real>(site: &Site) {
    let [a, b, c] = &operands(site, [3 * TILE, 2 * TILE + 1, 2 * TILE]);
    let [left, right, sum] = [a, b, c].map(|plain| site.matrix::<T>(plain, TILE));
    let one = T::from_f64(1.0);
    let graph = site.rt.record(|_| gemm(one, &left, &right, one, &sum)).unwrap();
    (0..3).for_each(|_| graph.replay());
    Plain::fetch(&sum).assert_close::<T>(&a.times(b).combined(3.0, 1.0, c), "three replays");
}
