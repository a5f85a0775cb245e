//! Where a runtime that was left to choose puts a job.

use warpline::{Place, Runtime};
use warpline_linalg::Layout::RowMajor;
use warpline_linalg::{Solver, Tiling, matmul, random_spd};

use crate::plain::Plain;
use crate::{child, stub};

fn driver_is_loaded() -> bool {
    std::fs::read_to_string("/proc/self/maps").unwrap().contains("libcuda.so")
}

/// Does small jobs, and then asks where a large one would go.
fn assert_only_large_jobs_look_for_a_gpu(place_of_large: Place) {
    let rt = Runtime::builder().threads(2).build().unwrap();
    let a = random_spd::<f64>(&rt, 300, 0).unwrap();
    let b = matmul(&rt, a.view(), Plain::random(300, 2, 0).dense(RowMajor).view(), None).unwrap();
    Solver::new().plan::<f64>(&rt, (300, 300), (300, 2)).unwrap();
    let solution = Solver::new().solve(&rt, a.view(), b.view()).unwrap();
    Solver::new().residual(&rt, a.view(), solution.x.view(), b.view()).unwrap();
    assert_eq!((solution.tiling.place, rt.stats().contexts_created), (Place::Cpu, 0));
    // Many operations, but too few for each byte.
    assert_eq!(Tiling::for_product::<f64>(&rt, 300_000, 1, 300_000).place, Place::Cpu);
    assert!(!driver_is_loaded());

    assert_eq!(Tiling::for_cholesky::<f64>(&rt, 16_384).place, place_of_large);
    assert_eq!(Tiling::for_product::<f32>(&rt, 8192, 8192, 8192).place, place_of_large);
    assert!(driver_is_loaded());

    let cramped = Runtime::builder().threads(2).device_memory(1 << 20).build().unwrap();
    assert_eq!(Tiling::for_cholesky::<f64>(&cramped, 16_384).place, Place::Cpu);
}

#[test]
fn a_small_job_looks_for_no_gpu_and_a_large_one_survives_an_unusable_driver() {
    if child::is_child() {
        return assert_only_large_jobs_look_for_a_gpu(Place::Cpu);
    }
    let folder = tempfile::tempdir().unwrap();
    stub::build(&folder.path().join("libcuda.so"), [], 0, "");
    child::passed(child::command().env("LD_LIBRARY_PATH", folder.path()).output().unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn a_small_job_looks_for_no_gpu_and_a_large_one_goes_to_cuda() {
    if child::is_child() {
        return assert_only_large_jobs_look_for_a_gpu(Place::Device(0));
    }
    child::passed(child::command().output().unwrap());
}
