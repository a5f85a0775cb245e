//! Data: making it, cutting it, and reading and writing it from the host.

use std::ffi::c_void;
use std::ptr;

use warpline::access::{AnyView, Mode};
use warpline::device::Device;
use warpline::{AnyRegion, Memory, Runtime};

use crate::argument::{null, output};
use crate::device::stream_on;
use crate::handle::Table;
use crate::runtime::{RUNTIMES, warpline_runtime};
use crate::status::{Failure, Result, guard, warpline_status};

pub static DATA: Table<Data> = Table::new("data");

pub struct Data {
    pub region: AnyRegion<'static>,
    /// Parts leave that to the handle that they were cut from.
    ends_loan: bool,
}

/// A column-major matrix that tasks work on. A vector is one column, and row-major memory is the matrix's
/// transpose.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_data {
    pub id: u64,
}

impl warpline_data {
    pub fn new(region: AnyRegion<'static>) -> Self {
        Self { id: DATA.insert(Data { region, ends_loan: false }) }
    }
}

/// Column-major elements at an address. `WARPLINE_VECTOR` and `WARPLINE_REGION` make one from a typed pointer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_view {
    pub data: *mut c_void,
    /// In bytes.
    pub element_size: usize,
    /// For a vector, its length.
    pub rows: usize,
    pub cols: usize,
    /// The number of elements from the start of one column to the start of the next.
    pub pitch: usize,
}

impl From<warpline_view> for Memory {
    fn from(warpline_view { data, element_size, rows, cols, pitch }: warpline_view) -> Self {
        Self { first: data.cast(), element_size, rows, cols, pitch }
    }
}

impl From<&AnyView<'_>> for warpline_view {
    #[inline]
    fn from(view: &AnyView<'_>) -> Self {
        let Memory { first, element_size, rows, cols, pitch } = view.memory();
        Self { data: first.cast(), element_size, rows, cols, pitch }
    }
}

/// # Safety
///
/// The crate's contract.
unsafe fn create(
    runtime: warpline_runtime,
    data: *mut warpline_data,
    make: impl FnOnce(&Runtime) -> Result<AnyRegion<'static>>,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let data = unsafe { output(data) }?;
        data.id = DATA.insert(Data { region: make(&*RUNTIMES.get(runtime.id)?)?, ends_loan: true });
        Ok(())
    })
}

/// Data that reads as zeros, and takes memory only where it is used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_zeros(
    runtime: warpline_runtime,
    element_size: usize,
    rows: usize,
    cols: usize,
    data: *mut warpline_data,
) -> warpline_status {
    // SAFETY: the crate's contract.
    unsafe { create(runtime, data, |rt| Ok(AnyRegion::zeros(rt, element_size, rows, cols)?)) }
}

/// Data with its own copy of host memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_copy(
    runtime: warpline_runtime,
    values: warpline_view,
    data: *mut warpline_data,
) -> warpline_status {
    // SAFETY: the crate's contract.
    unsafe { create(runtime, data, |rt| Ok(AnyRegion::copy_of(rt, values.into())?)) }
}

/// Data that uses your host memory, with no copy. Until it is given back, do not free or change that memory,
/// nor read it if it is `writable`. It cannot be recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_borrow(
    runtime: warpline_runtime,
    memory: warpline_view,
    writable: bool,
    data: *mut warpline_data,
) -> warpline_status {
    // SAFETY: the crate's contract.
    unsafe { create(runtime, data, |rt| Ok(AnyRegion::borrow(rt, memory.into(), writable)?)) }
}

/// Data that uses your memory on one of the runtime's devices, with no copy. Its tasks follow all that is
/// queued on `stream`, a `cudaStream_t` or null. Until it is given back, use that memory only under a lease.
/// Its columns must have no gaps between them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_adopt(
    runtime: warpline_runtime,
    memory: warpline_view,
    stream: *mut c_void,
    data: *mut warpline_data,
) -> warpline_status {
    let adopt = |rt: &Runtime| {
        if memory.rows == 0 || memory.cols == 0 {
            return Ok(AnyRegion::zeros(rt, memory.element_size, memory.rows, memory.cols)?);
        }
        // SAFETY: the crate's contract.
        unsafe {
            let stream = stream_on(&Device::holding(memory.data as u64)?, stream)?;
            Ok(AnyRegion::adopt(rt, memory.into(), &stream)?)
        }
    };
    // SAFETY: as above.
    unsafe { create(runtime, data, adopt) }
}

/// Waits for the tasks on borrowed or adopted memory, and leaves their results in it. Later tasks on it or its
/// parts are refused. For other data it does nothing.
///
/// After `WARPLINE_NOT_ALLOWED`, as in a body or while a graph uses the data, the memory is still lent. After a
/// task's failure it is yours, with arbitrary values.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_data_give_back(data: warpline_data) -> warpline_status {
    guard(|| Ok(DATA.get(data.id)?.region.give_back()?))
}

/// Data is freed once it has no handle and no task left, so this need not wait for them. But the handle from
/// `warpline_data_borrow` or `warpline_data_adopt` first gives its memory back, and stays valid if it cannot.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_data_release(data: warpline_data) -> warpline_status {
    guard(|| {
        let Some(lender) = DATA.get(data.id).ok().filter(|data| data.ends_loan) else {
            return DATA.release(data.id);
        };
        let given_back = lender.region.give_back();
        if given_back.is_ok() || lender.region.is_given_back() {
            DATA.release(data.id)?;
        }
        Ok(given_back?)
    })
}

/// The size of the elements, the rows and the columns. The view has no address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_shape(
    data: warpline_data,
    shape: *mut warpline_view,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (shape, data) = (unsafe { output(shape) }?, DATA.get(data.id)?);
        let (element_size, rows, cols) =
            (data.region.element_size(), data.region.rows(), data.region.cols());
        *shape = warpline_view { data: ptr::null_mut(), element_size, rows, cols, pitch: rows };
        Ok(())
    })
}

/// A handle to `rows` by `cols` elements, from `row` and `col` on. Tasks on parts that do not overlap are
/// independent, and the whole stays usable. For a vector, `col` is 0 and `cols` is 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_part(
    data: warpline_data,
    row: usize,
    rows: usize,
    col: usize,
    cols: usize,
    part: *mut warpline_data,
) -> warpline_status {
    guard(|| {
        let (rows, cols) = (row..row.saturating_add(rows), col..col.saturating_add(cols));
        // SAFETY: the crate's contract.
        let part = unsafe { output(part) }?;
        *part = warpline_data::new(DATA.get(data.id)?.region.part(rows, cols)?);
        Ok(())
    })
}

/// Cuts data into parts of `rows` by `cols` elements, smaller at the far edges, column by column. It is faster
/// than making each part. `count` is the length of `tiles`, and must be their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_tiles(
    data: warpline_data,
    rows: usize,
    cols: usize,
    tiles: *mut warpline_data,
    count: usize,
) -> warpline_status {
    guard(|| {
        if count > 0 && tiles.is_null() {
            return Err(null("the array of tiles"));
        }
        let whole = &DATA.get(data.id)?.region;
        let needed = whole.rows().div_ceil(rows.max(1)) * whole.cols().div_ceil(cols.max(1));
        if count != needed && rows > 0 && cols > 0 {
            return Err(Failure::invalid(format!(
                "the array has room for {count} tiles, and there are {needed}"
            )));
        }
        for (index, tile) in whole.tiles(rows, cols)?.into_iter().enumerate() {
            // SAFETY: the crate's contract, and there are `count`.
            unsafe { tiles.add(index).write(warpline_data::new(tile)) };
        }
        Ok(())
    })
}

/// Copies the elements to host memory of the same shape, once the tasks that write them have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_read(
    data: warpline_data,
    into: warpline_view,
) -> warpline_status {
    // SAFETY: the crate's contract.
    copy(data, Mode::Read, into, |view| unsafe { Memory::from(into).copy_from(view) })
}

/// Sets the elements from host memory of the same shape, once the earlier tasks on them have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_data_write(
    data: warpline_data,
    from: warpline_view,
) -> warpline_status {
    // SAFETY: the crate's contract.
    copy(data, Mode::Write, from, |view| unsafe { view.copy_from(from.into()) })
}

/// The check comes first, since a write that has begun has discarded the old contents.
fn copy(
    data: warpline_data,
    mode: Mode,
    other: warpline_view,
    copy: impl FnOnce(Memory) -> warpline::Result<()>,
) -> warpline_status {
    guard(|| {
        let region = &DATA.get(data.id)?.region;
        let describe = |(size, rows, cols)| format!("{rows} x {cols} elements of {size} bytes");
        let own = (region.element_size(), region.rows(), region.cols());
        let given = (other.element_size, other.rows, other.cols);
        if own != given {
            let [own, given] = [own, given].map(describe);
            return Err(Failure::invalid(format!(
                "the data has {own}, and the memory has {given}"
            )));
        }
        Memory::from(other).check()?;
        Ok(region.runtime().host(region.access(mode), |view| copy(view.memory()))??)
    })
}
