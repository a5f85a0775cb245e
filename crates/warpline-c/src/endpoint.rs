//! Copies without tasks: `put` and `get`.

use std::ffi::c_void;

use parking_lot::Mutex;
use warpline::device::{DeviceError, Endpoint};

use crate::argument::{null, output};
use crate::body::Context;
use crate::device::{self, warpline_device};
use crate::handle::Table;
use crate::status::warpline_status::WARPLINE_NOT_ALLOWED;
use crate::status::{Failure, Result, guard, report, warpline_status};

static ENDPOINTS: Table<Mutex<Endpoint>> = Table::new("endpoint");

/// Copies to and from one device, with no runtime. One thread uses it at a time.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_endpoint {
    pub id: u64,
}

/// Called once for each asynchronous copy, in the order of submission, inside a call of its endpoint. It cannot
/// use that endpoint. After a failure, `warpline_error_message` is the copy's.
pub type warpline_completion =
    Option<unsafe extern "C" fn(context: *mut c_void, status: warpline_status)>;

fn using(
    endpoint: warpline_endpoint,
    code: impl FnOnce(&mut Endpoint) -> Result,
) -> warpline_status {
    let refusal = || {
        Failure::new(
            WARPLINE_NOT_ALLOWED,
            "the endpoint is in use, by another thread or by a completion",
        )
    };
    guard(|| code(&mut *ENDPOINTS.get(endpoint.id)?.try_lock().ok_or_else(refusal)?))
}

fn completing(
    completion: warpline_completion,
    context: *mut c_void,
) -> Result<impl FnOnce(Result<(), DeviceError>) + Send + 'static> {
    let (completion, context) =
        (completion.ok_or_else(|| null("the completion"))?, Context::new(context, None));
    // SAFETY: the crate's contract.
    Ok(move |result: Result<(), DeviceError>| unsafe {
        completion(context.pointer(), report(result.map_err(Into::into)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_endpoint_create(
    device: warpline_device,
    endpoint: *mut warpline_endpoint,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let endpoint = unsafe { output(endpoint) }?;
        endpoint.id = ENDPOINTS.insert(Mutex::new(device::get(device)?.endpoint()));
        Ok(())
    })
}

/// It waits for the copies that are left, and calls their completions.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_endpoint_release(endpoint: warpline_endpoint) -> warpline_status {
    guard(|| ENDPOINTS.release(endpoint.id))
}

/// Copies to the endpoint's device from the host or any device, and returns when the bytes have arrived. Nothing
/// orders it with other streams.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_put(
    endpoint: warpline_endpoint,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> warpline_status {
    // SAFETY: the crate's contract.
    using(endpoint, |it| Ok(unsafe { it.put_raw(from as u64, to as u64, bytes) }?))
}

/// The same from the endpoint's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_get(
    endpoint: warpline_endpoint,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> warpline_status {
    // SAFETY: the crate's contract.
    using(endpoint, |it| Ok(unsafe { it.get_raw(from as u64, to as u64, bytes) }?))
}

/// Starts a put. Leave both sides alone until its completion, which gets the copy's errors. That is not called
/// if this call itself fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_put_async(
    endpoint: warpline_endpoint,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    completion: warpline_completion,
    context: *mut c_void,
) -> warpline_status {
    using(endpoint, |it| {
        let done = completing(completion, context)?;
        // SAFETY: the crate's contract.
        unsafe { it.put_raw_async(from as u64, to as u64, bytes, done) };
        Ok(())
    })
}

/// The same for a get.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_get_async(
    endpoint: warpline_endpoint,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    completion: warpline_completion,
    context: *mut c_void,
) -> warpline_status {
    using(endpoint, |it| {
        let done = completing(completion, context)?;
        // SAFETY: the crate's contract.
        unsafe { it.get_raw_async(from as u64, to as u64, bytes, done) };
        Ok(())
    })
}

/// Calls the completions of the copies that have finished, and never waits. `pending` gets the number that are
/// left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_endpoint_progress(
    endpoint: warpline_endpoint,
    pending: *mut usize,
) -> warpline_status {
    using(endpoint, |it| {
        // SAFETY: the crate's contract.
        unsafe { output(pending) }?;
        it.progress();
        // SAFETY: as above.
        unsafe { pending.write(it.pending()) };
        Ok(())
    })
}

/// Waits for all copies, and calls their completions.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_endpoint_flush(endpoint: warpline_endpoint) -> warpline_status {
    using(endpoint, |it| {
        it.flush();
        Ok(())
    })
}
