//! Solves, determinants, Cholesky factors and products of stacks.

use warpline::{Place, Runtime};
use warpline_linalg::{DenseMut, DenseRef, Error, Layout, Op, Scalar, Stack, c64, solve_small};

use super::stacked::{MEMORIES, Memory};
use super::wide::Wide;
use crate::target::Target;

test_scalars_on!([cpu, sim, cuda]: small_systems_are_solved_inverted_factored_and_multiplied, the_first_failure_has_its_index);
test_scalars_on!([cpu, cuda]: large_systems_are_too);
test_on!([cpu, sim, cuda]: matrices_that_a_batch_leaves_in_doubt_are_solved_alone, one_singular_matrix_in_100_000_is_found_within_the_budget, a_stack_may_have_no_matrices, a_column_that_scaling_would_lose_keeps_its_determinant);

fn solve<T: Scalar>(
    rt: &Runtime,
    memory: Memory,
    a: &[Wide],
    b: &[Wide],
) -> Result<Vec<Vec<Wide>>, Error> {
    let shapes = [(b[0].rows, b[0].cols)];
    memory.run::<T>(rt, &[a, b], (&shapes, &[]), &|from, x, _| {
        from[0].solve(Some(&from[1]), &x[0], false)
    })
}

fn check<T: Scalar>(rt: &Runtime, memory: Memory, (count, n, k): (u64, usize, usize)) {
    let general = Vec::from_iter((0..count).map(|seed| Wide::random::<T>(n, n, seed)));
    let definite = general.iter().map(|a| {
        a.times(&a.op(Op::C)).map(|i, j, it| it + f64::from(i == j) * n as f64).rounded::<T>()
    });
    let definite = Vec::from_iter(definite);
    let lower = Vec::from_iter(
        definite.iter().map(|a| a.map(|i, j, it| if i < j { f64::NAN.into() } else { it })),
    );
    let b = Vec::from_iter((0..count).map(|seed| Wide::random::<T>(n, k, 100 + seed)));
    let shapes = [(n, k), (n, n), (1, 1), (n, n), (n, k)];
    let found = memory.run::<T>(rt, &[&general, &b, &lower], (&shapes, &[1]), &|from, to, log| {
        from[0].solve(Some(&from[1]), &to[0], false)?;
        from[0].solve(None, &to[1], false)?;
        from[0].slogdet(&to[2], &log[0], false)?;
        from[2].cholesky(&to[3])?;
        from[0].matmul(&from[1], &to[4])
    });
    for (index, found) in found.unwrap().iter().enumerate() {
        let (a, b, case) = (&general[index], &b[index], (n, k, index, memory));
        a.assert_solves(&found[0].dense::<T>(Layout::RowMajor), b, case);
        a.assert_solves(&found[1].dense::<T>(Layout::RowMajor), &Wide::identity(n), case);
        let (sign, log) = a.determinant();
        let error = (found[2].at(0, 0) - sign).norm() + (found[5].at(0, 0).re - log).abs();
        assert!(error <= T::EPSILON.sqrt() * (1.0 + n as f64), "{error:e} {case:?}");
        found[3].times(&found[3].op(Op::C)).assert_reproduces::<T>(&definite[index], case);
        assert_eq!(found[3], found[3].map(|i, j, it| if i < j { c64::ZERO } else { it }));
        found[4].assert_reproduces::<T>(&a.times(b), case);
    }
}

fn small_systems_are_solved_inverted_factored_and_multiplied<T: Scalar>(target: &Target) {
    let (rt, cases) = (
        &target.runtime(),
        [(2, 0, 1), (3, 1, 1), (2, 3, 0), (40, 4, 1), (5, 32, 2), (3, 33, 9), (2, 80, 1)],
    );
    (target.seed as usize..)
        .zip(cases)
        .for_each(|(case, sizes)| check::<T>(rt, MEMORIES[case % 3], sizes));
}

fn large_systems_are_too<T: Scalar>(target: &Target) {
    for (memory, sizes) in MEMORIES.into_iter().zip([(2, 240, 1), (14, 130, 3), (1, 240, 200)]) {
        check::<T>(&target.runtime(), memory, sizes);
    }
}

fn the_first_failure_has_its_index<T: Scalar>(target: &Target) {
    let (rt, good) = (&target.runtime(), Wide::identity(6));
    let with = |bad: &Wide| {
        Vec::from_iter((0..9).map(|index| if index % 4 == 3 { bad } else { &good }.clone()))
    };
    let cause = |result: Result<_, Error>| match result {
        Err(Error::InStack { index: 3, cause }) => *cause,
        other => panic!("{other:?}"),
    };
    let (singular, memory) = (&Wide::kinds::<T>(6, 6)[3], MEMORIES[target.seed as usize % 3]);
    let not_finite = good.map(|i, j, it| if (i, j) == (4, 2) { f64::INFINITY.into() } else { it });
    assert!(matches!(
        cause(solve::<T>(rt, memory, &with(singular), &with(&good))),
        Error::Singular { .. }
    ));
    for (a, b) in [(&not_finite, &good), (&good, &not_finite)] {
        assert!(matches!(
            cause(solve::<T>(rt, memory, &with(a), &with(b))),
            Error::NotFinite { row: 4, col: 2, .. }
        ));
    }
    let factor = |bad| {
        memory.run::<T>(rt, &[&with(bad)], (&[(6, 6)], &[]), &|a, to, _| a[0].cholesky(&to[0]))
    };
    let indefinite = good.map(|i, _, it| if i == 2 { -it } else { it });
    assert!(matches!(cause(factor(&indefinite)), Error::NotPositiveDefinite { col: 2 }));
    assert!(matches!(cause(factor(&not_finite)), Error::NotFinite { row: 4, col: 2, .. }));

    let zero = with(&good.map(|i, _, it| if i == 2 { c64::ZERO } else { it }));
    let slogdet = |allows| {
        memory.run::<T>(rt, &[&zero], (&[(1, 1)], &[1]), &|a, sign, log| {
            a[0].slogdet(&sign[0], &log[0], allows)
        })
    };
    assert!(matches!(cause(slogdet(false)), Error::Singular { .. }));
    let found = &slogdet(true).unwrap()[3];
    assert_eq!((found[0].at(0, 0), found[1].at(0, 0).re), (c64::ZERO, f64::NEG_INFINITY));
}

fn matrices_that_a_batch_leaves_in_doubt_are_solved_alone(target: &Target) {
    let random = Wide::random::<f64>(60, 60, 1);
    let wilkinson =
        Wide::new(60, 60, |i, j| if i == j || j == 59 { 1.0 } else { -f64::from(i > j) });
    let units = random.map(|i, _, it| it * if i % 2 == 0 { 1e150 } else { 1e-150 });
    let (a, x) = ([random, wilkinson, units], Wide::random::<f64>(60, 1, 2));
    let b = a.each_ref().map(|a| a.times(&x));
    for (index, (a, b)) in a.iter().zip(&b).enumerate() {
        let [a, b] = [a, b].map(|each| each.dense::<f64>(Layout::ColumnMajor));
        assert_eq!(solve_small(a.view(), Some(b.view())).is_some(), index == 0);
    }
    for memory in MEMORIES {
        for found in solve::<f64>(&target.runtime(), memory, &a, &b).unwrap() {
            assert!(found[0].minus(&x).norm() < 1e-10, "{memory:?}");
        }
    }
}

fn one_singular_matrix_in_100_000_is_found_within_the_budget(target: &Target) {
    const COUNT: usize = 100_000;
    let (mut a, mut x) = ([2.0, 1.0, 0.0, 4.0].repeat(COUNT), vec![0.0; 4 * COUNT]);
    a[4 * 87_654..][..4].copy_from_slice(&[0.1, 0.3, 0.7, 2.1]);
    let rt = target.builder().device_memory(1 << 20).build().unwrap();
    let a = DenseRef::new(&a, 2 * COUNT, 2, Layout::RowMajor).unwrap();
    let to = DenseMut::new(&mut x, 2 * COUNT, 2, Layout::RowMajor).unwrap();
    let result = rt.scope(|scope| {
        Stack::borrow(scope, a, COUNT)?.solve(None, &Stack::borrow_mut(scope, to, COUNT)?, false)
    });
    assert!(matches!(result, Err(Error::InStack { index: 87_654, .. })), "{result:?}");
    assert_eq!(x[4 * COUNT - 4..], [0.5, -0.125, 0.0, 0.25]);
    assert!(target.devices.iter().all(|device| device.data_bytes() <= 1 << 20));
}

fn a_stack_may_have_no_matrices(target: &Target) {
    let rt = target.runtime();
    let none = || {
        Stack::<f64>::new(rt.zeros_region(5, 0).unwrap(), 0, Layout::RowMajor, Place::Cpu).unwrap()
    };
    none().solve(None, &none(), false).unwrap();
    none().slogdet(&none(), &none(), false).unwrap();
    none().cholesky(&none()).unwrap();
    none().qr(Some(&none()), &none()).unwrap();
    none().eigh(None, &none(), None).unwrap();
    none().svd(&none(), None).unwrap();
    assert!(none().lstsq(&none(), None, &none(), &none(), &none()).unwrap().is_empty());
}

fn a_column_that_scaling_would_lose_keeps_its_determinant(target: &Target) {
    let a = vec![Wide::new(2, 2, |i, j| [1e99, (1 + i) as f64 * 1e-300][j]); 2];
    let found =
        MEMORIES[0].run::<f64>(&target.runtime(), &[&a], (&[(1, 1)], &[1]), &|a, sign, log| {
            a[0].slogdet(&sign[0], &log[0], true)
        });
    assert!((found.unwrap()[1][1].at(0, 0).re - 1e-201f64.ln()).abs() < 1e-10);
}
