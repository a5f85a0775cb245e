//! Files and distributed matrices.

use warpline::{Devices, Place, Runtime};
use warpline_linalg::dealt::Deal;
use warpline_linalg::file::{self, Reader, Writer, stage_dealt};
use warpline_linalg::{Tiling, c64};

use crate::samples::*;

#[test]
fn an_adjoint_is_written_conjugated_in_every_format() {
    let rt = Runtime::builder().devices(Devices::Cpu).build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let value = |i: usize, j: usize| c64::new(i as f64, j as f64 + 0.5);
    let line = |i| (0..5).map(|j| value(i, j).to_string() + ",").collect::<String>() + "\n";
    let text = saved((0..3).map(line).collect::<String>().as_bytes());
    let tiling = Tiling::new(2, Place::Cpu);
    let a = Reader::open(&text).unwrap().read_dealt::<c64>(&rt, tiling, Deal::Cyclic).unwrap();
    let expected =
        Vec::from_iter((0..5).map(|j| Vec::from_iter((0..3).map(|i| value(i, j).conj()))));
    for name in ["a.npy", "a.mtx", "a.csv"] {
        let path = folder.path().join(name);
        let staged = stage_dealt(Some(Writer::create(&path).unwrap()), &a.adjoint(), None);
        staged.unwrap().unwrap().commit().unwrap();
        assert_eq!(rows_of(&file::read::<c64>(&path).unwrap()), expected, "{name}");
    }
}
