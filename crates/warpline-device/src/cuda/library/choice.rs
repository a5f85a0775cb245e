//! Choosing, among the installed copies of a library, one that this machine can run.

use std::path::PathBuf;

use super::file::{self, LibraryFile};
use super::release::{Capability, Release};
use super::{driver_version, folders};
use crate::{Device, DeviceError, Library, Result};

/// The driver and the GPUs that a library must support. Without a driver any copy will do, since
/// NVRTC compiles without one.
pub(super) struct System {
    driver: Option<(u32, u32)>,
    pub gpus: Vec<Capability>,
}

/// A file, or a name for the loader's path.
type Candidate = (PathBuf, Release);

impl System {
    /// Starts the driver, which alone knows the GPUs. Opens no context.
    pub fn detect() -> Self {
        let gpus = Device::all_cuda().unwrap_or_default();
        let gpus = gpus.iter().filter_map(Device::cuda_info).map(|info| info.capability).collect();
        Self { driver: driver_version().ok(), gpus }
    }

    /// The first copy that has no drawback, or else the first of those with the fewest. If none is
    /// of any use, the error is about the first.
    pub fn choose(&self, library: Library) -> Result<LibraryFile> {
        let (mut best, mut failure) = (None, None);
        for (path, release) in self.candidates(library) {
            let opened = match self.incompatibility(library, release) {
                // An incompatible copy matters only for the error, and only if it is the first.
                Some(_) if best.is_some() || failure.is_some() => None,
                Some(reason) => file::exists(&path).then(|| {
                    let (path, reason) =
                        (path.display().to_string(), self.with_remedy(library, reason));
                    Err(DeviceError::LibraryUnusable { library, path, reason })
                }),
                None => LibraryFile::new(library, &path, Some(release)),
            };
            match opened.map(|opened| self.rate(library, release, opened?)) {
                Some(Ok(((0, false), opened))) => return Ok(opened),
                Some(Ok(this)) if best.as_ref().is_none_or(|(least, _)| this.0 < *least) => {
                    best = Some(this);
                }
                Some(Err(error)) => _ = failure.get_or_insert(error),
                _ => {}
            }
        }
        best.map(|(_, opened)| opened)
            .ok_or_else(|| failure.unwrap_or(DeviceError::LibraryMissing { library }))
    }

    /// How to get a copy that suits.
    pub fn remedy(&self, library: Library) -> String {
        let suits = |release: &Release| {
            self.driver.is_some_and(|driver| release.runs_on(driver))
                && self.gpus.iter().all(|&gpu| release.supports(gpu))
        };
        // Every driver that Warpline takes runs CUDA 12.
        let newest = Some(Release::Cuda13).filter(suits).unwrap_or(Release::Cuda12);
        let release = required_release(library).unwrap_or(newest);
        let wheel = release.wheel(library);
        format!("set CUDA_HOME to a toolkit of {release}, or run `pip install --upgrade {wheel}`")
    }

    fn with_remedy(&self, library: Library, reason: String) -> String {
        format!("{reason}; {}", self.remedy(library))
    }

    /// Says that a copy has no code for `gpu`.
    pub fn unsupported_gpu(
        &self,
        library: Library,
        opened: &LibraryFile,
        gpu: Capability,
    ) -> DeviceError {
        let reason = format!("it does not support compute capability {}.{}", gpu.0, gpu.1);
        opened.unusable(self.with_remedy(library, reason))
    }

    /// Best first. A release that is loaded already, such as PyTorch's, saves loading a second.
    fn candidates(&self, library: Library) -> Vec<Candidate> {
        let mut candidates = installed(library);
        if let Some(required) = required_release(library) {
            candidates.retain(|&(_, release)| release == required);
        }
        candidates.sort_by_cached_key(|&(_, release)| {
            let is_not_loaded = !file::is_in_process(&release.file_name(Library::Cublas));
            (
                self.incompatibility(library, release).is_some(),
                release == Release::Cuda11,
                is_not_loaded,
            )
        });
        candidates
    }

    /// What rules a copy out before it is opened.
    fn incompatibility(&self, library: Library, release: Release) -> Option<String> {
        match self.driver {
            Some(driver @ (major, minor)) if !release.runs_on(driver) => {
                Some(format!("it is of {release}, and the driver runs only CUDA {major}.{minor}"))
            }
            _ if library == Library::Nvrtc && release == Release::Cuda11 => {
                Some(format!("it is of {release}, which is too old"))
            }
            _ => None,
        }
    }

    /// A copy's drawbacks: how many GPUs it leaves out, and whether it is a cuBLAS without its cuSOLVER.
    fn rate(
        &self,
        library: Library,
        release: Release,
        opened: LibraryFile,
    ) -> Result<((usize, bool), LibraryFile)> {
        let left_out = self.gpus.iter().filter(|&&gpu| !opened.supports(gpu)).count();
        if let Some(&gpu) = self.gpus.first().filter(|_| left_out == self.gpus.len()) {
            return Err(self.unsupported_gpu(library, &opened, gpu));
        }
        let lacks_cusolver = library == Library::Cublas && !has_cusolver(release);
        Ok(((left_out, lacks_cusolver), opened))
    }
}

/// cuSOLVER calls the cuBLAS of its own release, so any other would load a second one.
fn required_release(library: Library) -> Option<Release> {
    (library == Library::Cusolver).then(|| Library::Cublas.loaded().ok()?.release).flatten()
}

fn has_cusolver(release: Release) -> bool {
    let mut copies = installed(Library::Cusolver);
    // A file is cheaper to look for than a name, which has to be opened.
    copies.sort_by_key(|(path, _)| path.is_relative());
    copies.iter().any(|(path, of)| *of == release && file::exists(path))
}

/// In the order of the places, and in each the newest first.
fn installed(library: Library) -> Vec<Candidate> {
    let names = Release::NEWEST_FIRST.map(|release| (release.file_name(library).into(), release));
    let files_in = |folders: Vec<PathBuf>| {
        let each =
            |folder: PathBuf| names.clone().map(|(name, of)| (folder.join::<PathBuf>(name), of));
        folders.into_iter().flat_map(each).filter(|(file, _)| file.is_file())
    };
    let (before, after) = (folders::preferred(library.stem()), folders::all(library.stem()));
    files_in(before).chain(names.clone()).chain(files_in(after)).collect()
}
