//! Eigenvalues and singular values.

use warpline::Runtime;
use warpline_linalg::{Error, Layout, Op, Scalar, Triangle, c64, eigh, eigvalsh, rank, svdvals};

use super::stacked::{MEMORIES, Memory};
use super::wide::Wide;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]:
    small_hermitian_matrices_are_decomposed_from_either_triangle,
    small_matrices_of_every_shape_have_their_svd,
);
test_scalars_on!([cpu, cuda]:
    repeated_and_clustered_eigenvalues_have_orthogonal_vectors,
    large_matrices_of_every_kind_have_their_svd,
    repeated_singular_values_are_accurate_and_in_order,
);
test_scalars_on!([sim, cuda]: a_tall_svd_passes_through_a_small_budget);
test_on!([cpu, sim, cuda]: only_what_has_no_right_answer_is_refused, a_singular_matrix_has_values_at_the_level_of_rounding);

fn unitary<T: Scalar>(rt: &Runtime, n: usize, seed: u64) -> Wide {
    let random = Wide::random::<T>(n, n, seed).dense::<T>(Layout::RowMajor);
    Wide::of(&warpline_linalg::qr(rt, random.view()).unwrap().q)
}

fn hermitian_kinds<T: Scalar>(n: usize) -> Vec<Wide> {
    let kinds = Wide::kinds::<T>(n, n).into_iter();
    kinds.map(|a| a.map(|i, j, value| (value + a.at(j, i).conj()) / 2.0).rounded::<T>()).collect()
}

fn check_eigh<T: Scalar>(rt: &Runtime, memory: Memory, all: &[Wide], triangle: Option<Triangle>) {
    let n = all[0].rows;
    let is_ignored =
        |i, j| triangle == Some(if i < j { Triangle::Lower } else { Triangle::Upper }) && i != j;
    let given = all
        .iter()
        .map(|a| a.map(|i, j, value| if is_ignored(i, j) { f64::NAN.into() } else { value }));
    let found = memory.run::<T>(rt, &[&Vec::from_iter(given)], (&[(n, n)], &[n, n]), &|a, v, w| {
        a[0].eigh(triangle, &w[0], Some(&v[0])).and_then(|()| a[0].eigh(triangle, &w[1], None))
    });
    for (index, (a, found)) in all.iter().zip(found.unwrap()).enumerate() {
        let (v, w, case) = (&found[0], &found[1], (n, index, triangle, memory));
        v.assert_orthonormal::<T>(case);
        v.times_diagonal(w).times(&v.op(Op::C)).assert_reproduces::<T>(a, case);
        found[2].assert_reproduces::<T>(w, case);
        assert!((0..n).map(|j| w.at(0, j).re).is_sorted(), "{case:?}");
    }
}

fn small_hermitian_matrices_are_decomposed_from_either_triangle<T: Scalar>(target: &Target) {
    let (rt, triangles) = (&target.runtime(), [None, Some(Triangle::Lower), Some(Triangle::Upper)]);
    for (case, n) in (target.seed as usize..).zip([0, 1, 2, 7, 33, 40]) {
        check_eigh::<T>(rt, MEMORIES[case / 2 % 3], &hermitian_kinds::<T>(n), triangles[case % 3]);
    }
}

fn repeated_and_clustered_eigenvalues_have_orthogonal_vectors<T: Scalar>(target: &Target) {
    let (n, rt) = (170, &target.runtime());
    let q = unitary::<T>(rt, n, 1);
    let mut all = hermitian_kinds::<T>(n);
    for gap in [0.0, 4.0 * T::EPSILON, T::EPSILON.sqrt()] {
        let a = q
            .times_diagonal(&Wide::new(1, n, |_, j| (j % 3) as f64 + gap * j as f64))
            .times(&q.op(Op::C));
        all.push(a.map(|i, j, value| (value + a.at(j, i).conj()) / 2.0).rounded::<T>());
    }
    // Wilkinson's matrices of order 17, glued together.
    all.push(
        Wide::new(n, n, |i, j| match i.abs_diff(j) {
            0 => (i % 17).abs_diff(8) as f64,
            1 if i.max(j) % 17 == 0 => 1e-7,
            distance => f64::from(distance == 1),
        })
        .rounded::<T>(),
    );
    check_eigh::<T>(rt, MEMORIES[0], &all, None);
    // A GPU reduces a single matrix in another way.
    for one in all.chunks(1).filter(|_| !target.devices.is_empty()) {
        check_eigh::<T>(rt, MEMORIES[2], one, None);
    }
}

fn check_svd<T: Scalar>(rt: &Runtime, memory: Memory, all: &[Wide], is_full: bool) {
    let (m, n) = (all[0].rows, all[0].cols);
    let side = m.min(n);
    let shapes = if is_full { [(m, m), (n, n)] } else { [(m, side), (side, n)] };
    let found = memory.run::<T>(rt, &[all], (&shapes, &[side, side]), &|a, to, s| {
        a[0].svd(&s[0], Some((&to[0], &to[1]))).and_then(|()| a[0].svd(&s[1], None))
    });
    for (index, (a, found)) in all.iter().zip(found.unwrap()).enumerate() {
        let (u, vt, s, case) = (&found[0], &found[1], &found[2], (m, n, index, is_full, memory));
        u.assert_orthonormal::<T>(case);
        vt.op(Op::C).assert_orthonormal::<T>(case);
        u.corner(m, side)
            .times_diagonal(s)
            .times(&vt.corner(side, n))
            .assert_reproduces::<T>(a, case);
        found[3].assert_reproduces::<T>(s, case);
        assert!(
            [0.0].into_iter().chain((0..side).rev().map(|j| s.at(0, j).re)).is_sorted(),
            "{case:?}"
        );
    }
}

fn small_matrices_of_every_shape_have_their_svd<T: Scalar>(target: &Target) {
    let shapes =
        [(0, 0), (3, 0), (0, 3), (1, 1), (5, 1), (1, 5), (9, 9), (32, 20), (20, 32), (45, 40)];
    let rt = &target.runtime();
    for (case, (m, n)) in (target.seed as usize..).zip(shapes) {
        check_svd::<T>(rt, MEMORIES[case % 3], &Wide::kinds::<T>(m, n), case % 2 == 1);
    }
}

fn large_matrices_of_every_kind_have_their_svd<T: Scalar>(target: &Target) {
    let shapes =
        [(150, 140, false), (50, 60, true), (130, 40, true), (5, 300, false), (20_000, 9, false)];
    let rt = &target.runtime();
    for (case, (m, n, is_full)) in shapes.into_iter().enumerate() {
        for a in Wide::kinds::<T>(m, n) {
            check_svd::<T>(rt, MEMORIES[case % 3], &[a], is_full);
        }
    }
}

fn repeated_singular_values_are_accurate_and_in_order<T: Scalar>(target: &Target) {
    let rt = &target.runtime();
    check_svd::<T>(rt, MEMORIES[0], &[Wide::new(260, 260, |i, j| ((i + j) % 2) as f64)], false);
    for seed in 0..3 {
        let values = Wide::new(1, 130, |_, j| (j % 3) as f64);
        let a =
            unitary::<T>(rt, 130, seed).times_diagonal(&values).times(&unitary::<T>(rt, 130, 9));
        check_svd::<T>(rt, MEMORIES[0], &[a.rounded::<T>()], false);
    }
}

fn a_tall_svd_passes_through_a_small_budget<T: Scalar>(target: &Target) {
    // A GPU's libraries want more for the last small matrix.
    let scale = if target.simulator().is_some() { 1 } else { 100 };
    let rt = &target.builder().device_memory(scale * 4000 * size_of::<T>()).build().unwrap();
    let a = Wide::random::<T>(scale * 2000, 5, 1);
    check_svd::<T>(
        rt,
        MEMORIES[0],
        &[if target.seed.is_multiple_of(2) { a } else { a.op(Op::T) }],
        false,
    );
}

/// cuSOLVER's fastest routine would give 1e-10 of the largest.
fn a_singular_matrix_has_values_at_the_level_of_rounding(target: &Target) {
    let a = Wide::kinds::<f64>(120, 120)[3].dense::<f64>(Layout::RowMajor);
    assert_eq!(rank(&svdvals(&target.runtime(), a.view()).unwrap(), (120, 120), None), 3);
}

fn only_what_has_no_right_answer_is_refused(target: &Target) {
    let rt = &target.runtime();
    let with =
        |value: c64| Wide::new(40, 40, |i, j| if (i, j) == (7, 30) { value } else { c64::ONE });
    let real = |value: f64| with(value.into()).dense::<f64>(Layout::RowMajor);
    let graded = Wide::new(4, 4, |i, j| {
        [1e-160, 1e-170, 1.0, 0.0][i.min(j)] * f64::from(i.abs_diff(j) == 1)
    });
    assert!(
        (eigh(rt, graded.dense::<f64>(Layout::RowMajor).view()).unwrap().values[3] - 1.0).abs()
            < 1e-15
    );
    assert!(eigh(rt, real(1.0 + 1e-7).view()).is_ok());
    assert!(matches!(
        eigh(rt, real(1.001).view()),
        Err(Error::NotSymmetric { row: 30, col: 7, .. })
    ));
    let symmetric =
        Wide::new(3, 3, |i, j| c64::new(1.0, f64::from(i != j))).dense::<c64>(Layout::RowMajor);
    assert!(matches!(eigh(rt, symmetric.view()), Err(Error::NotHermitian { .. })));
    for decompose in [eigvalsh::<f64>, svdvals::<f64>] {
        assert!(matches!(
            decompose(rt, real(f64::NAN).view()),
            Err(Error::NotFinite { row: 7, col: 30, .. })
        ));
        let huge = Wide::new(4, 4, |_, _| 1e308).dense(Layout::RowMajor);
        assert!(matches!(decompose(rt, huge.view()), Err(Error::Overflow)));
    }
}
