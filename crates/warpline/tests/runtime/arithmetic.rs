//! Small tasks with both bodies, which run on the runtime's device if it has one.

use warpline::{BodyError, CudaKernel, Data, Gpu, Launch, Region};

const SOURCE: &str = include_str!("arithmetic.cu");
pub static FILL: CudaKernel = CudaKernel::from_source("fill", SOURCE);
pub static ADD: CudaKernel = CudaKernel::from_source("add", SOURCE);
pub static INCREMENT: CudaKernel = CudaKernel::from_source("increment", SOURCE);
pub static SUM_EACH: CudaKernel = CudaKernel::from_source("sum_each", SOURCE);
pub static INCREMENT_EACH: CudaKernel = CudaKernel::from_source("increment_each", SOURCE);
pub static IS_BELOW: CudaKernel = CudaKernel::from_source("is_below", SOURCE);
pub static SPIN: CudaKernel = CudaKernel::from_source("spin", SOURCE);
pub static CRASH: CudaKernel = CudaKernel::from_source("crash", SOURCE);

pub const ONE_THREAD: Launch = Launch::new([1, 1, 1], [1, 1, 1]);

/// Some milliseconds. A kernel must never wait for the host instead: the tests share a context,
/// and loading a kernel or freeing memory may wait for all of it.
pub const A_WHILE: i64 = 20_000_000;

pub type Vector<'a> = Data<'a, u32>;

/// The error of a task that [`fail`] submitted.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("status {0}")]
pub struct Status(pub i32);

pub fn fill(y: &Vector<'_>, value: u32) {
    let n = y.len();
    let task = y.runtime().task(y.write()).name("fill").cpu(move |y| y.fill(value));
    // SAFETY: the kernel writes `n` elements.
    task.gpu(move |gpu, y| unsafe { gpu.launch(&FILL, n, (y, value, n)) }).submit().unwrap();
}

/// `y += x`
pub fn add(x: &Vector<'_>, y: &Vector<'_>) {
    let n = x.len().min(y.len());
    let task = y.runtime().task((x.read(), y.update())).name("add");
    task.cpu(|(x, y)| y.iter_mut().zip(x).for_each(|(y, x)| *y = y.wrapping_add(*x)))
        // SAFETY: both vectors have `n` elements.
        .gpu(move |gpu, (x, y)| unsafe { gpu.launch(&ADD, n, (x, y, n)) })
        .submit()
        .unwrap();
}

pub fn increment(y: &Vector<'_>) {
    let n = y.len();
    let task = y.runtime().task(y.update()).name("increment");
    task.cpu(|y| y.iter_mut().for_each(|y| *y = y.wrapping_add(1)))
        // SAFETY: the vector is one column of `n` elements.
        .gpu(move |gpu, y| unsafe { gpu.launch(&INCREMENT, n, (y, n, 1usize, n)) })
        .submit()
        .unwrap();
}

pub fn increment_region(y: &Region<'_, u32>) {
    let task = y.runtime().task(y.update()).name("increment");
    task.cpu(|mut y| y.columns_mut().flatten().for_each(|y| *y = y.wrapping_add(1)))
        .gpu(|gpu, y| {
            let (rows, cols, pitch) = (y.rows(), y.cols(), y.pitch());
            // SAFETY: the kernel is given the region's own shape.
            unsafe { gpu.launch(&INCREMENT, rows * cols, (y, rows, cols, pitch)) }
        })
        .submit()
        .unwrap();
}

/// An update that changes nothing, and on a GPU takes [`A_WHILE`].
pub fn dawdle(y: &Vector<'_>) {
    y.runtime().task(y.update()).cpu(|_| ()).gpu(|gpu, _| spin(gpu)).submit().unwrap();
}

pub fn spin(gpu: &mut Gpu<'_>) -> Result<(), BodyError> {
    // SAFETY: the kernel touches no memory.
    unsafe { gpu.launch(&SPIN, ONE_THREAD, (A_WHILE,)) }
}

/// An update that fails with `Status(7)`: on a device, only after it was launched.
pub fn fail(y: &Vector<'_>, name: &'static str) {
    let task = y.runtime().task(y.update()).name(name).cpu(|_| Err(Status(7).into()));
    task.gpu(|gpu, _| set_status(gpu, 7)).submit().unwrap();
}

pub fn set_status(gpu: &mut Gpu<'_>, code: u32) -> Result<(), BodyError> {
    let word = gpu.status(|code| Status(code).into())?;
    // SAFETY: the kernel writes one word.
    unsafe { gpu.launch(&FILL, 1, (word, code, 1usize)) }
}
