//! One copy of a library, opened and probed.

use std::ffi::c_void;
use std::path::Path;

use super::release::{Capability, Release};
use super::{folders, symbols};
use crate::{DeviceError, Library, Result};

pub(super) struct LibraryFile {
    library: Library,
    /// The name or path that it was found by.
    pub path: String,
    /// `None` for the driver.
    pub release: Option<Release>,
    /// What NVRTC compiles for, such as 90 for compute capability 9.0.
    architectures: Vec<u32>,
    handle: libloading::Library,
}

impl LibraryFile {
    /// `None` if `path` is only a name, under which the loader finds nothing.
    pub fn new(library: Library, path: &Path, release: Option<Release>) -> Option<Result<Self>> {
        let is_name = path.is_relative();
        if !is_name {
            open_dependencies(library, path);
        }
        let (handle, path) = (open(path), path.display().to_string());
        match handle {
            Ok(handle) => {
                Some(Self { library, path, release, architectures: Vec::new(), handle }.probe())
            }
            Err(reason) if is_name && is_absent(&path, &reason) => None,
            Err(reason) => Some(Err(DeviceError::LibraryUnusable { library, path, reason })),
        }
    }

    pub fn function(&self, name: &str) -> Option<*const c_void> {
        // SAFETY: the symbol is only looked up.
        unsafe { self.handle.get(name) }.map(|symbol| *symbol).ok()
    }

    pub fn supports(&self, gpu: Capability) -> bool {
        match self.library {
            Library::Nvrtc => self.architectures.contains(&(10 * gpu.0 + gpu.1)),
            _ => self.release.is_none_or(|release| release.supports(gpu)),
        }
    }

    pub fn unusable(&self, reason: String) -> DeviceError {
        DeviceError::LibraryUnusable { library: self.library, path: self.path.clone(), reason }
    }

    fn probe(mut self) -> Result<Self> {
        if let Some(symbol) = symbols::of(self.library).find(|name| self.function(name).is_none()) {
            let reason = format!("it lacks {symbol}, so it is a stub or older than CUDA 12.4");
            return Err(self.unusable(reason));
        }
        if self.library == Library::Nvrtc {
            self.architectures = self.ask_for_architectures().unwrap_or_default();
        }
        Ok(self)
    }

    fn ask_for_architectures(&self) -> Option<Vec<u32>> {
        let ask = |name, answer: *mut u32| {
            // SAFETY: both functions write `int`s at their one argument, which has room for them.
            let status = unsafe {
                self.handle.get::<unsafe extern "C" fn(*mut u32) -> u32>(name).ok()?(answer)
            };
            (status == 0).then_some(())
        };
        let mut count = 0;
        ask("nvrtcGetNumSupportedArchs", &raw mut count)?;
        let mut architectures = vec![0; count as usize];
        ask("nvrtcGetSupportedArchs", architectures.as_mut_ptr()).map(|()| architectures)
    }
}

/// Opens the libraries beside `path` that it needs but may not find by itself. They stay open.
fn open_dependencies(library: Library, path: &Path) {
    let prefixes: &[&str] = match library {
        Library::Driver => &[],
        Library::Nvrtc => &["libnvrtc-builtins.so."],
        Library::Cublas => &["libcublasLt.so."],
        Library::Cusolver => &["libnvJitLink.so.", "libcusparse.so."],
    };
    for prefix in prefixes {
        for dependency in folders::entries(path.parent().unwrap_or(path), prefix) {
            // If it was needed, opening `path` says so.
            std::mem::forget(open(&dependency));
        }
    }
}

/// Whether the library itself is missing, and not one that it needs. glibc's error names the file.
fn is_absent(name: &str, reason: &str) -> bool {
    !cfg!(all(target_os = "linux", target_env = "gnu")) || reason.starts_with(name)
}

/// Whether there is such a file, or the loader finds one of that name.
pub(super) fn exists(path: &Path) -> bool {
    if path.is_relative() { open(path).is_ok() } else { path.is_file() }
}

/// Whether any code of this process has loaded the library of this name. Loads nothing.
pub(super) fn is_in_process(name: &str) -> bool {
    #[cfg(unix)]
    // SAFETY: a library that is loaded already runs no code when it is opened again.
    let handle = unsafe {
        libloading::os::unix::Library::open(Some(name), libc::RTLD_NOLOAD | libc::RTLD_LAZY)
    };
    #[cfg(windows)]
    let handle = libloading::os::windows::Library::open_already_loaded(name);
    handle.is_ok()
}

fn open(path: &Path) -> std::result::Result<libloading::Library, String> {
    // SAFETY: NVIDIA's libraries ask nothing of the process that loads them.
    unsafe { libloading::Library::new(path) }.map_err(|error| {
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
    })
}
