//! A kernel with its arguments, and submitting that as a task.

use std::borrow::Cow;
use std::slice::Iter;

use smallvec::SmallVec;
use warpline_device::DeviceId;

use super::array::{Array, Window};
use super::body::{KernelBody, Words};
use super::bounds::{Bounds, Ranges};
use super::definition::{Definition, Kind, Parameter};
use super::portable::Portable;
use crate::api::{Access, Claims, Handle, Plain, Slot, sealed};
use crate::graph::{Arg, Body, Mode};
use crate::{Data, Error, Place, Refusal, Result, Runtime, Scope, TaskBuilder};

/// A kernel with `D` axes and its arguments, for [`Runtime::for_each`].
///
/// It runs over the indices of its outputs, or if it has none, of its inputs with `D` axes. Those must all
/// have the same, unless they are given by [`over`](Self::over).
#[must_use = "a kernel does nothing until it is passed to `for_each`"]
pub struct Call<'data, const D: usize>(Arguments<'data>);

/// A [`Call`] with any number of axes.
pub struct Arguments<'data> {
    definition: &'static Definition,
    words: Words,
    /// One for each parameter that is not a value.
    operands: SmallVec<[Operand<'data>; 8]>,
    over: Option<Bounds>,
    name: Option<Cow<'static, str>>,
    priority: i32,
    place: Option<Place>,
    rank: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Operand<'data> {
    handle: &'data Handle,
    /// `None` for a plain vector.
    window: Option<&'data Window>,
}

impl Operand<'_> {
    #[inline(always)]
    fn bounds(self, which: impl FnOnce(&Window) -> Bounds) -> Bounds {
        self.window.map_or_else(|| Window::of_vector(self.handle.rows()).bounds, which)
    }
}

/// What a kernel with `D` axes can write: an [`Array`] with as many, or for one axis a [`Data`].
#[diagnostic::on_unimplemented(
    message = "this kernel's output must be an `Array<{T}, {D}>`, or a `Data<{T}>` for one axis",
    note = "`Data::reshape` and `Region::transposed` give an array"
)]
pub trait Output<T, const D: usize>: sealed::Sealed {
    #[doc(hidden)]
    fn operand(&self) -> Operand<'_>;
}

impl<T> sealed::Sealed for Data<'_, T> {}

impl<T> Output<T, 1> for Data<'_, T> {
    fn operand(&self) -> Operand<'_> {
        Operand { handle: &self.handle, window: None }
    }
}

impl<T, const D: usize> sealed::Sealed for Array<'_, T, D> {}

impl<T, const D: usize> Output<T, D> for Array<'_, T, D> {
    fn operand(&self) -> Operand<'_> {
        Operand { handle: &self.handle, window: Some(&self.window) }
    }
}

/// The macro calls one method for each parameter, in their order.
impl<'data> Arguments<'data> {
    /// # Safety
    ///
    /// The arguments that follow have the kinds and the types of the definition's parameters.
    #[inline(always)]
    pub unsafe fn new(definition: &'static Definition) -> Self {
        let (words, operands) = (Words::new(definition), SmallVec::new());
        let (over, name, priority, place, rank) = Default::default();
        Self { definition, words, operands, over, name, priority, place, rank }
    }

    #[inline(always)]
    pub fn value<T: Portable>(&mut self, value: T) {
        self.words.push_value(&value);
    }

    #[inline(always)]
    pub fn data<T>(&mut self, data: &'data Data<'_, T>) {
        self.operands.push(data.operand());
    }

    #[inline(always)]
    pub fn view<T, const N: usize>(&mut self, array: &'data Array<'_, T, N>) {
        self.output(array);
        self.words.push_extents(&array.window, N);
    }

    #[inline(always)]
    pub fn output<T, const D: usize>(&mut self, output: &'data impl Output<T, D>) {
        let operand = output.operand();
        self.words.push_layout(operand.window.unwrap_or(&Window::of_vector(0)), D);
        self.operands.push(operand);
    }

    #[inline(always)]
    pub fn into_call<const D: usize>(self) -> Call<'data, D> {
        Call(self)
    }
}

impl<const D: usize> Call<'_, D> {
    /// Runs it over these indices, which all outputs must have. Their other elements stay as they are.
    pub fn over(mut self, indices: impl Ranges<D>) -> Self {
        self.0.over = Some(Bounds::of_ranges(&indices.ranges()));
        self
    }

    /// See [`TaskBuilder::name`]. The default is the kernel's.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.0.name = Some(name.into());
        self
    }

    /// See [`TaskBuilder::priority`].
    pub fn priority(mut self, priority: i32) -> Self {
        self.0.priority = priority;
        self
    }

    /// See [`TaskBuilder::place`].
    pub fn place(mut self, place: Place) -> Self {
        self.0.place = Some(place);
        self
    }

    /// See [`TaskBuilder::on_rank`].
    pub fn on_rank(mut self, rank: usize) -> Self {
        self.0.rank = Some(rank);
        self
    }

    /// The CUDA C++ that has been generated for the kernel.
    pub fn cuda_source(&self) -> Result<String> {
        Ok(self.0.definition.program().map_err(|cause| self.0.refuse(cause.clone()))?.source())
    }
}

impl Runtime {
    /// Submits a task that runs a [kernel](mod@crate::kernel) for each of its indices. Errors are as for
    /// [`TaskBuilder::submit`].
    #[inline]
    pub fn for_each<const D: usize>(&self, mut call: Call<'_, D>) -> Result<()> {
        call.0.submit(self.task(()))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// [`Runtime::for_each`], for a task of the scope.
    pub fn for_each<const D: usize>(&'scope self, mut call: Call<'_, D>) -> Result<()> {
        call.0.submit(self.task(()))
    }
}

impl<'data> Arguments<'data> {
    fn submit(&mut self, mut task: TaskBuilder<'_, '_, ()>) -> Result<()> {
        let definition = self.definition;
        let program = definition.program().map_err(|cause| self.refuse(cause.clone()))?;
        let domain = self.domain().map_err(|cause| self.refuse(cause))?;
        let is_deterministic = task.runtime().scheduler().settings.deterministic;
        let mut words = std::mem::take(&mut self.words);
        words.set_header(&domain, definition.axes, is_deterministic);
        let body = KernelBody { definition, words };
        let slot = Bodies { body, has_gpu: !is_deterministic || program.is_reproducible };

        task =
            task.name(self.name.take().unwrap_or(definition.name.into())).priority(self.priority);
        task = self.place.into_iter().fold(task, TaskBuilder::place);
        task = self.rank.into_iter().fold(task, TaskBuilder::on_rank);
        task.with_bodies(Accesses { arguments: self, domain }, slot).submit()
    }

    #[inline(always)]
    fn operands(&self) -> impl Iterator<Item = (&'static Parameter, Operand<'data>)> {
        let parameters = self.definition.parameters.iter();
        parameters.filter(|it| !matches!(it.kind, Kind::Value)).zip(self.operands.iter().copied())
    }

    /// The indices to run over.
    #[inline]
    fn domain(&self) -> Result<Bounds, Refusal> {
        let (definition, mut found) = (self.definition, None);
        for (parameter, operand) in self.operands() {
            match parameter.kind {
                Kind::Total { .. } if operand.handle.rows() != 1 => {
                    let (parameter, len) = (parameter.name, operand.handle.rows());
                    return Err(Refusal::NotOneElement { parameter, len });
                }
                Kind::Output { .. } if let Some(over) = &self.over => {
                    let bounds = operand.bounds(|it| it.bounds);
                    if !bounds.contains(over) {
                        let (has, needs) = (self.text(&bounds), self.text(over));
                        return Err(Refusal::Outside { parameter: parameter.name, has, needs });
                    }
                }
                _ if self.over.is_none() && definition.takes_indices_from(parameter) => {
                    let own = (parameter.name, operand.bounds(|it| it.core));
                    let first = *found.get_or_insert(own);
                    if first.1 != own.1 {
                        let [first, second] = [first, own].map(|(name, it)| (name, self.text(&it)));
                        return Err(Refusal::Differ { first, second });
                    }
                }
                _ => {}
            }
        }
        match self.over {
            Some(over) => over.checked_points().map(|_| over).ok_or(Refusal::TooManyIndices),
            None => found.map(|(_, domain)| domain).ok_or(Refusal::NoIndices),
        }
    }

    #[cold]
    fn text(&self, bounds: &Bounds) -> String {
        match &bounds.ranges::<3>()[3 - self.definition.axes..] {
            [only] => format!("{only:?}"),
            ranges => format!("{ranges:?}"),
        }
    }

    #[cold]
    fn refuse(&self, cause: Refusal) -> Error {
        Error::Kernel { kernel: self.definition.name, cause: cause.into() }
    }
}

/// The accesses that follow from a kernel's signature. Its body makes its own views.
struct Accesses<'a, 'data> {
    arguments: &'a Arguments<'data>,
    domain: Bounds,
}

impl sealed::Sealed for Accesses<'_, '_> {}

impl Access for Accesses<'_, '_> {
    type Cpu<'v> = ();
    type Gpu<'v> = ();
    type Kind = ();
    type Shape = ();

    #[inline]
    fn declare<'s>(&'s self, claims: &mut Claims<'s>) {
        for (parameter, operand) in self.arguments.operands() {
            let covers = || operand.bounds(|it| it.claimed) == self.domain;
            let mode = match parameter.kind {
                Kind::Output { is_read: false } if covers() => Mode::Write,
                Kind::Output { .. } => Mode::Update,
                Kind::Total { reducer, .. } | Kind::Histogram { reducer, .. } => {
                    claims.reducers.push((claims.len(), reducer));
                    Mode::Update
                }
                _ => Mode::Read,
            };
            claims.push(operand.handle, mode);
        }
    }

    unsafe fn cpu<'v>((): (), _: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {}

    fn gpu<'v>((): (), _: DeviceId, _: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {}
}

struct Bodies {
    body: KernelBody,
    has_gpu: bool,
}

impl Plain for Bodies {}

impl Slot<Accesses<'_, '_>> for Bodies {
    fn runs(&self, on_gpu: bool) -> bool {
        !on_gpu || self.has_gpu
    }

    unsafe fn erase(self, (): ()) -> Option<Body> {
        Some(Body::from_repeatable(self.body))
    }
}
