//! Files that are not in the page cache.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{Advice, fadvise};
use safetensors::{Dtype, SafeTensors};
use warpline::Packing;
use warpline_weights::{Model, Slice};

use crate::samples::*;
use crate::target::Target;

test_on!([cpu, sim, cuda]: a_cold_file_loads_like_a_cached_one);

/// Unlike the usual temporary folder, this one is rarely in memory.
fn on_disk(contents: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))
        .or_else(|_| tempfile::NamedTempFile::new())
        .unwrap();
    fs::write(&file, contents).unwrap();
    file.as_file().sync_all().unwrap();
    file
}

fn evict(path: &Path) {
    fadvise(File::open(path).unwrap(), 0, None, Advice::DontNeed).unwrap();
}

fn a_cold_file_loads_like_a_cached_one(target: &Target) {
    let contents = written(&[
        ("a", Dtype::U8, &[3001, 2999]),
        ("b", Dtype::U8, &[700_001]),
        ("c", Dtype::U8, &[5]),
        ("d", Dtype::U8, &[4_000_003]),
        ("x", Dtype::F16, &[2_500_001]),
    ]);
    let (rt, file) = (target.runtime(), on_disk(&contents));
    let opened = || {
        let model = Model::open(&file).unwrap();
        evict(file.path());
        model
    };
    let weights = opened().load(&rt, Packing::default()).unwrap();
    assert_holds(&rt, &weights, std::slice::from_ref(&contents));

    let cast = |model: Model| {
        let slices = [
            Slice::of("x").along(0, 9..).named("tail"),
            Slice::of("x").cast(warpline_weights::Dtype::F32),
            Slice::of("x").along(0, 5..900_000).named("head"),
        ];
        model
            .slices(slices)
            .unwrap()
            .load(&rt, Packing::default())
            .unwrap()
            .into_crc32(target.place())
            .unwrap()
    };
    assert_eq!(cast(opened()), cast(Model::from_bytes(contents.clone()).unwrap()));

    let columns = opened().slices([Slice::of("a").along(1, 7..100)]).unwrap();
    let found = columns.load(&rt, Packing::default()).unwrap().get("a").unwrap().typed::<u8>();
    let rows =
        SafeTensors::deserialize(&contents).unwrap().tensor("a").unwrap().data().chunks(2999);
    assert!(
        found.unwrap().to_vec().unwrap() == Vec::from_iter(rows.map(|row| &row[7..100])).concat()
    );
}

fn cached_pages(path: &Path) -> usize {
    let mapping =
        memmap2::MmapOptions::new().map_raw_read_only(&File::open(path).unwrap()).unwrap();
    let mut states = vec![0u8; mapping.len().div_ceil(4096)];
    // SAFETY: there is a state for each page.
    let code =
        unsafe { libc::mincore(mapping.as_mut_ptr().cast(), mapping.len(), states.as_mut_ptr()) };
    assert_eq!(code, 0);
    states.iter().filter(|state| *state & 1 == 1).count()
}

#[test]
fn the_first_load_passes_the_cache_by_and_the_second_fills_it() {
    let file = on_disk(&written(&[("x", Dtype::U8, &[(16 << 20) - 100_000])]));
    let (rt, model, all) =
        (Target::cpu().runtime(), Model::open(&file).unwrap(), cached_pages(file.path()));
    evict(file.path());
    // A file system that is in memory, or has its own cache, has nothing to pass by.
    let is_on_disk = all > 0 && cached_pages(file.path()) == 0;
    model.load(&rt, Packing::default()).unwrap();
    assert_eq!(cached_pages(file.path()) < all / 2, is_on_disk);
    Model::open(&file).unwrap().load(&rt, Packing::default()).unwrap();
    assert_eq!(cached_pages(file.path()), all);
}
