//! Moving many vectors with one call.

use std::ffi::{c_int, c_void};
use std::ptr;

use warpline::{AnyData, AnyRegion, Collection, Memory, Packing, Stored};

use crate::argument::{array, null, output};
use crate::body::Context;
use crate::data::{DATA, warpline_data, warpline_view};
use crate::handle::Table;
use crate::runtime::{RUNTIMES, place_of, warpline_place, warpline_runtime};
use crate::status::{Failure, Result, call_back, guard, warpline_status};

static COLLECTIONS: Table<Collection<'static>> = Table::new("collection");

/// The vectors from one `warpline_upload_arrays` or `warpline_load`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_collection {
    pub id: u64,
}

fn packing(place: warpline_place) -> Result<Packing> {
    Ok(place_of(place)?.into_iter().fold(Packing::default(), Packing::place))
}

/// Loads vectors, given by their lengths and the sizes of their elements. `read` is as a [`warpline_reader`].
fn load(
    runtime: warpline_runtime,
    vectors: impl ExactSizeIterator<Item = (usize, usize)>,
    place: warpline_place,
    read: impl Fn(usize, usize, &mut [u8]) -> Result + Sync,
) -> Result<warpline_collection> {
    let (mut stored, mut starts, mut end) =
        (Vec::with_capacity(vectors.len()), Vec::with_capacity(vectors.len()), 0u64);
    for (len, element_size) in vectors {
        stored.push(Stored::any(end, len, element_size)?);
        starts.push(end);
        // The load refuses what has saturated.
        end = end.saturating_add(len.saturating_mul(element_size) as u64);
    }
    let loaded = RUNTIMES.get(runtime.id)?.load(stored, packing(place)?, |offset, buffer| {
        let index = starts.partition_point(|&start| start <= offset) - 1;
        read(index, (offset - starts[index]) as usize, buffer)
    })?;
    Ok(warpline_collection { id: COLLECTIONS.insert(loaded) })
}

/// Arrays in host memory that have no gaps.
struct Arrays<'a>(&'a [warpline_view]);

// SAFETY: the memory is only read.
unsafe impl Sync for Arrays<'_> {}

impl Arrays<'_> {
    /// # Safety
    ///
    /// The arrays may be read.
    unsafe fn read(&self, index: usize, mut offset: usize, mut buffer: &mut [u8]) {
        for array in &self.0[index..] {
            let left = array.rows * array.cols * array.element_size - offset;
            let piece = buffer.split_off_mut(..left.min(buffer.len())).expect("it is no longer");
            if !piece.is_empty() {
                let from = array.data.cast::<u8>().wrapping_add(offset);
                // SAFETY: the caller's promise.
                unsafe { ptr::copy_nonoverlapping(from, piece.as_mut_ptr(), piece.len()) };
            }
            if buffer.is_empty() {
                return;
            }
            offset = 0;
        }
    }
}

/// Copies many arrays from host memory to a device, at the speed of the bus, and waits for that. Each becomes a
/// vector, so its columns must have no gaps between them. `WARPLINE_ANYWHERE` is the first device, or else the
/// CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_upload_arrays(
    runtime: warpline_runtime,
    arrays: *const warpline_view,
    count: usize,
    place: warpline_place,
    collection: *mut warpline_collection,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (collection, arrays) =
            unsafe { (output(collection)?, array(arrays, count, "the list of arrays")?) };
        for (index, &array) in arrays.iter().enumerate() {
            let refuse =
                |why: &dyn std::fmt::Display| Failure::invalid(format!("array {index}: {why}"));
            Memory::from(array).check().map_err(|error| refuse(&error))?;
            if array.cols > 1 && array.rows > 0 && array.pitch != array.rows {
                return Err(refuse(&"its columns have gaps between them"));
            }
        }
        let vectors = arrays.iter().map(|array| (array.rows * array.cols, array.element_size));
        let arrays = &Arrays(arrays);
        *collection = load(runtime, vectors, place, |index, offset, buffer| {
            // SAFETY: the crate's contract.
            unsafe { arrays.read(index, offset, buffer) };
            Ok(())
        })?;
        Ok(())
    })
}

/// Fills `buffer` with `bytes` bytes: those of vector `index` from its byte `offset` on, and then those of the
/// vectors after it. Several threads call it at once. It returns 0, or fails as a body does.
pub type warpline_reader = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        index: usize,
        offset: usize,
        buffer: *mut c_void,
        bytes: usize,
    ) -> c_int,
>;

/// The same as `warpline_upload_arrays` for `count` vectors of these `lengths` that `read` supplies, straight into
/// pinned memory. It suits a file, or memory whose address you cannot give out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_load(
    runtime: warpline_runtime,
    element_size: usize,
    lengths: *const usize,
    count: usize,
    read: warpline_reader,
    context: *mut c_void,
    place: warpline_place,
    collection: *mut warpline_collection,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (collection, lengths) =
            unsafe { (output(collection)?, array(lengths, count, "the list of lengths")?) };
        let read = read.ok_or_else(|| null("the function that reads"))?;
        let (vectors, context) =
            (lengths.iter().map(|&len| (len, element_size)), &Context::new(context, None));
        *collection = load(runtime, vectors, place, |index, offset, buffer| {
            let (first, bytes) = (buffer.as_mut_ptr().cast(), buffer.len());
            // SAFETY: the crate's contract.
            call_back(|| unsafe { read(context.pointer(), index, offset, first, bytes) })
        })?;
        Ok(())
    })
}

/// A new handle to one of the vectors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_collection_get(
    collection: warpline_collection,
    index: usize,
    data: *mut warpline_data,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (data, all) = (unsafe { output(data) }?, COLLECTIONS.get(collection.id)?);
        let refusal =
            || Failure::invalid(format!("a collection of {} has no vector {index}", all.len()));
        *data = warpline_data::new(AnyRegion::from(all.get(index).ok_or_else(refusal)?));
        Ok(())
    })
}

/// Handles to its vectors stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_collection_release(collection: warpline_collection) -> warpline_status {
    guard(|| COLLECTIONS.release(collection.id))
}

/// # Safety
///
/// The crate's contract.
unsafe fn vectors(data: *const warpline_data, count: usize) -> Result<Vec<AnyData<'static>>> {
    let vector = |(index, data): (usize, &warpline_data)| {
        let vector = DATA.get(data.id)?.region.vector();
        vector.ok_or_else(|| Failure::invalid(format!("data {index} is not a vector")))
    };
    // SAFETY: the crate's contract.
    unsafe { array(data, count, "the list of data") }?.iter().enumerate().map(vector).collect()
}

/// Makes many vectors resident on a device, packed into a few copies, and waits for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_upload(
    runtime: warpline_runtime,
    data: *const warpline_data,
    count: usize,
    place: warpline_place,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let vectors = unsafe { vectors(data, count) }?;
        Ok(RUNTIMES.get(runtime.id)?.upload_with(vectors, packing(place)?).map(drop)?)
    })
}

/// Brings many vectors to the host in the same way, so that reading them makes no further copy from a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_download(
    runtime: warpline_runtime,
    data: *const warpline_data,
    count: usize,
) -> warpline_status {
    // SAFETY: the crate's contract.
    guard(|| Ok(RUNTIMES.get(runtime.id)?.download(unsafe { vectors(data, count) }?)?))
}
