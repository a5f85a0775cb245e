//! Tensors that are mapped.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use safetensors::{Dtype, SafeTensors};
use warpline_weights::{Cause, Mapped, Model, Slice};

use crate::samples::*;

const BYTES: usize = 400_000;

fn sample() -> (Vec<u8>, Vec<u8>) {
    let file = written(&[("x", Dtype::F32, &[100, 1000])]);
    let data = SafeTensors::deserialize(&file).unwrap().tensor("x").unwrap().data().to_vec();
    (file, data)
}

/// Where the system has no leases, this holds that nothing is mapped instead.
fn can_map() -> bool {
    let folder = Folder::new();
    let (path, probe) = (folder.write("a", sample().0), File::open(folder.write("b", "")).unwrap());
    // SAFETY: it takes a number, and nobody opens the file again.
    let has_leases =
        unsafe { libc::fcntl(probe.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } == 0;
    assert!(has_leases || Model::open(path).unwrap().map().unwrap()[0].is_none());
    has_leases
}

fn contents(mapped: &Mapped, bytes: usize) -> Vec<u8> {
    // SAFETY: the callers give the tensor's size, and nothing writes to it meanwhile.
    unsafe { std::slice::from_raw_parts(mapped.address() as *const u8, bytes) }.to_vec()
}

#[test]
fn a_mapped_tensor_keeps_its_values_when_the_file_is_overwritten() {
    if !can_map() {
        return;
    }
    let (folder, (file, mut data)) = (Folder::new(), sample());
    let path = folder.write("a", file);
    let model = Model::open(&path).unwrap();
    let [changed, unchanged] = [(); 2].map(|()| model.map().unwrap().remove(0).unwrap());
    // SAFETY: a mapped tensor may be written.
    unsafe { *(changed.address() as *mut u8) = !data[0] };
    fs::write(&path, "something else").unwrap();
    assert!(contents(&unchanged, BYTES) == data);
    data[0] = !data[0];
    assert!(contents(&changed, BYTES) == data);
    assert!(matches!(model.map().unwrap_err().cause(), Cause::Changed));
}

#[test]
fn a_file_is_mapped_only_while_nobody_has_it_open_for_writing() {
    if !can_map() {
        return;
    }
    let (folder, (file, data)) = (Folder::new(), sample());
    let path = folder.write("a", file);
    let model = Model::open(&path).unwrap();
    for _ in 0..2 {
        let writer = File::options().write(true).open(&path).unwrap();
        assert!(model.map().unwrap()[0].is_none());
        drop(writer);
        assert!(contents(&model.map().unwrap().remove(0).unwrap(), BYTES) == data);
    }
}

#[test]
fn only_what_is_stored_as_it_is_wanted_is_mapped() {
    if !can_map() {
        return;
    }
    let (folder, (file, data)) = (Folder::new(), sample());
    let model = Model::open(folder.write("a", file)).unwrap();
    let slices = [
        Slice::of("x").along(0, 50..),
        Slice::of("x").along(1, 50..).named("columns"),
        Slice::of("x").cast(warpline_weights::Dtype::F16).named("cast"),
    ];
    let mapped = model.slices(slices).unwrap().map().unwrap();
    assert!(contents(mapped[0].as_ref().unwrap(), BYTES / 2) == data[BYTES / 2..]);
    assert!(mapped[1].is_none() && mapped[2].is_none());

    let header = r#"{"x":{"dtype":"F32","shape":[100000],"data_offsets":[0,400000]}} "#;
    assert_ne!(header.len() % 4, 0);
    let unaligned = Model::open(folder.write("b", raw(header, BYTES))).unwrap();
    assert!(contents(&unaligned.map().unwrap().remove(0).unwrap(), BYTES) == noise(BYTES, 1));
}
