//! A boundary-element solution of the Helmholtz equation outside a sphere, against the exact one.
//!
//! The field of a point source inside the sphere is prescribed on its surface. Outside, the solution is then
//! that field. It is sought as a combined layer potential, which is uniquely solvable at every wavenumber,
//! with one constant element for each patch of the surface. The matrix is dense, complex and not Hermitian.
//!
//! `cargo run --release --example boundary_elements -- [ELEMENTS] [DEVICE]`

use std::f64::consts::PI;
use std::time::Instant;

use warpline::Runtime;
use warpline_linalg::{Dense, Layout, Solver, c64};

type Point = [f64; 3];

const WAVENUMBER: f64 = 3.0;
/// The weight of the single layer beside the double one.
const COUPLING: c64 = c64::new(0.0, -WAVENUMBER);
const SOURCE: Point = [0.2, -0.1, 0.3];

/// The centres of `n` patches of equal area on the unit sphere. Each is also its patch's normal.
fn centres(n: usize) -> Vec<Point> {
    let centre = |i: usize| {
        let (z, angle) = (1.0 - (2 * i + 1) as f64 / n as f64, i as f64 * PI * (3.0 - 5f64.sqrt()));
        let radius = (1.0 - z * z).sqrt();
        [radius * angle.cos(), radius * angle.sin(), z]
    };
    (0..n).map(centre).collect()
}

fn distance(x: Point, y: Point) -> f64 {
    (0..3).map(|k| (x[k] - y[k]).powi(2)).sum::<f64>().sqrt()
}

/// The field at `x` of a point source at `y`.
fn green(x: Point, y: Point) -> c64 {
    c64::cis(WAVENUMBER * distance(x, y)) / (4.0 * PI * distance(x, y))
}

/// The field at `x` of both layers, for a unit of density and area at `y`.
fn layers(x: Point, y: Point) -> c64 {
    let (r, along_normal) = (distance(x, y), (0..3).map(|k| (y[k] - x[k]) * y[k]).sum::<f64>());
    green(x, y) * (c64::new(-1.0 / r, WAVENUMBER) * along_normal / r + COUPLING)
}

/// A patch's field at its own centre: the double layer's jump, and the layers' integrals over a disc of its area.
fn own_field(area: f64) -> c64 {
    let single =
        (c64::cis(WAVENUMBER * (area / PI).sqrt()) - 1.0) / c64::new(0.0, 2.0 * WAVENUMBER);
    0.5 + (COUPLING - 0.5) * single
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let n: usize = args.next().map_or(Ok(2000), |n| n.parse())?;
    let rt =
        Runtime::builder().devices(args.next().as_deref().unwrap_or("auto").parse()?).build()?;

    let (centres, area) = (&centres(n), 4.0 * PI / n as f64);
    let mut a = Dense::<c64>::zeros(n, n, Layout::RowMajor)?;
    rt.scope(|scope| {
        a.as_mut_slice().chunks_mut(n.max(1)).zip(centres).try_for_each(|(row, &x)| {
            let element =
                move |y: Point| if x == y { own_field(area) } else { area * layers(x, y) };
            let fill =
                move |()| row.iter_mut().zip(centres).for_each(|(value, &y)| *value = element(y));
            scope.task(()).name("assemble").cpu(fill).submit()
        })
    })?;
    let b =
        Dense::new(centres.iter().map(|&x| green(x, SOURCE)).collect(), n, 1, Layout::ColumnMajor)?;

    let began = Instant::now();
    let solution = Solver::new().solve(&rt, a.view(), b.view())?;
    let seconds = began.elapsed().as_secs_f64();

    println!("{:>16} {:>20} {:>20}", "point", "computed", "exact");
    let mut worst = 0f64;
    for x in [[2.0, 0.0, 0.0], [0.0, -1.5, 0.0], [1.0, 1.0, 3.0], [0.0, 0.0, -10.0]] {
        let terms = centres.iter().zip(solution.x.as_slice());
        let (field, exact) = (
            terms.map(|(&y, density)| area * layers(x, y) * density).sum::<c64>(),
            green(x, SOURCE),
        );
        worst = worst.max((field - exact).norm() / exact.norm());
        println!("{:>16} {field:>20.6} {exact:>20.6}", format!("{x:?}"));
    }
    let (method, place) = (solution.method, solution.tiling.place);
    println!(
        "{n} elements by {method} on {place} in {seconds:.2} s, with a relative error of {worst:.1e}"
    );
    // The elements' own error falls with their width.
    if worst < 1.0 / (n as f64).sqrt() {
        Ok(())
    } else {
        Err("the field is not the exact one".into())
    }
}
