//! Calls of cuSOLVER from a [`Queue`]. Its functions are looked up at each call, which takes far less
//! time than any of them.

use std::ffi::c_void;

use warpline::BodyError;
use warpline::device::Library;

use super::device::{DeviceStack, Queue};
use crate::Scalar;
use crate::kernels::cuda::BodyResult;
use crate::norms::is_f32;

/// The most elements of an operand of [`Queue::reflect`], since cuSOLVER counts them in 32 bits.
pub(crate) const MAX_PANEL: usize = 1 << 30;

/// Calls a function of cuSOLVER with the stream's handle. The arguments have its exact types.
macro_rules! cusolver {
    (@inferred $arg:expr) => { _ };
    ($queue:expr, $prefix:expr, $name:expr, $($arg:expr),*) => {{
        let address = $crate::stack::cusolver::function($prefix, $name)?;
        let call = |handle: *mut std::ffi::c_void| {
            // SAFETY: see the top of `stack/device.rs`.
            unsafe {
                let function: unsafe extern "C" fn(_, $(cusolver!(@inferred $arg)),*) -> u32 =
                    std::mem::transmute(address);
                function(handle, $($arg),*)
            }
        };
        $queue.gpu.stream().cusolver(concat!("cuSOLVER ", $name), call)?
    }};
}

/// The same for its 64-bit API, with workspaces. `last` follows the status.
macro_rules! cusolver_x {
    ($queue:expr, $name:literal($($arg:expr),*), $info:expr $(, last $last:expr)?) => {{
        let (params, mut device, mut host) = ($queue.settings()?.params, 0usize, 0usize);
        let sizes = (&raw mut device, &raw mut host);
        cusolver!($queue, "X", concat!($name, "_bufferSize"), params, $($arg,)* sizes.0, sizes.1);
        if let Some(workspace) = $queue.library_workspace(device)? {
            let mut on_host = vec![0u8; host];
            let at = on_host.as_mut_ptr();
            cusolver!($queue, "X", $name, params, $($arg,)* workspace, device, at, host, $info $(, $last)?);
            if host > 0 {
                $queue.gpu.stream().synchronize()?;
            }
        }
    }};
}

pub(crate) use {cusolver, cusolver_x};

pub(crate) fn function(prefix: &str, name: &str) -> Result<*const c_void, BodyError> {
    Ok(Library::Cusolver.function(&format!("cusolverDn{prefix}{name}"))?)
}

/// The letter of BLAS for a type.
pub(crate) fn letter<T: Scalar>() -> &'static str {
    [["D", "S"], ["Z", "C"]][usize::from(T::IS_COMPLEX)][usize::from(is_f32::<T>())]
}

/// Its `cudaDataType`.
pub(crate) fn data_type<T: Scalar>() -> i32 {
    4 * i32::from(T::IS_COMPLEX) + i32::from(!is_f32::<T>())
}

/// cuSOLVER's default settings, as the objects that its calls ask for.
pub(crate) struct Settings {
    pub params: *mut c_void,
    pub jacobi: *mut c_void,
}

impl Drop for Settings {
    fn drop(&mut self) {
        for (name, object) in [("Params", self.params), ("GesvdjInfo", self.jacobi)] {
            let _ = with_object("Destroy", name, object);
        }
    }
}

fn with_object(verb: &str, name: &str, argument: *mut c_void) -> BodyResult {
    type Function = unsafe extern "C" fn(*mut c_void) -> u32;
    let address = function(verb, name)?;
    // SAFETY: `Create` takes the place for an object, and `Destroy` an object or null.
    match unsafe { std::mem::transmute::<*const c_void, Function>(address)(argument) } {
        0 => Ok(()),
        code => Err(format!("cusolverDn{verb}{name} failed with status {code}").into()),
    }
}

impl<T: Scalar> Queue<'_, '_, T> {
    pub fn settings(&mut self) -> Result<&mut Settings, BodyError> {
        Library::Cusolver.load_for(self.gpu.device())?;
        self.gpu.state(|_| {
            let mut made = Settings { params: std::ptr::null_mut(), jacobi: std::ptr::null_mut() };
            with_object("Create", "Params", (&raw mut made.params).cast())?;
            with_object("Create", "GesvdjInfo", (&raw mut made.jacobi).cast()).map(|()| made)
        })
    }

    /// `c = Q c`, or `Qᴴ c`, for the reflectors in the columns of `v`. Both are column-major.
    pub fn reflect(
        &mut self,
        (v, taus): (DeviceStack, u64),
        adjoint: bool,
        c: DeviceStack,
        info: u64,
    ) -> BodyResult {
        const LEFT: i32 = 0;
        let prefix = &format!("{}{}", letter::<T>(), if T::IS_COMPLEX { "un" } else { "or" });
        let (op, int) = (i32::from(adjoint) * (1 + i32::from(T::IS_COMPLEX)), i32::try_from);
        let (m, n, k, mut len) = (int(c.rows)?, int(c.cols)?, int(v.cols)?, 0i32);
        let ((v, ldv), (c, ldc)) = ((v.address, int(v.pitch)?), (c.address, int(c.pitch)?));
        cusolver!(
            self,
            prefix,
            "mqr_bufferSize",
            LEFT,
            op,
            m,
            n,
            k,
            v,
            ldv,
            taus,
            c,
            ldc,
            &raw mut len
        );
        if let Some(work) = self.library_workspace(usize::try_from(len)? * size_of::<T>())? {
            cusolver!(
                self, prefix, "mqr", LEFT, op, m, n, k, v, ldv, taus, c, ldc, work, len, info
            );
        }
        Ok(())
    }
}
