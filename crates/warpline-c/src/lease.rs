//! Lending data on a device to the caller's own stream.

use std::ffi::c_void;
use std::sync::Arc;

use warpline::access::AnyAccess;
use warpline::device::Stream;
use warpline::{Lease, Runtime};

use crate::access::{Accesses, warpline_access};
use crate::argument::{null, output};
use crate::data::warpline_view;
use crate::device::{self, stream_on, warpline_device};
use crate::handle::Table;
use crate::runtime::{RUNTIMES, warpline_runtime};
use crate::status::{guard, warpline_status};

static LEASES: Table<Open> = Table::new("lease");

/// A lease with what it borrows, which is dropped after it.
struct Open {
    _lease: Lease<'static, Vec<AnyAccess<'static>>>,
    _borrowed: Arc<(Arc<Runtime>, Accesses, Stream)>,
}

// SAFETY: a shared reference reaches no field, and any thread may end a lease.
unsafe impl Sync for Open {}

/// Data that is kept in place on a device for your own stream.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_lease {
    pub id: u64,
}

/// Brings data to one of the runtime's devices for work that you queue on `stream`, a `cudaStream_t` or null.
/// `views` gets one for each access.
///
/// It is ordered like a task, and the stream waits for the tasks before it. Like a lock, it holds up the tasks
/// that conflict with it, so release it before you wait for them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_lease_acquire(
    runtime: warpline_runtime,
    accesses: *const warpline_access,
    access_count: usize,
    device: warpline_device,
    stream: *mut c_void,
    views: *mut warpline_view,
    lease: *mut warpline_lease,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract.
        let (handle, accesses, stream) = unsafe {
            (
                output(lease)?,
                Accesses::new(accesses, access_count)?,
                stream_on(&device::get(device)?, stream)?,
            )
        };
        if access_count > 0 && views.is_null() {
            return Err(null("the array of views"));
        }
        let borrowed = Arc::new((RUNTIMES.get(runtime.id)?, accesses, stream));
        // SAFETY: the references go only to the lease, which is dropped before `borrowed`.
        let (rt, accesses, stream): &'static _ = unsafe { &*Arc::as_ptr(&borrowed) };
        let mut lease = rt.lease(accesses.list()?.into_vec(), stream)?;
        // The caller cannot queue work on a simulated device, and uses the memory at once.
        if !stream.device().is_cuda() {
            stream.synchronize()?;
        }
        for (index, view) in lease.views().iter().enumerate() {
            // SAFETY: the crate's contract.
            unsafe { views.add(index).write(view.into()) };
        }
        handle.id = LEASES.insert(Open { _lease: lease, _borrowed: borrowed });
        Ok(())
    })
}

/// Later tasks follow all that is queued on the lease's stream by now.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_lease_release(lease: warpline_lease) -> warpline_status {
    guard(|| LEASES.release(lease.id))
}
