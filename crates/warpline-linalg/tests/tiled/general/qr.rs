//! QR of single matrices, of stacks, and by a tree.

use warpline::Runtime;
use warpline_linalg::{Error, Layout, Scalar, c64, qr};

use super::stacked::{MEMORIES, Memory};
use super::wide::Wide;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]: small_matrices_of_every_shape_and_kind_are_factored);
test_scalars_on!([cpu, cuda]: large_matrices_are_factored_by_block_columns_and_by_a_tree);
test_scalars_on!([sim, cuda]: a_tall_matrix_passes_through_a_budget_of_a_few_leaves);
test_on!([cpu, sim, cuda]: a_value_that_is_not_finite_is_named);

fn check<T: Scalar>(rt: &Runtime, memory: Memory, all: &[Wide], is_complete: bool) {
    let (m, n) = (all[0].rows, all[0].cols);
    let inner = if is_complete { m } else { m.min(n) };
    let shapes = [(m, inner), (inner, n)];
    let factors =
        memory.run::<T>(rt, &[all], (&shapes, &[]), &|a, to, _| a[0].qr(Some(&to[0]), &to[1]));
    for (index, (a, factors)) in all.iter().zip(factors.unwrap()).enumerate() {
        let (q, r, case) = (&factors[0], &factors[1], (m, n, index, is_complete, memory));
        q.assert_orthonormal::<T>(case);
        q.times(r).assert_reproduces::<T>(a, case);
        let upper = r.map(|i, j, value| {
            if i > j {
                c64::ZERO
            } else if i == j {
                value.re.into()
            } else {
                value
            }
        });
        assert_eq!(*r, upper, "{case:?}");
    }
}

fn small_matrices_of_every_shape_and_kind_are_factored<T: Scalar>(target: &Target) {
    let shapes =
        [(0, 0), (3, 0), (0, 3), (1, 1), (5, 1), (1, 5), (9, 9), (33, 20), (20, 33), (90, 70)];
    let rt = &target.runtime();
    for (case, (m, n)) in (target.seed as usize..).zip(shapes) {
        check::<T>(rt, MEMORIES[case % 3], &Wide::kinds::<T>(m, n), case % 2 == 1);
    }
}

fn large_matrices_are_factored_by_block_columns_and_by_a_tree<T: Scalar>(target: &Target) {
    let shapes = [(210, 200, false), (150, 260, false), (230, 100, true), (40_000, 9, false)];
    for (case, (m, n, is_complete)) in shapes.into_iter().enumerate() {
        let kinds = Wide::kinds::<T>(m, n);
        check::<T>(
            &target.runtime(),
            MEMORIES[case % 3],
            &[kinds[0].clone(), kinds[2 + case].clone()],
            is_complete,
        );
    }
}

fn a_tall_matrix_passes_through_a_budget_of_a_few_leaves<T: Scalar>(target: &Target) {
    for (devices, (m, n), budget) in [(1, (3000, 6), 3000), (2, (700, 30), 6000)] {
        let target = target.times(devices);
        let rt = &target.builder().device_memory(budget * size_of::<T>()).build().unwrap();
        check::<T>(rt, MEMORIES[target.seed as usize % 2], &[Wide::random::<T>(m, n, 1)], false);
        assert!(target.devices.iter().all(|device| device.stats().bytes_to_device > 0));
    }
}

fn a_value_that_is_not_finite_is_named(target: &Target) {
    for (m, n) in [(6, 3), (50_000, 4)] {
        let a = Wide::new(m, n, |i, j| if (i, j) == (m - 1, 2) { f64::NAN } else { 0.0 });
        let error = qr(&target.runtime(), a.dense::<f64>(Layout::RowMajor).view()).unwrap_err();
        assert!(matches!(error, Error::NotFinite { row, col: 2, .. } if row == m - 1), "{error}");
    }
}
