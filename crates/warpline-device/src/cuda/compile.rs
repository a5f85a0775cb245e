//! Compiling CUDA C with NVRTC, through a cache on disk.

use std::env::var_os;
use std::ffi::CString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use sha2::{Digest, Sha256};

use super::call::{check_status, status_in};
use crate::{DeviceError, Library, Result};

/// The cubin of `source` for one compute capability.
pub(crate) fn compile(name: &str, source: &str, (major, minor): (u32, u32)) -> Result<Vec<u8>> {
    Library::Nvrtc.check_supports((major, minor))?;
    let architecture = format!("--gpu-architecture=sm_{major}{minor}");
    let mut version = (0, 0);
    // SAFETY: the library is loaded, and the results are writable.
    check("nvrtcVersion", unsafe {
        status_in!(Nvrtc, sys::nvrtcVersion(&mut version.0, &mut version.1))
    })?;

    let key = Sha256::digest(format!("{version:?} {architecture}\n{source}"));
    let file = cache_folder().map(|folder| folder.join(format!("{key:x}.kernel")));
    if let Some(cubin) = file.as_deref().and_then(read_cached) {
        return Ok(cubin);
    }
    let cubin = run_compiler(name, source, &architecture)?;
    if let Some(file) = file {
        // A cache that cannot be written only costs time.
        let _ = write_cached(&file, &cubin);
    }
    Ok(cubin)
}

fn cache_folder() -> Option<PathBuf> {
    let folder = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("WARPLINE_CACHE").or_else(|| {
        let caches = folder("XDG_CACHE_HOME")
            .or_else(|| folder("LOCALAPPDATA"))
            .or_else(|| Some(folder("HOME")?.join(".cache")))?;
        Some(caches.join("warpline"))
    })
}

/// An entry is a cubin's SHA-256 and then the cubin, since the driver would trust a damaged one.
fn read_cached(file: &Path) -> Option<Vec<u8>> {
    let entry = std::fs::read(file).ok()?;
    let (digest, cubin) = entry.split_at_checked(32)?;
    (Sha256::digest(cubin)[..] == *digest).then(|| cubin.to_vec())
}

fn write_cached(file: &Path, cubin: &[u8]) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut entry = tempfile::NamedTempFile::new_in(folder)?;
    entry.write_all(&Sha256::digest(cubin))?;
    entry.write_all(cubin)?;
    entry.persist(file)?;
    Ok(())
}

struct Program(nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        unsafe { status_in!(Nvrtc, sys::nvrtcDestroyProgram(&mut self.0)) };
    }
}

fn run_compiler(name: &str, source: &str, architecture: &str) -> Result<Vec<u8>> {
    let failed = |log| DeviceError::Compile { kernel: name.into(), log };
    let text = |text: &str| CString::new(text).map_err(|error| failed(error.to_string()));
    let source = text(source.trim_start_matches('\u{feff}'))?;
    let (file, architecture) = (text(&format!("{name}.cu"))?, text(architecture)?);
    let (source, file, none) = (source.as_ptr(), file.as_ptr(), null());
    let (mut program, mut bytes) = (null_mut(), 0);
    // SAFETY: the strings end in NUL, and each buffer has the size that NVRTC just asked for.
    unsafe {
        let status =
            status_in!(Nvrtc, sys::nvrtcCreateProgram(&mut program, source, file, 0, none, none));
        check("nvrtcCreateProgram", status)?;
        let program = Program(program);
        let compiled = check(
            "nvrtcCompileProgram",
            status_in!(Nvrtc, sys::nvrtcCompileProgram(program.0, 1, &architecture.as_ptr())),
        );
        if let Err(error) = compiled {
            check(
                "nvrtcGetProgramLogSize",
                status_in!(Nvrtc, sys::nvrtcGetProgramLogSize(program.0, &mut bytes)),
            )?;
            let mut log = vec![0u8; bytes.max(1)];
            check(
                "nvrtcGetProgramLog",
                status_in!(Nvrtc, sys::nvrtcGetProgramLog(program.0, log.as_mut_ptr().cast())),
            )?;
            let log = String::from_utf8_lossy(&log);
            let log = log.trim_end_matches(['\0', '\n']);
            return Err(if log.is_empty() { error } else { failed(log.into()) });
        }
        check(
            "nvrtcGetCUBINSize",
            status_in!(Nvrtc, sys::nvrtcGetCUBINSize(program.0, &mut bytes)),
        )?;
        let mut cubin = vec![0u8; bytes];
        check(
            "nvrtcGetCUBIN",
            status_in!(Nvrtc, sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast())),
        )?;
        Ok(cubin)
    }
}

fn check(call: &'static str, code: u32) -> Result<()> {
    use nvrtcResult::*;
    let known = [
        NVRTC_ERROR_OUT_OF_MEMORY,
        NVRTC_ERROR_INVALID_INPUT,
        NVRTC_ERROR_INVALID_OPTION,
        NVRTC_ERROR_COMPILATION,
        NVRTC_ERROR_BUILTIN_OPERATION_FAILURE,
        NVRTC_ERROR_INTERNAL_ERROR,
    ];
    check_status(call, code, known.into_iter().find(|&status| status as u32 == code))
}
