//! A simulated device that runs CUDA C++, as compiled for the host with `host.hpp`. NVRTC must accept it too.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::mem::transmute;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, slice, thread};

use warpline::CudaKernel;
use warpline::device::{Device, KernelCall, Sim};

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

const RTLD_NOW: c_int = 2;

type Symbol = *mut c_void;
type Describe = extern "C" fn(&mut [usize; 16]) -> usize;
type Launch = unsafe extern "C" fn(&[usize; 3], &[u32; 3], *const *const u8);

pub fn device(seed: u64) -> Device {
    let device = Device::sim(seed);
    let sim = device.as_sim().unwrap();
    sim.launch_ahead();
    sim.run_gpu_bodies();
    sim.on_unknown_kernel(load);
    device
}

fn load(sim: &Sim, kernel: &CudaKernel) {
    let Some(source) = kernel.source() else {
        assert_eq!(kernel.name(), "fill", "no other kernel is PTX");
        return sim.emulate(kernel, &[128, 32, 4, 4], fill);
    };
    kernel.compile((9, 0)).unwrap_or_else(|error| panic!("{error}"));
    let library =
        compile(&format!("{}\n{source}\nEXPORT({})", include_str!("host.hpp"), kernel.name()));
    let (file, mut sizes) = (CString::new(library.to_str().unwrap()).unwrap(), [0; 16]);
    // SAFETY: `EXPORT` defines these functions, and the library is never closed.
    let (describe, launch) = unsafe {
        let library = dlopen(file.as_ptr(), RTLD_NOW);
        assert!(!library.is_null(), "{file:?} does not load");
        let find = |name: &CStr| dlsym(library, name.as_ptr());
        (
            transmute::<Symbol, Describe>(find(c"describe")),
            transmute::<Symbol, Launch>(find(c"launch")),
        )
    };
    let count = describe(&mut sizes);
    sim.emulate(kernel, &sizes[..count], move |call| {
        let args = Vec::from_iter(call.args.iter().map(|bytes| bytes.as_ptr()));
        // SAFETY: the simulator has checked the sizes, and whoever launches the kernel vouches for the rest.
        unsafe { launch(&call.grid, &call.block, args.as_ptr()) }
    });
}

/// Returns the shared library, which later runs reuse.
fn compile(source: &str) -> PathBuf {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(source);
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kernel-{hash:x}.so"));
    if library.exists() {
        return library;
    }
    let own =
        library.with_extension(format!("{}-{:?}", std::process::id(), thread::current().id()));
    let flags = "-std=c++17 -O1 -w -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -ffp-contract=off";
    let mut compiler = Command::new("c++");
    compiler.args(flags.split(' ')).args(["-xc++", "-", "-o"]).arg(&own).stdin(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "this does not compile:\n{source}");
    fs::rename(own, &library).unwrap();
    library
}

/// Fills the buffers of a reduction with its identity.
fn fill(call: &KernelCall) {
    let (identity, bytes) = (&call.args[1][..call.arg::<u32>(2) as usize], call.arg::<u32>(3));
    for &address in &call.arg::<[u64; 16]>(0)[..call.grid[0]] {
        // SAFETY: whoever launches the kernel vouches for the buffers.
        let buffer = unsafe { slice::from_raw_parts_mut(address as *mut u8, bytes as usize) };
        buffer.chunks_mut(identity.len()).for_each(|element| element.copy_from_slice(identity));
    }
}
