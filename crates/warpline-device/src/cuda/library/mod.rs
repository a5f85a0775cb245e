//! Loading NVIDIA's libraries.
//!
//! cudarc opens a library by name alone, and takes the first whether or not the driver can run it. So
//! Warpline chooses for itself, and its calls go by [`Library::function`].

mod choice;
mod file;
mod folders;
mod release;
mod symbols;

use std::ffi::c_void;
use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;

use choice::System;
use file::LibraryFile;

use super::call::{STUB_LIBRARY, check, status};
use crate::{Device, DeviceError, Result};

/// The driver comes with the kernel module, under the first name. The second is often a toolkit's stub.
const DRIVER_NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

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

impl Library {
    /// All of them.
    pub const ALL: &[Self] = &[Self::Driver, Self::Nvrtc, Self::Cublas, Self::Cusolver];

    /// Loads the library, once for the process, and returns the name or path that it was found by.
    ///
    /// It is looked for on the loader's path, under `CUDA_HOME`, and in NVIDIA's pip wheels. A copy
    /// that the driver cannot run, or that supports none of the GPUs, is passed over. To know those,
    /// any library but the driver starts the driver, though it opens no context.
    pub fn load(self) -> Result<String> {
        if self == Self::Driver {
            driver_version()?;
        }
        self.loaded().map(|opened| opened.path.clone())
    }

    /// Loads the library, and fails unless it supports `device`. A simulated one needs none.
    ///
    /// ```
    /// use warpline_device::{Device, Library};
    ///
    /// assert!(Library::Nvrtc.load_for(&Device::sim(7)).is_ok());
    /// ```
    pub fn load_for(self, device: &Device) -> Result<()> {
        device.cuda_info().map_or(Ok(()), |info| self.check_supports(info.capability))
    }

    /// Loads the library, and tells a person where it is, which CUDA it is of, and which of the
    /// machine's GPUs it leaves out.
    #[doc(hidden)]
    pub fn describe(self) -> Result<String> {
        let opened = self.loaded()?;
        let Some(release) = opened.release else {
            let (major, minor) = driver_version()?;
            return Ok(format!("{}, for CUDA {major}.{minor}", opened.path));
        };
        let gpus = System::detect().gpus.into_iter().enumerate();
        let left_out = gpus.filter(|&(_, gpu)| !opened.supports(gpu));
        let left_out: String =
            left_out.map(|(index, _)| format!(", not for cuda:{index}")).collect();
        Ok(format!("{}, of {release}{left_out}", opened.path))
    }

    /// The address of a function in the copy that [`load`](Self::load) finds. A stream's cuBLAS and
    /// cuSOLVER handles belong to that copy, which need not be the one that other code opens by name.
    ///
    /// ```
    /// use warpline_device::Library;
    ///
    /// assert_eq!(Library::Cublas.function("cublasDaxpy_v2").is_ok(), Library::Cublas.load().is_ok());
    /// assert!(Library::Cublas.function("cublasDivine").is_err());
    /// ```
    pub fn function(self, name: &str) -> Result<*const c_void> {
        let opened = self.loaded()?;
        opened.function(name).ok_or_else(|| opened.unusable(format!("it lacks {name}")))
    }

    /// Makes later loads look first in NVIDIA's pip wheels under these folders, such as those of
    /// Python's `sys.path`. Loads nothing.
    ///
    /// ```
    /// warpline_device::Library::prefer_wheels(["/opt/venv/lib/python3.12/site-packages".into()]);
    /// ```
    #[doc(hidden)]
    pub fn prefer_wheels(site_packages: impl IntoIterator<Item = PathBuf>) {
        folders::prefer(site_packages.into_iter().collect());
    }

    /// What to do about a library that is missing.
    pub(crate) fn remedy(self) -> String {
        match self {
            Self::Driver => format!("{} is not on the loader's path", DRIVER_NAMES[0]),
            _ => System::detect().remedy(self),
        }
    }

    pub(super) fn check_supports(self, gpu: (u32, u32)) -> Result<()> {
        let opened = self.loaded()?;
        if opened.supports(gpu) {
            Ok(())
        } else {
            Err(System::detect().unsupported_gpu(self, opened, gpu))
        }
    }

    fn loaded(self) -> Result<&'static LibraryFile> {
        static LOADED: [OnceLock<Result<LibraryFile>>; 4] = [const { OnceLock::new() }; 4];
        LOADED[self as usize].get_or_init(|| self.search()).as_ref().map_err(Clone::clone)
    }

    fn search(self) -> Result<LibraryFile> {
        if self != Self::Driver {
            return System::detect().choose(self);
        }
        let found =
            DRIVER_NAMES.iter().find_map(|name| LibraryFile::new(self, name.as_ref(), None));
        found.unwrap_or(Err(DeviceError::LibraryMissing { library: self }))
    }

    fn stem(self) -> &'static str {
        match self {
            Self::Driver => "cuda",
            Self::Nvrtc => "nvrtc",
            Self::Cublas => "cublas",
            Self::Cusolver => "cusolver",
        }
    }
}

/// Whether any code of this process has loaded the driver.
pub(super) fn driver_is_loaded() -> bool {
    file::is_in_process(DRIVER_NAMES[0])
}

/// The latest CUDA that the driver runs, as major and minor. Does not start it.
fn driver_version() -> Result<(u32, u32)> {
    let (driver, mut version) = (Library::Driver.loaded()?, 0);
    // SAFETY: the library is loaded, and `version` is writable.
    match unsafe { status!(cuDriverGetVersion(&mut version)) } {
        STUB_LIBRARY => Err(stub(driver.path.clone())),
        code => check("cuDriverGetVersion", code),
    }?;
    Ok((version as u32 / 1000, version as u32 % 1000 / 10))
}

pub(super) fn stub(path: String) -> DeviceError {
    let reason = "it is the toolkit's stub, which is only for linking".into();
    DeviceError::LibraryUnusable { library: Library::Driver, path, reason }
}
