//! Tasks that are a CUDA kernel and its arguments. On a GPU they keep no Python object.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use warpline::{Argument, CudaCall, CudaKernel, Launch, Place, Submitter};

use super::body::Body;
use super::region::{Region, dtype_named};
use super::scalar;
use super::submit::{Operands, Options, Use, submit};
use crate::dtype::Dtype;
use crate::error::{DeviceError, Result};

/// That of a [`CudaCall`].
const MAX_ARGUMENTS: usize = 16;

/// CUDA source or an image, which is compiled and loaded once.
#[pyclass(frozen, module = "warpline._core")]
pub struct KernelCode(Arc<CudaKernel>);

#[pymethods]
impl KernelCode {
    #[new]
    fn new(name: &str, code: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(match code.cast::<PyBytes>() {
            Ok(image) => CudaKernel::from_owned_image(name, image.as_bytes().into()),
            Err(_) => CudaKernel::from_owned_source(name, code.extract()?),
        })))
    }
}

enum Kind {
    /// `void*` has no type.
    Pointer(Option<&'static Dtype>, Use),
    Scalar(&'static Dtype),
    /// That of the access with this index. The caller passes nothing for it.
    Pitch(usize),
}

/// The name, the type, the mode of a pointer, and the access whose pitch it is.
type Declared = (String, Option<String>, Option<String>, Option<usize>);

/// A kernel with its parameters and its options.
#[pyclass(frozen, module = "warpline._core")]
pub struct KernelTask {
    kernel: Arc<CudaKernel>,
    parameters: Vec<(String, Kind)>,
    /// A bit for each access whose pitch the kernel gets.
    pitched: u32,
    options: Options,
    /// Makes the call of the CPU's [`Body`] from the arguments.
    cpu: Option<Py<PyAny>>,
}

/// A name that tasks need not copy.
fn interned(name: &str) -> Cow<'static, str> {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().expect("nothing panics under the lock");
    let name = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
    names.insert(name);
    name.into()
}

fn dimensions<T: TryFrom<u64> + From<u8>>(given: &Bound<'_, PyAny>) -> Option<[T; 3]> {
    let length = |each: &Bound<'_, PyAny>| each.extract::<u64>().ok()?.try_into().ok();
    let mut lengths = [1, 1, 1].map(T::from);
    match given.cast::<PyTuple>() {
        Ok(tuple) if (1..=3).contains(&tuple.len()) => {
            for (to, each) in lengths.iter_mut().zip(tuple.iter_borrowed()) {
                *to = length(&each)?;
            }
        }
        _ => lengths[0] = length(given)?,
    }
    Some(lengths)
}

impl KernelTask {
    fn region<'py>(
        &self,
        data: &Bound<'py, PyAny>,
        dtype: Option<&Dtype>,
        access: usize,
    ) -> PyResult<Bound<'py, Region>> {
        let found = data.getattr(intern!(data.py(), "_region")).ok();
        let Some(region) = found.and_then(|region| region.cast_into::<Region>().ok()) else {
            let given = data.get_type().name()?;
            return Err(PyTypeError::new_err(format!("it must be Data, not {given}")));
        };
        let given = region.get().dtype;
        if let Some(dtype) = dtype.filter(|dtype| dtype.dlpack != given.dlpack) {
            let message = format!("it points to {}, and the data is {}", dtype.name, given.name);
            return Err(PyTypeError::new_err(message));
        }
        if self.pitched & 1 << access == 0 && !region.get().is_contiguous()? {
            return Err(PyValueError::new_err("the data has gaps between its rows: use `pitches`"));
        }
        Ok(region)
    }

    fn prepare<'py>(
        &self,
        shape: Launch,
        args: &Bound<'py, PyTuple>,
    ) -> Result<(CudaCall, Operands<'py>)> {
        let (py, name) = (args.py(), self.kernel.name());
        let expected = self.parameters.iter().filter(|each| !matches!(each.1, Kind::Pitch(_)));
        if expected.clone().count() != args.len() {
            let names = expected.map(|each| &*each.0).collect::<Vec<_>>().join(", ");
            let message = format!("kernel `{name}` takes ({names}), and got {}", args.len());
            return Err(PyTypeError::new_err(message).into());
        }
        let (mut values, mut operands) = ([scalar::Bytes::default(); MAX_ARGUMENTS], Vec::new());
        let (mut arguments, mut given) = ([Argument::Pointer(0); MAX_ARGUMENTS], args.iter());
        for (((parameter, kind), value), to) in
            self.parameters.iter().zip(&mut values).zip(&mut arguments)
        {
            let explain = |error: PyErr| {
                let of =
                    if let Kind::Scalar(it) = kind { format!(" ({})", it.name) } else { "".into() };
                let message = format!("`{parameter}`{of} of kernel `{name}`: {}", error.value(py));
                PyErr::from_type(error.get_type(py), message)
            };
            let mut next = || given.next().expect("they have been counted");
            *to = match *kind {
                Kind::Pitch(access) => Argument::Pitch(access),
                Kind::Scalar(dtype) => {
                    *value = scalar::convert(&next(), dtype).map_err(explain)?;
                    Argument::Value(&value[..dtype.bytes()])
                }
                Kind::Pointer(dtype, mode) => {
                    let access = operands.len();
                    operands.push((self.region(&next(), dtype, access).map_err(explain)?, mode));
                    Argument::Pointer(access)
                }
            };
        }
        let arguments = arguments[..self.parameters.len()].iter().copied();
        Ok((CudaCall::new(self.kernel.clone(), shape, arguments)?, Operands(operands)))
    }
}

#[pymethods]
impl KernelTask {
    #[new]
    fn new(
        code: &KernelCode,
        parameters: Vec<Declared>,
        place: Option<i64>,
        priority: i32,
        cpu: Option<Py<PyAny>>,
    ) -> Result<Self> {
        let (kernel, mut pitched) = (code.0.clone(), 0);
        if parameters.len() > MAX_ARGUMENTS {
            let message = format!("a kernel may have at most {MAX_ARGUMENTS} parameters");
            return Err(PyValueError::new_err(message).into());
        }
        let parameters = parameters.into_iter().map(|(name, dtype, mode, pitch_of)| {
            let kind = match (pitch_of.filter(|&access| access < MAX_ARGUMENTS), mode) {
                (Some(access), _) => {
                    pitched |= 1 << access;
                    Kind::Pitch(access)
                }
                (None, Some(mode)) => Kind::Pointer(
                    dtype.as_deref().map(dtype_named).transpose()?,
                    Use::named(&mode)?,
                ),
                (None, None) => Kind::Scalar(dtype_named(dtype.as_deref().unwrap_or("void"))?),
            };
            Ok((name, kind))
        });
        let parameters = parameters.collect::<Result<_>>()?;
        let options = Options::new(interned(kernel.name()), place, priority);
        Ok(Self { kernel, parameters, pitched, options, cpu })
    }

    fn submit(
        &self,
        grid: &Bound<'_, PyAny>,
        block: &Bound<'_, PyAny>,
        args: &Bound<'_, PyTuple>,
        shared_mem: u32,
    ) -> Result<()> {
        let (py, options, name) = (args.py(), &self.options, &self.options.name);
        let Some((grid, block)) = dimensions(grid).zip(dimensions(block)) else {
            let expected = "each be a count, or a tuple of one to three";
            let message = format!("the grid {grid} and the block {block} must {expected}");
            return Err(PyValueError::new_err(message).into());
        };
        let (call, operands) =
            self.prepare(Launch::new(grid, block).shared_bytes(shared_mem), args)?;
        let (shared, accesses) = (operands.shared(name)?, operands.accesses(name)?);
        let (rt, on_gpu) =
            (shared.get()?, options.place != Some(Place::Cpu) && shared.has_gpu(py)?);
        let on_cpu = match &self.cpu {
            _ if on_gpu => None,
            Some(make) => Some(Body::new(make.bind(py).call1((args,))?, shared)),
            None => {
                let message = format!("kernel `{name}` needs a GPU, or a function for `cpu`");
                return Err(DeviceError::new_err(message).into());
            }
        };
        let try_submit = || {
            let task = options.apply(Submitter::task(rt, &accesses[..]));
            // SAFETY: the arguments have the declared types. The rest is up to the kernel's author, as in CuPy.
            let task = unsafe { task.gpu_call(call.clone()) };
            match on_cpu.clone() {
                Some(body) => task.cpu(move |views| body.clone().run(&views, None)).try_submit(),
                None => task.try_submit(),
            }
        };
        submit(py, shared, try_submit)
    }
}
