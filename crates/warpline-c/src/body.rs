//! Calling the caller's bodies, and the calls that a GPU body makes.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, fn_addr_eq};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use warpline::access::AnyView;
use warpline::device::DeviceError;
use warpline::{BodyError, Gpu};

use crate::argument::{array, null, output};
use crate::data::warpline_view;
use crate::kernel::warpline_call;
use crate::status::warpline_status::{WARPLINE_NOT_ALLOWED, WARPLINE_TASK_FAILED};
use crate::status::{Failure, Result, call_back, guard, warpline_status};

/// A task's body. `views` has one for each access, in order, and lasts until the body returns.
///
/// It returns 0, or else fails its task. For a message, it returns the status of `warpline_fail`, or that of
/// any call that it has just made. It must not throw or jump out.
pub type warpline_body =
    Option<unsafe extern "C" fn(context: *mut c_void, views: *const warpline_view) -> c_int>;

type Function = unsafe extern "C" fn(*mut c_void, *const warpline_view) -> c_int;

/// Gets a context that no callback will use again.
pub type warpline_release = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// The caller's pointer for its callbacks. It is released with its last clone.
#[derive(Clone)]
pub struct Context {
    pointer: *mut c_void,
    owner: Option<Arc<Owner>>,
}

struct Owner {
    pointer: Cell<*mut c_void>,
    release: warpline_release,
    /// Aligned as `malloc` does.
    copy: UnsafeCell<SmallVec<[MaybeUninit<u128>; 4]>>,
}

// SAFETY: the header says that callbacks run on any thread, and only they follow the pointer.
unsafe impl Send for Context {}

// SAFETY: as above.
unsafe impl Sync for Context {}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the crate's contract.
            unsafe { release(self.pointer.get()) };
        }
    }
}

#[allow(clippy::arc_with_non_send_sync, reason = "an owner is not changed once it is shared")]
impl Context {
    #[inline]
    pub fn new(pointer: *mut c_void, release: warpline_release) -> Self {
        let owner =
            release.map(|_| Owner { pointer: pointer.into(), release, copy: Default::default() });
        Self { pointer, owner: owner.map(Arc::new) }
    }

    /// A pointer to a copy of the bytes.
    ///
    /// # Safety
    ///
    /// The crate's contract.
    pub unsafe fn copy_of(
        pointer: *mut c_void,
        size: usize,
        release: warpline_release,
    ) -> Result<Self> {
        // SAFETY: the crate's contract.
        let bytes = unsafe { array(pointer.cast::<MaybeUninit<u8>>(), size, "the context") }?;
        let copy =
            UnsafeCell::new(smallvec![MaybeUninit::uninit(); size.div_ceil(size_of::<u128>())]);
        let owner = Arc::new(Owner { pointer: Cell::default(), release, copy });
        // SAFETY: nothing else has the owner yet, and the copy has room.
        unsafe {
            owner.pointer.set((*owner.copy.get()).as_mut_ptr().cast());
            ptr::copy_nonoverlapping(bytes.as_ptr(), owner.pointer.get().cast(), size);
        }
        Ok(Self { pointer: owner.pointer.get(), owner: Some(owner) })
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    pub fn is_released_by(&self, release: warpline_release) -> bool {
        let own = self.owner.as_ref().and_then(|owner| owner.release);
        own.zip(release).is_some_and(|(own, given)| fn_addr_eq(own, given))
    }
}

pub struct Body {
    pub function: Function,
    pub context: Context,
}

/// The GPU body that a thread is running.
struct Running<'a, 'g, 'v> {
    gpu: &'a mut Gpu<'g>,
    views: &'a [AnyView<'v>],
}

thread_local! {
    /// Null, or a [`Running`] on the stack of [`Body::on_gpu`].
    static RUNNING: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

impl Body {
    #[inline]
    pub fn call(&self, views: &[AnyView<'_>]) -> Result {
        let views: SmallVec<[warpline_view; 8]> = views.iter().map(Into::into).collect();
        // SAFETY: the crate's contract.
        call_back(|| unsafe { (self.function)(self.context.pointer(), views.as_ptr()) })
    }

    #[inline]
    pub fn on_gpu(&self, gpu: &mut Gpu<'_>, views: &[AnyView<'_>]) -> Result {
        struct Restore(*mut ());

        impl Drop for Restore {
            fn drop(&mut self) {
                RUNNING.set(self.0);
            }
        }

        let mut running = Running { gpu, views };
        let _restore = Restore(RUNNING.replace((&raw mut running).cast()));
        self.call(views)
    }
}

#[inline]
fn in_gpu_body(code: impl FnOnce(&mut Running<'_, '_, '_>) -> Result) -> warpline_status {
    guard(|| {
        // SAFETY: see `RUNNING`. No `code` calls back, so this is the only reference.
        let running = unsafe { RUNNING.get().cast::<Running<'_, '_, '_>>().as_mut() };
        code(running.ok_or_else(|| {
            Failure::new(WARPLINE_NOT_ALLOWED, "this thread is not in a GPU body")
        })?)
    })
}

fn failure_of(error: BodyError) -> Failure {
    error
        .downcast::<DeviceError>()
        .map_or_else(|other| Failure::new(WARPLINE_TASK_FAILED, other), |it| (*it).into())
}

/// In a GPU body: queues a kernel. Short ones reach the driver in a graph with those of other tasks, which costs
/// less than a launch each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_gpu_launch(call: *const warpline_call) -> warpline_status {
    // SAFETY: the crate's contract, which covers the kernel.
    in_gpu_body(|Running { gpu, views }| unsafe {
        let call = call.as_ref().ok_or_else(|| null("the call"))?;
        call.read(views.len())?.launch(gpu, views).map_err(failure_of)
    })
}

/// In a GPU body: its `cudaStream_t`, for `<<<...>>>` and for libraries. The task ends with the last work that the
/// body queues on it. In a recording it is being captured, so do not wait for it.
///
/// The library cannot see whether those calls succeed. After `<<<...>>>`, fail the body if `cudaGetLastError` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_gpu_stream(stream: *mut *mut c_void) -> warpline_status {
    in_gpu_body(|running| {
        // SAFETY: the crate's contract.
        *unsafe { output(stream) }? = running.gpu.stream().raw();
        Ok(())
    })
}

/// In a GPU body: scratch memory for the work that it queues next. A later call may replace it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_gpu_workspace(
    bytes: usize,
    memory: *mut *mut c_void,
) -> warpline_status {
    in_gpu_body(|running| {
        // SAFETY: the crate's contract.
        *unsafe { output(memory) }? = running.gpu.workspace(bytes).map_err(failure_of)?;
        Ok(())
    })
}

/// In a GPU body: a word on the device that starts at 0. If the task leaves anything else in it, the task fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_gpu_status(word: *mut *mut c_int) -> warpline_status {
    in_gpu_body(|running| {
        let explain = |value| format!("its status word is {value}").into();
        // SAFETY: the crate's contract.
        *unsafe { output(word) }? = running.gpu.status(explain).map_err(failure_of)?.ptr();
        Ok(())
    })
}
