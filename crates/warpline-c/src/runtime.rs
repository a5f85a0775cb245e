//! Runtimes: their settings, waits, counters and traces.

use std::ffi::{c_char, c_int};
use std::io;
use std::path::Path;

use warpline::{Place, Runtime};
use warpline_io::{Draft, Output};

use crate::argument::{null, output, path, text};
use crate::device::{self, warpline_device};
use crate::handle::Table;
use crate::status::warpline_status::WARPLINE_FILE_FAILED;
use crate::status::{Failure, Result, guard, warpline_status};

pub static RUNTIMES: Table<Runtime> = Table::new("runtime");

/// Runs tasks. Any thread may use it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_runtime {
    pub id: u64,
}

/// Zero is the default of each field.
#[repr(C)]
pub struct warpline_settings {
    /// `auto`, `cpu`, `cuda`, `cuda:0,1` or `sim:N`. `auto`, the default, uses any GPUs that there are.
    pub devices: *const c_char,
    /// The most CPU bodies that run at once. The default is one for each core.
    pub threads: usize,
    /// The bytes that data may take on each device. The default is 90% of what is free.
    pub device_memory: usize,
    /// How many tasks may be unfinished before a submitter waits. The default is 8,192.
    pub window: usize,
    /// The same for the bytes of released data that tasks keep alive. The default is 96 MiB.
    pub window_bytes: usize,
    /// Whether a program that submits from one thread gives the same bits in every run.
    pub deterministic: bool,
    /// Whether to record for `warpline_write_trace`.
    pub trace: bool,
}

/// Where work runs: `WARPLINE_ANYWHERE`, `WARPLINE_ON_CPU`, or `WARPLINE_ON_DEVICE(index)` for one of the
/// runtime's devices.
pub type warpline_place = c_int;

pub fn place_of(place: warpline_place) -> Result<Option<Place>> {
    match place {
        0 => Ok(None),
        -1 => Ok(Some(Place::Cpu)),
        1.. => Ok(Some(Place::Device(place as usize - 1))),
        _ => Err(Failure::invalid(format!("{place} is not a valid warpline_place"))),
    }
}

/// The library's version, such as `0.1.0`.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Makes a runtime. `settings` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_runtime_create(
    settings: *const warpline_settings,
    runtime: *mut warpline_runtime,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (runtime, settings) = unsafe { (output(runtime)?, settings.as_ref()) };
        let mut builder = Runtime::builder();
        if let Some(settings) = settings {
            // SAFETY: as above.
            let devices = unsafe { text(settings.devices, "the name of the devices") }?;
            builder = builder.devices(devices.unwrap_or("auto").parse()?);
            builder = builder.deterministic(settings.deterministic).trace(settings.trace);
            for (set, value) in [
                (warpline::Builder::threads as fn(_, _) -> _, settings.threads),
                (warpline::Builder::device_memory, settings.device_memory),
                (warpline::Builder::window, settings.window),
                (warpline::Builder::window_bytes, settings.window_bytes),
            ] {
                builder = if value > 0 { set(builder, value) } else { builder };
            }
        }
        runtime.id = RUNTIMES.insert(builder.build()?);
        Ok(())
    })
}

/// Data and graphs keep their runtime alive. Releasing the last of them all waits for the tasks that are left,
/// and does not report their failures: call `warpline_wait` first.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_runtime_release(runtime: warpline_runtime) -> warpline_status {
    guard(|| RUNTIMES.release(runtime.id))
}

/// Waits until no task is left. It returns the failure of the earliest task that failed, unless another call
/// has returned that already.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_wait(runtime: warpline_runtime) -> warpline_status {
    guard(|| Ok(RUNTIMES.get(runtime.id)?.wait()?))
}

/// The number of the runtime's devices. The CPU is none of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_runtime_device_count(
    runtime: warpline_runtime,
    count: *mut usize,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        *unsafe { output(count) }? = RUNTIMES.get(runtime.id)?.devices().len();
        Ok(())
    })
}

/// The device of `WARPLINE_ON_DEVICE(index)`. A simulated one ends with its runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_runtime_device(
    runtime: warpline_runtime,
    index: usize,
    device: *mut warpline_device,
) -> warpline_status {
    guard(|| {
        let devices = RUNTIMES.get(runtime.id)?.devices();
        let refusal =
            warpline::Error::NoSuchPlace { place: Place::Device(index), devices: devices.len() };
        // SAFETY: the crate's contract.
        *unsafe { output(device) }? = device::number_of(devices.get(index).ok_or(refusal)?)?;
        Ok(())
    })
}

/// A count so far, over all devices: `tasks`, `launches`, `kernels`, `contexts_created`, `streams_created`,
/// `events_recorded`, `stream_waits`, `device_allocations`, `copies`, `bytes_to_device`, `bytes_to_host`,
/// `bytes_from_peers`, `evictions` or `peak_device_bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_counter(
    runtime: warpline_runtime,
    name: *const c_char,
    count: *mut u64,
) -> warpline_status {
    guard(|| {
        const WHAT: &str = "the counter's name";
        // SAFETY: the crate's contract.
        let (count, name) =
            unsafe { (output(count)?, text(name, WHAT)?.ok_or_else(|| null(WHAT))?) };
        let found = RUNTIMES.get(runtime.id)?.stats().named().find(|counter| counter.0 == name);
        *count = found.ok_or_else(|| Failure::invalid(format!("there is no counter {name:?}")))?.1;
        Ok(())
    })
}

/// Gives idle device memory and spare pinned memory back to the driver. `bytes` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_trim(
    runtime: warpline_runtime,
    bytes: *mut usize,
) -> warpline_status {
    guard(|| {
        let freed = RUNTIMES.get(runtime.id)?.trim();
        if !bytes.is_null() {
            // SAFETY: the crate's contract.
            unsafe { bytes.write(freed) };
        }
        Ok(())
    })
}

/// Waits until no task is left, and writes what happened since the last call: a timeline for Perfetto, and
/// the task graph for Graphviz. Either path may be null. It needs the setting `trace`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_write_trace(
    runtime: warpline_runtime,
    perfetto_path: *const c_char,
    dot_path: *const c_char,
) -> warpline_status {
    guard(|| {
        // Both are opened first, so that a wrong path loses no trace.
        // SAFETY: the crate's contract.
        let [perfetto, dot] =
            unsafe { [path(perfetto_path), path(dot_path)] }.map(|it| it.map(File::begin));
        let (perfetto, dot) = (perfetto.transpose()?, dot.transpose()?);
        let trace = RUNTIMES.get(runtime.id)?.take_trace()?;
        perfetto.map_or(Ok(()), |file| file.write(|out| trace.write_perfetto(out)))?;
        dot.map_or(Ok(()), |file| file.write(|out| trace.write_dot(out)))
    })
}

/// An output that takes its name only once it is whole.
pub struct File<'a>(&'a Path, Draft);

impl<'a> File<'a> {
    pub fn begin(path: &'a Path) -> Result<Self> {
        Ok(Self(path, Output::new(path)?.begin()?))
    }

    pub fn write(mut self, contents: impl FnOnce(&mut Draft) -> io::Result<()>) -> Result {
        let failure = |error| {
            Failure::new(WARPLINE_FILE_FAILED, format!("{}: {error}", warpline_io::escaped(self.0)))
        };
        contents(&mut self.1).map_err(failure)?;
        Ok(self.1.finish()?.commit().map(drop)?)
    }
}
