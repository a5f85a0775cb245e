//! General systems on ranks, each of which is a thread here.

use warpline::{Devices, Place, Runtime};
use warpline_linalg::dealt::{self, Deal};
use warpline_linalg::{Assume, Error, Layout, Lu, Matrix, Method, Scalar, Tiling, c32, c64};

use super::wide::Wide;
use super::{LAYOUTS, solver};
use crate::launch::on_ranks;
use crate::site::TILE;

const N: usize = 4 * TILE + 3;

fn distribute<T: Scalar>(
    rt: &Runtime,
    tiling: Tiling,
    wide: &Wide,
    layout: Layout,
    deal: Deal,
) -> Matrix<'static, T> {
    let matrix = dealt::zeros(rt, (wide.rows, wide.cols), layout, tiling, deal).unwrap();
    for tile in matrix.tiles() {
        let (wide, top, left, layout) = (wide.clone(), tile.row, tile.col, matrix.layout());
        let task = rt.task(tile.region.write()).place(Place::Cpu).cpu(move |mut tile| {
            for (line, values) in tile.columns_mut().enumerate() {
                for (within, value) in values.iter_mut().enumerate() {
                    let (i, j) =
                        if layout == Layout::RowMajor { (line, within) } else { (within, line) };
                    *value = T::from_c64(wide.at(top + i, left + j));
                }
            }
        });
        task.submit().unwrap();
    }
    matrix
}

fn solves<T: Scalar>(rt: &Runtime) {
    let tiling = dealt::plan_solve::<T>(rt, (N, N), (N, 1), Some(TILE)).unwrap();
    let (general, definite) = (Wide::random::<T>(N, N, 1), Wide::conditioned::<T>(N, 10.0, [1; 2]));
    let indefinite = definite.map(|i, j, value| value - 0.107 * f64::from(i == j)).rounded::<T>();
    let uneven = general.map(|i, j, value| value * 2f64.powi(12 * (i % 2 + j % 2) as i32));
    for (a, method, loads) in [
        (&general, Method::Lu, 1),
        (&definite, Method::Cholesky, 1),
        (&indefinite, Method::Lu, 2),
        (&uneven, Method::Lu, 1),
    ] {
        for (layout, width) in LAYOUTS.into_iter().zip([1, 2 * TILE + 1]) {
            let (b, mut count) = (Wide::random::<T>(N, width, 2), 0);
            let mut load = || {
                count += 1;
                Ok::<_, Error>(distribute::<T>(rt, tiling, a, layout, Deal::Symmetric))
            };
            let solution = dealt::solve(
                solver(),
                &mut load,
                &distribute(rt, tiling, &b, layout, Deal::Cyclic),
            )
            .unwrap();
            a.assert_solves(&solution.x.to_dense().unwrap(), &b, (method, layout));
            let inverse = dealt::inverse(solver(), &mut load).unwrap();
            a.assert_solves(&inverse.x.to_dense().unwrap(), &Wide::identity(N), (method, layout));
            assert_eq!((solution.method, count), (method, 2 * loads));
            let (sign, logdet) = a.determinant();
            assert!(
                (solution.sign.to_c64() - sign).norm().max((solution.logdet - logdet).abs())
                    < 1e5 * T::EPSILON
            );
        }
    }

    let refusal = |solver, a: &Wide| {
        dealt::inverse::<T, Error>(solver, &mut || {
            Ok(distribute(rt, tiling, a, LAYOUTS[0], Deal::Symmetric))
        })
        .unwrap_err()
    };
    assert!(matches!(
        refusal(solver().assume(Assume::PositiveDefinite), &indefinite),
        Error::NotPositiveDefinite { .. }
    ));
    assert!(matches!(
        refusal(solver(), &general.map(|i, j, _| general.at(i % (N - 1), j))),
        Error::Singular { .. }
    ));
    let damaged =
        general.map(|i, j, value| if (i, j) == (30, 2) { f64::NAN.into() } else { value });
    assert!(matches!(
        refusal(solver().assume(Assume::General), &damaged),
        Error::NotFinite { row: 30, col: 2, .. }
    ));
}

/// The ranks have no device, one and two in turn, so that their tasks' places differ.
#[test]
fn one_to_four_ranks_choose_their_method_and_solve_in_all_types() {
    for ranks in 1..=4 {
        on_ranks(ranks, |rank| {
            let count = (rank.number + rank.count) % 3;
            let devices = if count == 0 { Devices::Cpu } else { Devices::Sim(count) };
            let rt = &rank.build(Runtime::builder().devices(devices), false).unwrap();
            solves::<f64>(rt);
            if rank.count == 3 {
                [solves::<f32>, solves::<c32>, solves::<c64>].iter().for_each(|solves| solves(rt));
            }
            rt.barrier().unwrap();
        });
    }
}

#[test]
fn factors_and_right_hand_sides_may_each_be_distributed_or_a_ranks_own() {
    on_ranks(3, |rank| {
        let devices = if rank.number == 1 { Devices::Sim(1) } else { Devices::Cpu };
        let rt = &rank.build(Runtime::builder().devices(devices), false).unwrap();
        let (tiling, a) = (
            dealt::plan_solve::<f64>(rt, (N, N), (N, 1), Some(TILE)).unwrap(),
            Wide::random::<f64>(N, N, 1),
        );
        let shared = Lu::new(&distribute::<f64>(rt, tiling, &a, LAYOUTS[0], Deal::Cyclic)).unwrap();
        let own =
            solver().tile(Some(4 + rank.number)).lu(rt, a.dense::<f64>(LAYOUTS[0]).view()).unwrap();
        for b in [1, 5, 3 * TILE].map(|width| Wide::random::<f64>(N, width, 2)) {
            a.assert_solves(&shared.solve(b.dense(LAYOUTS[0]).view()).unwrap(), &b, rank.number);
            let x = distribute(rt, tiling, &b, LAYOUTS[0], Deal::Cyclic);
            own.solve_in_place(&x).unwrap();
            a.assert_solves(&x.to_dense().unwrap(), &b, rank.number);
        }
        let damaged =
            a.map(|i, j, value| if rank.number == 1 && i == j { f64::NAN.into() } else { value });
        let outcome = solver().lu(rt, damaged.dense::<f64>(LAYOUTS[0]).view());
        assert_eq!(
            matches!(outcome, Err(Error::NotFinite { row: 0, col: 0, .. })),
            rank.number == 1
        );
        rt.barrier().unwrap();
    });
}
