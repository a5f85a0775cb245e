//! Compiling kernels, which needs NVRTC but no GPU.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use warpline_device::{CudaKernel, DeviceError};

use crate::{child, sources};

static EMPTY: CudaKernel =
    CudaKernel::from_source("empty", r#"extern "C" __global__ void empty() {}"#);

/// Runs `test` in a process whose cache is the folder that it is given, which does not exist yet.
fn with_own_cache(test: impl FnOnce(&Path)) {
    if child::is_child() {
        return test(std::env::var("WARPLINE_CACHE").unwrap().as_ref());
    }
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    child::passed(child::command().env("WARPLINE_CACHE", cache).output().unwrap());
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    cache.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Without a GPU, a doc test never compiles the raw string that holds its kernel.
fn kernels_in_doc_comments() -> Vec<(PathBuf, String)> {
    let mut kernels = Vec::new();
    for (path, text) in sources::under("..", "rs") {
        let lines = text.lines().map(str::trim_start);
        let docs: Vec<_> = lines
            .filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")))
            .collect();
        let docs = docs.join("\n");
        let strings = docs.split("r#\"").skip(1).filter_map(|rest| Some(rest.split_once("\"#")?.0));
        let found = strings.filter(|string| string.contains("__global__"));
        kernels.extend(found.map(|source| (path.clone(), source.to_owned())));
    }
    kernels
}

#[test]
#[ignore = "needs NVRTC"]
fn every_kernel_in_the_workspace_compiles() {
    with_own_cache(|_| {
        let (mut files, examples) = (sources::under("..", "cu"), kernels_in_doc_comments());
        // A peer's benchmark is a whole program, for nvcc.
        files.retain(|(path, _)| !path.parent().unwrap().ends_with("peers"));
        assert!(!files.is_empty() && !examples.is_empty());
        for (path, source) in files.into_iter().chain(examples) {
            let kernel = CudaKernel::from_owned_source(path.display().to_string(), source);
            for capability in [(8, 0), (9, 0)] {
                let cubin = kernel.compile(capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(cubin.starts_with(b"\x7fELF"), "{}", path.display());
            }
        }
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn a_compile_error_shows_the_compilers_message() {
    let kernel = CudaKernel::from_source("typo", "\n__global__ void typo(int* x) { *x = nope; }");
    let error = kernel.compile((9, 0)).unwrap_err();
    assert!(matches!(error, DeviceError::Compile { .. }), "{error}");
    let message = error.to_string();
    assert!(message.contains("typo.cu(2)") && message.contains("\"nope\" is undefined"), "{error}");
}

#[test]
#[ignore = "needs NVRTC"]
fn an_unknown_architecture_is_an_error() {
    let error = EMPTY.compile((1, 0)).unwrap_err().to_string();
    assert!(error.contains("does not support compute capability 1.0"), "{error}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cached_kernel_is_not_compiled_again() {
    with_own_cache(|cache| {
        EMPTY.compile((9, 0)).unwrap();
        let [entry] = &entries(cache)[..] else { panic!("one kernel makes one entry") };
        let planted = b"not what the compiler makes";
        std::fs::write(entry, [&Sha256::digest(planted)[..], planted].concat()).unwrap();
        assert_eq!(*EMPTY.compile((9, 0)).unwrap(), *planted);
        assert_ne!(*EMPTY.compile((8, 0)).unwrap(), *planted);
        assert_eq!(entries(cache).len(), 2);
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn a_damaged_cache_entry_is_replaced() {
    with_own_cache(|cache| {
        let cubin = EMPTY.compile((9, 0)).unwrap();
        let entry = entries(cache).remove(0);
        let sound = std::fs::read(&entry).unwrap();
        let mut flipped = sound.clone();
        flipped[100] ^= 1;
        for damaged in [&[], &sound[..20], &sound[..sound.len() - 1], &flipped] {
            std::fs::write(&entry, damaged).unwrap();
            assert_eq!(EMPTY.compile((9, 0)).unwrap(), cubin);
            assert_eq!(std::fs::read(&entry).unwrap(), sound);
        }
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn a_cache_that_cannot_be_written_is_done_without() {
    with_own_cache(|cache| {
        std::fs::write(cache, "a file, where a folder should be").unwrap();
        assert!(EMPTY.compile((9, 0)).unwrap().starts_with(b"\x7fELF"));
    });
}
