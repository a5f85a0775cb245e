//! What the submission of any task needs: its accesses, its options, and room in the window.

use std::borrow::Cow;
use std::sync::LazyLock;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use warpline::access::{AnyAccess, Mode};
use warpline::{AnyReduction, Error, Number, Place, Reduction, TaskBuilder};

use super::body::in_body;
use super::region::Region;
use super::runtime::Shared;
use super::waiting::block_on;
use crate::error::Result;

/// What a task does with one datum.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Plain(Mode),
    /// The index of the operation in [`REDUCTIONS`].
    Reduce(usize),
}

/// The sum, the minimum and the maximum of each type.
static REDUCTIONS: LazyLock<[(&str, [AnyReduction; 3]); 6]> = LazyLock::new(|| {
    fn of<T: Number>() -> [AnyReduction; 3] {
        [Reduction::<T>::sum(), Reduction::min(), Reduction::max()].map(Into::into)
    }
    [
        ("float32", of::<f32>()),
        ("float64", of::<f64>()),
        ("int32", of::<i32>()),
        ("int64", of::<i64>()),
        ("uint32", of::<u32>()),
        ("uint64", of::<u64>()),
    ]
});

impl Use {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "Read" => Self::Plain(Mode::Read),
            "Write" => Self::Plain(Mode::Write),
            "Update" => Self::Plain(Mode::Update),
            "Commute" => Self::Plain(Mode::Commute),
            "Sum" => Self::Reduce(0),
            "Min" => Self::Reduce(1),
            "Max" => Self::Reduce(2),
            _ => return Err(PyValueError::new_err(format!("there is no mode {name}")).into()),
        })
    }

    fn of(self, region: &Region) -> Result<AnyAccess<'_>> {
        let operation = match self {
            Self::Plain(mode) => return Ok(region.get()?.access(mode)),
            Self::Reduce(operation) => operation,
        };
        let name = region.dtype.name;
        let (_, reductions) = REDUCTIONS.iter().find(|each| each.0 == name).ok_or_else(|| {
            let allowed = "floats and integers of 32 or 64 bits";
            PyTypeError::new_err(format!("Sum, Min and Max take {allowed}, not {name}"))
        })?;
        Ok(region.get()?.reduce(&reductions[operation])?)
    }
}

/// A task's data, of which there is at least one.
pub struct Operands<'py>(pub Vec<(Bound<'py, Region>, Use)>);

impl Operands<'_> {
    pub fn shared(&self, task: &str) -> Result<&Shared> {
        let refuse =
            || PyTypeError::new_err(format!("task `{task}` has no data, and so no runtime"));
        Ok(&self.0.first().ok_or_else(refuse)?.0.get().shared)
    }

    pub fn accesses(&self, task: &str) -> Result<Vec<AnyAccess<'_>>> {
        let accesses = self.0.iter().map(|(region, mode)| {
            region.get().check_loan(task, *mode != Use::Plain(Mode::Read))?;
            mode.of(region.get())
        });
        accesses.collect()
    }
}

pub struct Options {
    pub name: Cow<'static, str>,
    pub place: Option<Place>,
    priority: i32,
}

impl Options {
    /// A negative place is the CPU.
    pub fn new(name: Cow<'static, str>, place: Option<i64>, priority: i32) -> Self {
        let place = place.map(|index| usize::try_from(index).map_or(Place::Cpu, Place::Device));
        Self { name, place, priority }
    }

    pub fn apply<'a, A, C, G>(
        &self,
        task: TaskBuilder<'a, 'static, A, C, G>,
    ) -> TaskBuilder<'a, 'static, A, C, G> {
        let task = task.name(self.name.clone()).priority(self.priority);
        match self.place {
            Some(place) => task.place(place),
            None => task,
        }
    }
}

/// Calls `try_submit` until the window has room.
pub fn submit(
    py: Python<'_>,
    shared: &Shared,
    try_submit: impl Fn() -> warpline::Result<()> + Sync,
) -> Result<()> {
    loop {
        // A body may have to wait for its earlier children.
        match if in_body() { py.detach(&try_submit) } else { try_submit() } {
            Err(Error::WindowFull) => block_on(py, shared.get()?.room_async())?,
            result => return Ok(result?),
        }
    }
}
