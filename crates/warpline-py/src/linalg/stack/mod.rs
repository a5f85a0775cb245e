//! The calls on stacks of matrices, which are NumPy's arrays or a GPU's.
//!
//! The caller makes the outputs. They are complete when a call returns.

mod operand;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use warpline::Region;
use warpline::device::{DeviceError, Stream};
use warpline_linalg::{Error, Scalar, Stack, Triangle, c32, c64};

use super::Object;
use crate::error::{Exception, Result};
use crate::runtime::Runtime;
use operand::Operand;

/// Each takes its operands in the order of the method of [`Stack`].
#[derive(Clone, Copy)]
enum Operation {
    Solve { allows_singular: bool },
    Slogdet { allows_singular: bool },
    Cholesky,
    Qr,
    Eigh(Triangle),
    Svd,
    Lstsq { rcond: Option<f64> },
    Matmul,
}

/// Without a `b`, it gives the inverses.
#[pyfunction]
pub fn stack_solve(
    rt: &Runtime,
    a: Object,
    b: Option<Object>,
    x: Object,
    allows_singular: bool,
) -> Result<()> {
    call(rt, Operation::Solve { allows_singular }, [&[Some(a), b], &[Some(x)], &[]]).map(drop)
}

#[pyfunction]
pub fn stack_slogdet(
    rt: &Runtime,
    a: Object,
    sign: Object,
    log: Object,
    allows_singular: bool,
) -> Result<()> {
    call(rt, Operation::Slogdet { allows_singular }, [&[Some(a)], &[Some(sign)], &[Some(log)]])
        .map(drop)
}

#[pyfunction]
pub fn stack_cholesky(rt: &Runtime, a: Object, lower: Object) -> Result<()> {
    call(rt, Operation::Cholesky, [&[Some(a)], &[Some(lower)], &[]]).map(drop)
}

#[pyfunction]
pub fn stack_qr(rt: &Runtime, a: Object, q: Option<Object>, r: Object) -> Result<()> {
    call(rt, Operation::Qr, [&[Some(a)], &[q, Some(r)], &[]]).map(drop)
}

#[pyfunction]
pub fn stack_eigh(
    rt: &Runtime,
    a: Object,
    is_upper: bool,
    w: Object,
    v: Option<Object>,
) -> Result<()> {
    let triangle = if is_upper { Triangle::Upper } else { Triangle::Lower };
    call(rt, Operation::Eigh(triangle), [&[Some(a)], &[v], &[Some(w)]]).map(drop)
}

#[pyfunction]
pub fn stack_svd(
    rt: &Runtime,
    a: Object,
    s: Object,
    u: Option<Object>,
    vt: Option<Object>,
) -> Result<()> {
    call(rt, Operation::Svd, [&[Some(a)], &[u, vt], &[Some(s)]]).map(drop)
}

/// Returns the ranks. The residuals are norms.
#[pyfunction]
pub fn stack_lstsq(
    rt: &Runtime,
    a: Object,
    b: Object,
    rcond: Option<f64>,
    x: Object,
    residuals: Object,
    s: Object,
) -> Result<Vec<usize>> {
    call(
        rt,
        Operation::Lstsq { rcond },
        [&[Some(a), Some(b)], &[Some(x)], &[Some(residuals), Some(s)]],
    )
}

#[pyfunction]
pub fn stack_matmul(rt: &Runtime, a: Object, b: Object, c: Object) -> Result<()> {
    call(rt, Operation::Matmul, [&[Some(a), Some(b)], &[Some(c)], &[]]).map(drop)
}

/// `arrays` are the inputs, the outputs and the real outputs.
fn call(rt: &Runtime, operation: Operation, arrays: [&[Option<Object>]; 3]) -> Result<Vec<usize>> {
    let py = arrays[0][0].as_ref().expect("there is an `a`").py();
    let (mut stream, mut owners, mut operands) =
        (None::<Stream>, Vec::new(), [const { Vec::new() }; 3]);
    let mut open_stream = || {
        if stream.is_none() {
            let device = rt.get()?.devices().into_iter().next().filter(|device| device.is_cuda());
            let device =
                device.ok_or_else(|| PyTypeError::new_err("a GPU's array needs its GPU"))?;
            stream = Some(device.stream()?);
        }
        Ok(stream.as_ref().map(|it| (it.raw() as u64, it.device().id())).expect("it is open"))
    };
    for (role, arrays) in arrays.into_iter().enumerate() {
        for array in arrays.iter().flatten() {
            let (operand, owner) = Operand::new(array, role > 0, &mut open_stream)?;
            operands[role].push(operand);
            owners.push(owner);
        }
    }
    let a = operands[0][0];
    let (typed, real): (Typed, _) = match a.dtype {
        "float32" => (run::<f32>, "float32"),
        "complex64" => (run::<c32>, "float32"),
        "complex128" => (run::<c64>, "float64"),
        _ => (run::<f64>, "float64"),
    };
    let own = if a.dtype.starts_with("complex") { a.dtype } else { real };
    for (operands, expected) in operands.iter().zip([own, own, real]) {
        if let Some(Operand { dtype, .. }) = operands.iter().find(|each| each.dtype != expected) {
            return Err(PyTypeError::new_err(format!("expected {expected}, not {dtype}")).into());
        }
    }
    let elements: usize = operands.iter().flatten().map(|each| each.elements()).sum();
    // SAFETY: the types have been checked, the owners outlive the call, and the outputs are new.
    let job = |rt: &_| unsafe { typed(rt, operation, &operands, stream.as_ref()) };
    rt.run(py, elements as f64 * a.side() as f64, job)
}

type Typed = unsafe fn(
    &warpline::Runtime,
    Operation,
    &[Vec<Operand>; 3],
    Option<&Stream>,
) -> Result<Vec<usize>>;

/// # Safety
///
/// As for [`Operand::stack`], until this returns.
unsafe fn run<T: Scalar>(
    rt: &warpline::Runtime,
    operation: Operation,
    [inputs, outputs, reals]: &[Vec<Operand>; 3],
    stream: Option<&Stream>,
) -> Result<Vec<usize>> {
    let (mut adopted, mut adopted_reals, mut culprit) = (Vec::new(), Vec::new(), "a");
    let result = rt.scope(|scope| {
        // SAFETY: the caller's promise.
        let (inputs, outputs, reals) = unsafe {
            (
                stacks::<T>(scope, inputs, stream, &mut adopted)?,
                stacks::<T>(scope, outputs, stream, &mut adopted)?,
                stacks::<T::Real>(scope, reals, stream, &mut adopted_reals)?,
            )
        };
        compute(operation, &inputs, &outputs, &reals).inspect_err(|error| {
            let (index, cause) = match error {
                Error::InStack { index, cause } => (*index, &**cause),
                _ => (0, error),
            };
            let check = |b: &Stack<'_, T>| b.slice(index..index + 1)?.check_finite();
            if matches!(cause, Error::NotFinite { .. })
                && inputs.get(1).map(check).is_some_and(|it| it.is_err())
            {
                culprit = "b";
            }
        })
    });
    let returned = stream.map_or(Ok(()), |stream| give_back(rt, (adopted, adopted_reals), stream));
    result
        .and_then(|ranks| Ok(returned.map(|()| ranks)?))
        .map_err(|error| Exception::from_linalg(error, culprit))
}

/// # Safety
///
/// As for [`Operand::stack`].
unsafe fn stacks<'s, T: Scalar>(
    scope: &'s warpline::Scope<'s, '_>,
    operands: &[Operand],
    stream: Option<&Stream>,
    adopted: &mut Vec<Region<'static, T>>,
) -> Result<Vec<Stack<'s, T>>, Error> {
    let each = operands.iter().map(|operand| {
        // SAFETY: the caller's promise.
        let (stack, region) = unsafe { operand.stack(scope, stream) }?;
        adopted.extend(region);
        Ok(stack)
    });
    each.collect()
}

/// Waits until no task uses the GPU's arrays, and they hold what was written.
fn give_back<T: Scalar>(
    rt: &warpline::Runtime,
    (regions, reals): (Vec<Region<'_, T>>, Vec<Region<'_, T::Real>>),
    stream: &Stream,
) -> warpline::Result<()> {
    let accesses = (
        Vec::from_iter(regions.iter().map(Region::update)),
        Vec::from_iter(reals.iter().map(Region::update)),
    );
    let leased = rt.lease(accesses, stream).map(drop);
    // After a failure, other tasks may still run, and dropping the handles starts their write-back.
    drop((regions, reals));
    let leased = leased.inspect_err(|_| drop(rt.wait()));
    leased.and(stream.synchronize().map_err(DeviceError::into))
}

fn compute<T: Scalar>(
    operation: Operation,
    inputs: &[Stack<'_, T>],
    outputs: &[Stack<'_, T>],
    reals: &[Stack<'_, T::Real>],
) -> Result<Vec<usize>, Error> {
    let a = &inputs[0];
    match operation {
        Operation::Solve { allows_singular } => {
            a.solve(inputs.get(1), &outputs[0], allows_singular)
        }
        Operation::Slogdet { allows_singular } => {
            a.slogdet(&outputs[0], &reals[0], allows_singular)
        }
        Operation::Cholesky => a.cholesky(&outputs[0]),
        Operation::Qr => a.qr(outputs.iter().nth_back(1), &outputs[outputs.len() - 1]),
        Operation::Eigh(triangle) => a.eigh(Some(triangle), &reals[0], outputs.first()),
        Operation::Svd => a.svd(&reals[0], outputs.first().zip(outputs.get(1))),
        Operation::Matmul => a.matmul(&inputs[1], &outputs[0]),
        Operation::Lstsq { rcond } => {
            return a.lstsq(&inputs[1], rcond, &outputs[0], &reals[0], &reals[1]);
        }
    }
    .map(|()| Vec::new())
}
