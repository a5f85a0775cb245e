//! Saving files and shards.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use safetensors::Dtype as Stored;
use warpline::{Packing, Runtime};
use warpline_weights::{Checkpoint, Dtype, Model};

use crate::samples::*;
use crate::target::Target;

test_on!([cpu, sim, cuda]: every_type_is_saved_byte_for_byte_as_by_the_reference);

fn every_type_is_saved_byte_for_byte_as_by_the_reference(target: &Target) {
    use Stored::*;
    let types = [BOOL, F4, F6_E2M3, F6_E3M2, U8, I8, F8_E5M2, F8_E4M3, F8_E8M0, F8_E4M3FNUZ];
    let types =
        [&types[..], &[F8_E5M2FNUZ, I16, U16, F16, BF16, I32, U32, F32, C64, F64, I64, U64]];
    let names =
        Vec::from_iter(types.concat().into_iter().map(|dtype| (format!("{dtype}\n"), dtype)));
    let mut tensors =
        Vec::from_iter(names.iter().map(|(name, dtype)| (&**name, *dtype, &[3, 4][..])));
    tensors.extend([("large", F16, &[1500, 1001][..]), ("empty", F32, &[0]), ("scalar", U8, &[])]);
    let (rt, file) = (target.runtime(), written(&tensors));
    let weights = Model::from_bytes(file.clone()).unwrap().load(&rt, Packing::default()).unwrap();

    // A file in tmpfs is written in another way.
    let in_memory = tempfile::tempdir_in("/dev/shm").ok();
    for folder in in_memory.into_iter().chain([tempfile::tempdir().unwrap()]) {
        let (path, before) = (folder.path().join("x"), rt.stats());
        Checkpoint::from(&weights).save(&rt, &path).unwrap();
        assert!(fs::read(&path).unwrap() == file);
        assert_eq!(rt.stats().since(&before).bytes_to_device, 0);
    }
}

/// Tensors of 100 bytes, which all hold `value`.
fn filled(rt: &Runtime, count: usize, value: u8) -> Checkpoint<'static> {
    let mut checkpoint = Checkpoint::new();
    for number in 0..count {
        checkpoint.add(number.to_string(), Dtype::U8, &[100], &rt.data(vec![value; 100]));
    }
    checkpoint
}

/// The first byte of each tensor.
fn values(rt: &Runtime, path: &Path) -> Result<Vec<u8>, warpline_weights::Error> {
    let weights = Model::open(path)?.load(rt, Packing::default())?;
    Ok(weights.tensors().map(|each| rt.host(each.data().read(), |it| it[0]).unwrap()).collect())
}

fn files_in(folder: &Path) -> Vec<String> {
    let name =
        |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names = Vec::from_iter(folder.read_dir().unwrap().map(name));
    names.sort();
    names
}

#[test]
fn what_the_loader_would_refuse_is_not_saved() {
    let (rt, folder) = (Target::cpu().runtime(), Folder::new());
    let path = folder.write("old", "kept");
    for (name, dtype, shape, words) in [
        ("0", Dtype::U8, &[1][..], "occurs twice"),
        ("__metadata__", Dtype::U8, &[1], "keeps this name"),
        ("x", Dtype::U8, &[1; 65], "65 axes"),
        ("x", Dtype::F32, &[1], "takes 4 bytes"),
        ("x", Dtype::F4, &[1], "whole number of bytes"),
    ] {
        let error = filled(&rt, 1, 0).add(name, dtype, shape, &rt.data(vec![0u8])).save(&rt, &path);
        assert_blames(&error.unwrap_err(), "old", Some(name), words);
    }
    let error = Checkpoint::new().save_shards(&rt, folder.path("new"), 1).unwrap_err();
    assert_blames(&error, "new", None, "at least one tensor");
    assert_eq!(
        (files_in(&folder.path("")), fs::read(path).unwrap()),
        (vec!["old".into()], "kept".into())
    );
}

#[test]
fn a_tensor_whose_task_failed_leaves_the_old_shards() {
    let (rt, folder) = (Target::cpu().runtime(), Folder::new());
    filled(&rt, 4, 1).save_shards(&rt, folder.path(""), 200).unwrap();
    let (before, lost) = (files_in(&folder.path("")), rt.data(vec![0u8; 100]));
    rt.task(lost.write()).cpu(|_| Err::<(), _>("diverged")).submit().unwrap();
    let error =
        filled(&rt, 3, 2).add("3", Dtype::U8, &[100], &lost).save_shards(&rt, folder.path(""), 200);
    assert_blames(&error.unwrap_err(), "model-00002-of-00002.safetensors", None, "diverged");
    assert_eq!(
        (files_in(&folder.path("")), values(&rt, &folder.path("")).unwrap()),
        (before, vec![1; 4])
    );
}

#[test]
fn a_reader_finds_one_whole_model_or_an_error_while_shards_are_replaced() {
    let (rt, folder, is_over) = (Target::cpu().runtime(), Folder::new(), AtomicBool::new(false));
    let path = &folder.path("");
    filled(&rt, 8, 0).save_shards(&rt, path, 100).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                let found = values(&rt, path).unwrap_or_default();
                assert!(found.iter().all(|value| *value == found[0]), "{found:?}");
            }
        });
        let saved =
            (1..=20).try_for_each(|value| filled(&rt, 8, value).save_shards(&rt, path, 100));
        is_over.store(true, Relaxed);
        saved.unwrap();
    });
    assert_eq!((values(&rt, path).unwrap(), files_in(path).len()), (vec![20; 8], 9));
}

#[test]
fn a_save_clears_up_after_one_that_was_cut_off_and_spares_other_files() {
    let (rt, folder) = (Target::cpu().runtime(), Folder::new());
    let aside = "model-00001-of-00001.safetensors.warpline-old";
    folder.write(aside, vectors(&["a"]));
    folder.write("shared.safetensors", vectors(&["b"]));
    folder.write("model-00001-of-00001.safetensors", "of the save that was cut off");
    folder.write(INDEX, index(&[("a", aside), ("b", "shared.safetensors")]));
    filled(&rt, 2, 5).save_shards(&rt, folder.path(""), 1000).unwrap();
    assert_eq!(
        files_in(&folder.path("")),
        ["model-00001-of-00001.safetensors", INDEX, "shared.safetensors"]
    );
    assert_eq!(values(&rt, &folder.path("")).unwrap(), [5, 5]);
}

#[cfg(unix)]
#[test]
fn a_private_shard_stays_private() {
    use std::os::unix::fs::PermissionsExt;

    let (rt, folder) = (Target::cpu().runtime(), Folder::new());
    let shard = folder.path("model-00001-of-00001.safetensors");
    filled(&rt, 1, 1).save_shards(&rt, folder.path(""), 100).unwrap();
    fs::set_permissions(&shard, fs::Permissions::from_mode(0o600)).unwrap();
    filled(&rt, 1, 2).save_shards(&rt, folder.path(""), 100).unwrap();
    assert_eq!(shard.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
