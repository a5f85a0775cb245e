//! A conversion as tasks.
//!
//! Each chunk of the array has a task that converts it and reports its first bad value, and a task
//! that undoes this if any chunk had one. A task that fails poisons what it writes, so the failure
//! is left to a last task, which writes nothing but a token.

use warpline::access::{Read, Write};
use warpline::device::Library;
use warpline::device::{Direction, Extent};
use warpline::{Data, Place, Runtime, TaskBuilder};

use crate::arithmetic::{Pass, TargetForm, report};
use crate::{Array, Canonical, Element, Error, Failure, Form, Montgomery};

/// With several chunks each, a worker that is held up delays only a small part of the work.
const CHUNKS_PER_WORKER: usize = 8;
/// Fewer bytes are not worth a task.
const MIN_CHUNK_BYTES: usize = 128 << 10;

/// A submitted conversion of an array of `T` to the form `M`.
///
/// Tasks can use the result before it is known to be good. They fail with it if it is not.
///
/// ```
/// use warpline_field::{Array, bn254::Scalar};
///
/// let rt = warpline::Runtime::new()?;
/// let (scalars, low) = (Array::new(&rt, vec![Scalar::from(1)]), rt.zeros::<u32>(1)?);
/// let conversion = scalars.into_montgomery()?;
/// rt.task((conversion.read(), low.write()))
///     .cpu(|((scalars, _), low)| low[0] = scalars[0].limbs()[0])
///     .submit()?;
/// assert_eq!(low.to_vec()?, [0x4fff_fffb]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the array comes back from `wait`"]
pub struct Conversion<'a, T: Element, M: Form> {
    input: Array<'a, T>,
    output: Array<'a, T::In<M>>,
    report: Data<'static, u64>,
    /// Poisoned unless all elements were converted. It has no bytes, so reading it copies nothing.
    token: Data<'static, ()>,
}

impl<'a, T: Element> Array<'a, T> {
    /// Submits the tasks that convert the elements to Montgomery form, and does not wait for them.
    pub fn into_montgomery(self) -> Result<Conversion<'a, T, Montgomery>, Failure<Self>>
    where
        T: Element<Form = Canonical>,
    {
        Conversion::submit(self, TargetForm::Montgomery)
    }

    /// Submits the tasks that convert the elements from Montgomery form, and does not wait for
    /// them.
    pub fn into_canonical(self) -> Result<Conversion<'a, T, Canonical>, Failure<Self>>
    where
        T: Element<Form = Montgomery>,
    {
        Conversion::submit(self, TargetForm::Canonical)
    }
}

impl<'a, T: Element, M: Form> Conversion<'a, T, M> {
    fn submit(input: Array<'a, T>, target: TargetForm) -> Result<Self, Failure<Array<'a, T>>> {
        let mut has_begun = false;
        match submit_tasks(&input, Pass::over::<T>(target), &mut has_begun) {
            Ok((report, token)) => Ok(Self { output: input.retyped(), input, report, token }),
            Err(error) if has_begun => Err(Failure::lost(error)),
            Err(error) => Err(Failure::unchanged(error, input)),
        }
    }

    /// Lets a task read the converted elements. The second access is a token, which the body
    /// ignores: through it, the task fails if the conversion does.
    pub fn read(&self) -> (Read<'_, T::In<M>>, Read<'_, ()>) {
        (self.output.read(), self.token.read())
    }

    /// The same as [`read`](Self::read), for a task that changes them. If the conversion fails,
    /// that task poisons the array.
    pub fn update(&self) -> (Write<'_, T::In<M>>, Read<'_, ()>) {
        (self.output.update(), self.token.read())
    }

    /// Waits for the conversion alone, and returns the array. Its elements stay where they are.
    pub fn wait(self) -> Result<Array<'a, T::In<M>>, Failure<Array<'a, T>>> {
        let Err(error) = self.token.runtime().host(self.token.read(), |_| ()) else {
            return Ok(self.output);
        };
        // The failure may have come with the input. Then the report is poisoned too.
        Err(match self.report.to_vec().map(|report| Error::check::<T>(report[0])) {
            Ok(Err(out_of_range)) => Failure::unchanged(out_of_range, self.input),
            _ => Failure::lost(error),
        })
    }
}

/// What one task converts.
struct Chunk<'a, T> {
    elements: Data<'a, T>,
    /// The index of its first element in the array.
    start: usize,
    /// `None` leaves the choice of a device to the runtime.
    place: Option<Place>,
}

fn placed<'a, A>(
    task: TaskBuilder<'a, 'static, A>,
    place: Option<Place>,
) -> TaskBuilder<'a, 'static, A> {
    place.into_iter().fold(task, TaskBuilder::place)
}

/// `None` leaves the choice to the runtime, which does not know that a GPU needs NVRTC for this.
fn default_place(rt: &Runtime) -> Option<Place> {
    let devices = rt.devices();
    let compiles =
        |&index: &usize| !rt.is_auto() || Library::Nvrtc.load_for(&devices[index]).is_ok();
    let able: Vec<_> = (0..devices.len()).filter(compiles).collect();
    match able.iter().find(|&&index| rt.can_start(index)) {
        None => Some(Place::Cpu),
        Some(_) if able.len() == devices.len() => None,
        Some(&index) => Some(Place::Device(index)),
    }
}

fn split<'a, T: Element>(array: &Array<'a, T>) -> warpline::Result<Vec<Chunk<'a, T>>> {
    let (rt, mut chunks) = (array.data.runtime(), Vec::new());
    if array.is_empty() {
        return Ok(chunks);
    }
    let places = match &array.places[..] {
        [] => vec![default_place(rt)],
        places => places.iter().copied().map(Some).collect(),
    };
    let (shares, mut start) = (array.data.chunks(array.len().div_ceil(places.len()))?, 0);
    for (share, place) in shares.into_iter().zip(places) {
        let parts = if place == Some(Place::Cpu) {
            let even = share.len().div_ceil(CHUNKS_PER_WORKER * rt.threads());
            share.chunks(even.max(MIN_CHUNK_BYTES.div_ceil(size_of::<T>())))?
        } else {
            vec![share]
        };
        for elements in parts {
            let end = start + elements.len();
            chunks.push(Chunk { elements, start, place });
            start = end;
        }
    }
    Ok(chunks)
}

/// Returns the array's report, and the token.
fn submit_tasks<T: Element>(
    array: &Array<'_, T>,
    pass: Pass,
    has_begun: &mut bool,
) -> warpline::Result<(Data<'static, u64>, Data<'static, ()>)> {
    let (rt, chunks) = (array.data.runtime(), split(array)?);
    let mut reports = Vec::new();
    for Chunk { elements, start, place } in &chunks {
        let (report, first) = (rt.zeros::<u64>(1)?, start * T::COORDINATES);
        placed(rt.task((elements.update(), report.write())), *place)
            .name("convert")
            .cpu(move |(elements, report)| report[0] = pass.run(elements, first))
            .gpu(move |gpu, (elements, report)| {
                // SAFETY: the task may write both views.
                Ok(unsafe { pass.launch(gpu.stream(), &elements, first, &report) }?)
            })
            .submit()?;
        *has_begun = true;
        reports.push(report);
    }

    // A single report stays on its device, so the check and the undo are launched without waiting
    // for the host.
    let (report, place) = match &chunks[..] {
        [only] if array.len() * T::COORDINATES <= report::MAX_IN_STATUS => {
            (reports.remove(0), only.place)
        }
        _ => (gather(rt, &reports)?, Some(Place::Cpu)),
    };
    let (token, undo) = (check::<T>(&report, place)?, pass.reversed());
    for Chunk { elements, place, .. } in &chunks {
        placed(rt.task((elements.update(), report.read())), *place)
            .name("undo if out of range")
            .cpu(move |(elements, report)| {
                if report[0] != 0 {
                    undo.run(elements, 0);
                }
            })
            .gpu(move |gpu, (elements, report)| {
                // SAFETY: the task may write the elements and read the report.
                Ok(unsafe { undo.launch_if(gpu.stream(), &elements, report) }?)
            })
            .submit()?;
    }
    Ok((report, token))
}

fn gather(rt: &Runtime, reports: &[Data<'_, u64>]) -> warpline::Result<Data<'static, u64>> {
    let all = rt.zeros::<u64>(1)?;
    rt.task((reports.iter().map(Data::read).collect::<Vec<_>>(), all.write()))
        .name("gather reports")
        .cpu(|(each, all)| all[0] = each.iter().fold(0, |worst, report| report[0].max(worst)))
        .submit()?;
    Ok(all)
}

/// A token that is poisoned if `report` names a bad value.
fn check<T: Element>(
    report: &Data<'_, u64>,
    place: Option<Place>,
) -> warpline::Result<Data<'static, ()>> {
    let token = report.runtime().zeros::<()>(1)?;
    placed(report.runtime().task((report.read(), token.write())), place)
        .name("check range")
        .cpu(|(report, _)| Ok(Error::check::<T>(report[0])?))
        .gpu(|gpu, (report, _)| {
            let explain = |status| Error::at::<T>(report::position_in_status(status)).into();
            let (status, half) =
                (gpu.status(explain)?, Extent { width: size_of::<i32>(), runs: 1 });
            let [from, to] =
                [report.ptr() as u64, status.ptr() as u64].map(|at| half.packed_at(at));
            // SAFETY: the task may read the report and write its status word.
            Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, half) }?)
        })
        .submit()?;
    Ok(token)
}
