//! Loading NVIDIA's libraries.
//!
//! cudarc opens a library by name alone. One that is not on the loader's path is therefore opened
//! here first, by its full path; the loader then answers cudarc's request with it.

mod folders;
mod symbols;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::{DeviceError, Result};

/// One of the NVIDIA libraries that Warpline loads when it first needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Library {
    /// The driver, which every use of a GPU needs.
    Driver,
    /// The compiler of kernels that are given as source.
    Nvrtc,
    /// Matrix products and triangular solves.
    Cublas,
    /// Factorisations.
    Cusolver,
}

impl Library {
    /// All of them.
    pub const ALL: &[Self] = &[Self::Driver, Self::Nvrtc, Self::Cublas, Self::Cusolver];

    /// Loads the library, once for the process, and returns the name or path that it was found by.
    ///
    /// It is looked for on the loader's path, under `CUDA_HOME`, and in NVIDIA's pip wheels.
    pub fn load(self) -> Result<String> {
        static LOADED: [OnceLock<Result<String>>; 4] = [const { OnceLock::new() }; 4];
        LOADED[self as usize].get_or_init(|| self.search()).clone()
    }

    fn search(self) -> Result<String> {
        let mut names = cudarc::get_lib_name_candidates(self.stem());
        if cfg!(windows) && self == Self::Driver {
            names.extend(cudarc::get_lib_name_candidates("nvcuda"));
        }
        let by_name = || names.iter().find_map(|name| Some((open(Path::new(name)).ok()?, name)));
        if let Some((library, name)) = by_name() {
            return self.probe(&library, name.clone());
        }
        let mut failure = DeviceError::LibraryMissing { library: self };
        for path in self.files_off_the_path(&names) {
            self.open_companions(&path);
            let opened =
                open(&path).and_then(|_| by_name().ok_or("its name is not one of CUDA's".into()));
            let path = path.display().to_string();
            match opened {
                Ok((library, _)) => return self.probe(&library, path),
                Err(reason) => {
                    failure = DeviceError::LibraryUnusable { library: self, path, reason }
                }
            }
        }
        Err(failure)
    }

    fn files_off_the_path(self, names: &[String]) -> Vec<PathBuf> {
        // The driver comes with the kernel module; a toolkit has only its stub.
        let folders = if self == Self::Driver { Vec::new() } else { folders::all(self.stem()) };
        let files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        files.filter(|file| file.is_file()).collect()
    }

    /// Opens the libraries beside `path` that it needs but may not find by itself.
    fn open_companions(self, path: &Path) {
        let prefixes: &[&str] = match self {
            Self::Driver => &[],
            Self::Nvrtc => &["libnvrtc-builtins.so."],
            Self::Cublas => &["libcublasLt.so."],
            Self::Cusolver => {
                &["libcublasLt.so.", "libcublas.so.", "libnvJitLink.so.", "libcusparse.so."]
            }
        };
        for prefix in prefixes {
            for companion in folders::entries(path.parent().unwrap_or(path), prefix) {
                // If it was needed, opening `path` says so.
                let _ = open(&companion);
            }
        }
    }

    fn probe(self, library: &libloading::Library, path: String) -> Result<String> {
        // SAFETY: the symbol is only looked up, never called.
        let missing =
            symbols::of(self).find(|symbol| unsafe { library.get::<*const ()>(*symbol) }.is_err());
        match missing {
            None => Ok(path),
            Some(symbol) => {
                let reason = format!("it lacks {symbol}, so it is a stub or older than CUDA 12.4");
                Err(DeviceError::LibraryUnusable { library: self, path, reason })
            }
        }
    }

    fn stem(self) -> &'static str {
        match self {
            Self::Driver => "cuda",
            Self::Nvrtc => "nvrtc",
            Self::Cublas => "cublas",
            Self::Cusolver => "cusolver",
        }
    }

    pub(crate) fn remedy(self) -> String {
        let wheel = match self {
            Self::Driver => return "libcuda.so.1 is not on the loader's path".into(),
            Self::Nvrtc => "nvidia-cuda-nvrtc",
            Self::Cublas => "nvidia-cublas",
            Self::Cusolver => "nvidia-cusolver",
        };
        format!("set CUDA_HOME to a CUDA toolkit, or run `pip install {wheel}`")
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Driver => "the NVIDIA driver",
            Self::Nvrtc => "NVRTC",
            Self::Cublas => "cuBLAS",
            Self::Cusolver => "cuSOLVER",
        })
    }
}

/// The library stays loaded for good, so that cudarc does not load it a second time.
fn open(path: &Path) -> std::result::Result<std::mem::ManuallyDrop<libloading::Library>, String> {
    // SAFETY: NVIDIA's libraries ask nothing of the process that loads them.
    unsafe { libloading::Library::new(path) }.map(std::mem::ManuallyDrop::new).map_err(|error| {
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
    })
}
