//! Systems that a solver without checks gets wrong, and one with too strict checks refuses.

use crate::folder::{Folder, number};
use crate::matrices::Rows;
use crate::numbers::hilbert;

test_on_each_device!(
    singular_matrices_that_rounding_hides_are_refused,
    the_inverse_of_a_kernel_matrix_is_solved_by_cholesky,
    a_posterior_covariance_is_solved_by_cholesky,
);

fn kernel(points: &[[f64; 3]], others: &[[f64; 3]]) -> Rows {
    Rows::new(points.len(), others.len(), |i, j| {
        (-(0..3).map(|k| (points[i][k] - others[j][k]).powi(2)).sum::<f64>() / 0.5).exp()
    })
}

fn points(count: usize, seed: u64) -> Vec<[f64; 3]> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..count).map(|_| [rng.f64(), rng.f64(), rng.f64()]))
}

fn laplacian(n: usize, seed: u64) -> Rows {
    let weights = kernel(&points(n, seed), &points(n, seed)).0;
    Rows::new(n, n, |i, j| f64::from(i == j) * weights[i].iter().sum::<f64>() - weights[i][j])
}

/// `XᵀX` of an intercept and a column for each group.
fn dummy_trap(groups: usize) -> Rows {
    let x = Rows::new(100, groups + 1, |i, j| f64::from(j == 0 || j == 1 + (i + i / 7) % groups));
    x.t().times(&x)
}

fn singular_matrices_that_rounding_hides_are_refused(device: &str) {
    let folder = Folder::new();
    let laplacians = (0..4).map(|seed| laplacian(10 + 7 * seed as usize, seed).npy());
    let two = include_bytes!("../cases/singular-two-by-two.mtx").into();
    let traps = (2..6).map(|groups| dummy_trap(groups).npy());
    for a in laplacians.chain(traps).chain([two, hilbert(13).npy()]) {
        folder.write("a", a);
        for assume in ["auto", "general"] {
            folder.fails(&format!("solve a --assume {assume} --device {device}"), &["singular"]);
        }
    }
    folder.write("a", hilbert(10).npy());
    for assume in ["auto", "general"] {
        folder.text(&format!("solve a -o x.npy --assume {assume} --device {device}"));
        Rows::read(&folder, "x.npy").assert_within(1e-2, &Rows::new(10, 1, |_, _| 1.0));
    }
}

fn the_inverse_of_a_kernel_matrix_is_solved_by_cholesky(device: &str) {
    let folder = Folder::new();
    folder.write("a.npy", include_bytes!("../cases/inverse-of-a-kernel-matrix.npy"));
    folder.write("b.txt", "1\n".repeat(6));
    let x = Rows::new(6, 1, |i, _| [4.01379203, 4.71039929, 5.1000244][i.min(5 - i)]);
    for flags in ["", "--assume pos", "--precision mixed"] {
        let result = folder.json(&format!("solve a.npy b.txt -o x.npy {flags} --device {device}"));
        assert_eq!(result["method"], "cholesky");
        Rows::read(&folder, "x.npy").assert_within(1e-8, &x);
    }
}

/// `K** - K* K⁻¹ K*ᵀ` with noise, whose triangles differ by rounding.
fn a_posterior_covariance_is_solved_by_cholesky(device: &str) {
    let (folder, seen, new) = (Folder::new(), points(30, 1), points(20, 2));
    let noisy =
        |a: Rows| Rows::new(a.0.len(), a.0.len(), |i, j| a.0[i][j] + 1e-4 * f64::from(i == j));
    folder.write("k.npy", noisy(kernel(&seen, &seen)).npy()).text("inv k.npy -o inverse.npy");
    let (cross, prior) = (kernel(&new, &seen), noisy(kernel(&new, &new)));
    let explained = cross.times(&Rows::read(&folder, "inverse.npy")).times(&cross.t());
    let a = Rows::new(20, 20, |i, j| prior.0[i][j] - explained.0[i][j]);
    assert_ne!(a, a.t());
    folder.write("a.npy", a.npy());
    let result = folder.json(&format!("solve a.npy -o x.npy --factor l.npy --device {device}"));
    assert!(result["method"] == "cholesky" && number(&result["residual"]) < 1e-14, "{result}");
    Rows::read(&folder, "x.npy").assert_within(1e-10, &Rows::new(20, 1, |_, _| 1.0));
}

#[test]
fn an_f32_kernel_matrix_is_solved_in_f64() {
    let (folder, n) = (Folder::new(), 400);
    let k = kernel(&points(n, 3), &points(n, 3));
    let a = Rows::new(n, n, |i, j| k.0[i][j] + 1e-4 * f64::from(i == j));
    folder.write("a.npy", a.npy_as("<f4", false, 1)).text("solve a.npy -o x.npy");
    Rows::read(&folder, "x.npy").assert_within(1e-7, &Rows::new(n, 1, |_, _| 1.0));
}

/// The values are 10, 0.9, 0 and 10.
#[test]
fn a_triangular_matrix_of_f16_is_not_taken_for_symmetric() {
    let (folder, bits) = (Folder::new(), [0x4900, 0x3b33, 0, 0x4900].map(f64::from));
    let mut file = Rows::new(2, 2, |i, j| bits[2 * i + j]).npy_as("<i2", false, 1);
    let kind = file.windows(3).position(|descr| descr == b"<i2").unwrap() + 1;
    file[kind] = b'f';
    folder.write("a.npy", file).write("b.txt", "10\n10\n");
    for command in ["solve a.npy b.txt", "solve a.npy b.txt --precision mixed"] {
        folder.text(&format!("{command} -o x.npy"));
        let x = Rows(vec![vec![1.0 - 0.089990234375], vec![1.0]]);
        Rows::read(&folder, "x.npy").assert_within(1e-14, &x);
    }
    folder.text("inv a.npy -o x.npy");
    let inverse = Rows(vec![vec![0.1, -0.0089990234375], vec![0.0, 0.1]]);
    Rows::read(&folder, "x.npy").assert_within(1e-16, &inverse);
}
