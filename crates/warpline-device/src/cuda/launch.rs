//! Launching a kernel, which loads it the first time.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUfunction_attribute, CUjit_option};
use parking_lot::Mutex;

use super::Cuda;
use super::call::{SUCCESS, call, status};
use crate::backend::RawStream;
use crate::kernel::{ArgBytes, MAX_ARGS, check_launch};
use crate::stream::Callee;
use crate::{CudaKernel, DeferredLaunch, DeviceError, Launch, Result};

/// The kernels loaded in one context, by their keys.
#[derive(Default)]
pub(super) struct KernelCache {
    /// A direct-mapped cache that a launch reads without a lock. The first kernel in a slot keeps it.
    slots: [OnceLock<Arc<LoadedKernel>>; 32],
    all: Mutex<BTreeMap<u64, Arc<LoadedKernel>>>,
}

struct LoadedKernel {
    key: u64,
    module: usize,
    function: usize,
    parameter_bytes: Vec<usize>,
    /// The most dynamic shared memory that the function has been allowed.
    shared_bytes: Mutex<u32>,
}

/// A launch in the driver's terms.
pub(super) struct KernelCall<'a> {
    function: usize,
    shape: Launch,
    args: [*mut c_void; MAX_ARGS],
    borrowed: PhantomData<&'a [u8]>,
}

impl<'a> KernelCall<'a> {
    /// The arguments and the grid have been checked.
    #[inline]
    pub fn new(function: usize, shape: Launch, given: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut args = [null_mut(); MAX_ARGS];
        args.iter_mut().zip(given).for_each(|(pointer, arg)| *pointer = arg.as_ptr() as _);
        Self { function, shape, args, borrowed: PhantomData }
    }

    /// # Safety
    ///
    /// As for [`Stream::launch`](crate::Stream::launch), and the context is current.
    #[inline]
    pub unsafe fn launch(&mut self, stream: RawStream) -> Result<()> {
        let Launch { grid, block: [bx, by, bz], shared_bytes } = self.shape;
        let ([gx, gy, gz], args) = (grid.map(|blocks| blocks as u32), self.args.as_mut_ptr());
        let (function, stream) = (self.function as _, stream.0 as _);
        // SAFETY: there is one pointer of the right size for each parameter; the rest is the
        // caller's promise.
        unsafe {
            call!(cuLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                stream,
                args,
                null_mut()
            ))
        }
    }

    /// The result points into `self`.
    #[inline]
    pub fn as_node(&mut self) -> CUDA_KERNEL_NODE_PARAMS {
        let Launch { grid, block, shared_bytes } = self.shape;
        CUDA_KERNEL_NODE_PARAMS {
            func: self.function as _,
            gridDimX: grid[0] as u32,
            gridDimY: grid[1] as u32,
            gridDimZ: grid[2] as u32,
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared_bytes,
            kernelParams: self.args.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }
}

impl KernelCache {
    #[inline]
    fn slot(&self, key: u64) -> &OnceLock<Arc<LoadedKernel>> {
        &self.slots[key as usize % self.slots.len()]
    }

    /// The function of a kernel that has been loaded.
    #[inline]
    fn function(&self, key: u64) -> Option<usize> {
        match self.slot(key).get() {
            Some(loaded) if loaded.key == key => Some(loaded.function),
            _ => self.all.lock().get(&key).map(|loaded| loaded.function),
        }
    }
    /// Needs the context to be current and idle.
    pub fn unload(self) {
        for function in self.all.into_inner().into_values() {
            // SAFETY: the module is ours, and every stream that used it is gone.
            unsafe { status!(cuModuleUnload(function.module as _)) };
        }
    }
}

impl LoadedKernel {
    /// Beyond 48 KiB a function must opt in, and its static shared memory counts towards that.
    fn allow_shared(&self, bytes: u32) -> Result<()> {
        let mut allowed = self.shared_bytes.lock();
        if bytes > *allowed {
            let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded in the current context.
            unsafe {
                call!(cuFuncSetAttribute(self.function as _, attribute, bytes.cast_signed()))
            }?;
            *allowed = bytes;
        }
        Ok(())
    }
}

impl Cuda {
    /// # Safety
    ///
    /// As for [`Stream::launch`](crate::Stream::launch).
    #[inline]
    pub(super) unsafe fn launch_kernel(
        &self,
        stream: RawStream,
        kernel: &CudaKernel,
        shape: Launch,
        args: &[ArgBytes<'_>],
    ) -> Result<()> {
        let _current = self.enter()?;
        let key = kernel.key();
        let looked_up;
        let slot = self.kernels.slot(key);
        let function = match slot.get() {
            Some(function) if function.key == key => function,
            _ => {
                // SAFETY: the caller's promise.
                looked_up = unsafe { self.look_up(kernel) }?;
                slot.get_or_init(|| looked_up.clone());
                &looked_up
            }
        };
        check_launch(kernel, &function.parameter_bytes, shape, args)?;
        if shape.shared_bytes > 0 {
            function.allow_shared(shape.shared_bytes)?;
        }
        let args = args.iter().map(|arg| arg.bytes);
        // SAFETY: the caller's promise.
        unsafe { KernelCall::new(function.function, shape, args).launch(stream) }
    }

    #[inline]
    pub(super) fn call_of<'a>(&self, launch: &'a DeferredLaunch) -> Result<KernelCall<'a>> {
        let Callee::Kernel(key) = launch.callee else {
            return Err(DeviceError::Unsupported { device: self.id, what: "host code" });
        };
        let function = self.kernels.function(key).expect("a deferred kernel has been launched");
        Ok(KernelCall::new(function, launch.shape, launch.args()))
    }

    /// Whether a kernel that has been launched runs in clusters of blocks. Only some grids suit it then.
    ///
    /// # Safety
    ///
    /// The context is current.
    pub(super) unsafe fn has_clusters(&self, key: u64) -> Result<bool> {
        let (function, mut width) = (self.kernels.function(key).unwrap_or(0), 0);
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH;
        // SAFETY: `width` is writable, and the driver refuses a null function.
        unsafe { call!(cuFuncGetAttribute(&mut width, attribute, function as _)) }?;
        Ok(width > 0)
    }

    /// # Safety
    ///
    /// As for `look_up`.
    pub(super) unsafe fn function(&self, kernel: &CudaKernel) -> Result<usize> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.look_up(kernel) }?.function)
    }

    /// # Safety
    ///
    /// The context is current, and a binary image is whole: the driver takes no length.
    unsafe fn look_up(&self, kernel: &CudaKernel) -> Result<Arc<LoadedKernel>> {
        Ok(match self.kernels.all.lock().entry(kernel.key()) {
            Entry::Occupied(known) => known.get().clone(),
            // SAFETY: the caller's promise.
            Entry::Vacant(new) => new.insert(Arc::new(unsafe { self.load(kernel) }?)).clone(),
        })
    }

    /// # Safety
    ///
    /// As for `look_up`.
    #[cold]
    unsafe fn load(&self, kernel: &CudaKernel) -> Result<LoadedKernel> {
        let failed = |log| DeviceError::Load { kernel: kernel.name().into(), log };
        let name = CString::new(kernel.name()).map_err(|error| failed(error.to_string()))?;
        // The copy aligns the image, and ends PTX with a NUL.
        let image = kernel.compile(self.info().capability)?;
        let mut aligned = vec![0u64; image.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut aligned)[..image.len()].copy_from_slice(&image);

        let mut log = [0u8; 4096];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), (log.len() - 1) as _];
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: two options with their values; the log keeps its last NUL.
        unsafe {
            call!(cuModuleLoadDataEx(
                &mut module,
                aligned.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr()
            ))
        }
        .map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            failed(format!("{error}\n{log}").trim_end().into())
        })?;
        // SAFETY: the module was just loaded, and nothing else knows it.
        let found = unsafe { call!(cuModuleGetFunction(&mut function, module, name.as_ptr())) };
        if let Err(error) = found {
            let module = module as usize;
            // SAFETY: as above.
            self.outside_captures(move || _ = unsafe { status!(cuModuleUnload(module as _)) });
            return Err(failed(format!(
                "{error}; is there such a function, and is it extern \"C\"?"
            )));
        }
        let parameter_bytes = (0..)
            .map_while(|index| {
                let (mut offset, mut bytes) = (0, 0);
                // SAFETY: the results are writable. An index past the last parameter is an error.
                let code = unsafe {
                    status!(cuFuncGetParamInfo(function, index, &mut offset, &mut bytes))
                };
                (code == SUCCESS).then_some(bytes)
            })
            .collect();
        let (module, function) = (module as usize, function as usize);
        Ok(LoadedKernel {
            key: kernel.key(),
            module,
            function,
            parameter_bytes,
            shared_bytes: Mutex::new(0),
        })
    }
}
