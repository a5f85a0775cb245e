//! `lstsq`, `eigh` and `svd`, which rank 0 runs alone.

use super::Ranks;
use crate::folder::{Folder, finish, result, succeeded};
use crate::matrices::Rows;

#[test]
fn one_rank_computes_writes_and_reports() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::indefinite(20).npy());
    for command in ["lstsq a.npy a.npy", "eigh a.npy", "svd a.npy"] {
        let line = format!("{command} --device cpu --json -o");
        let alone = result(&folder.text(&format!("{line} alone.npy")));
        let on_ranks = Ranks(&folder, 3).command(&format!("{line} x.npy"));
        assert_eq!(result(&succeeded(finish(on_ranks)))["stats"]["tasks"], alone["stats"]["tasks"]);
        Rows::read(&folder, "x.npy").assert_within(1e-9, &Rows::read(&folder, "alone.npy"));
    }
}

#[test]
fn its_failure_is_that_of_all() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::general(20).npy());
    Ranks(&folder, 3).fails("eigh a.npy -o w.npy", 1, &["a.npy: the matrix is not symmetric"]);
    Ranks(&folder, 3).fails("svd a.npy --u a.npy", 2, &["same file"]);
}
