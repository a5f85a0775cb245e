//! One task of a kernel: what is known at submission, and the [frame](super::frame) that it becomes.

use std::any::Any;

use smallvec::SmallVec;

use super::array::{PITCH, Window};
use super::bounds::Bounds;
use super::cpu;
use super::cuda::{self, Program};
use super::definition::{Definition, Kind};
use super::frame::{FrameWords, header_words};
use super::portable::Portable;
use crate::Gpu;
use crate::error::BodyResult;
use crate::graph::{Arg, RepeatableBody};

/// A frame without what the task's arguments will say. Most fit inside their task.
///
/// | Part | Words, for `D` axes |
/// |---|---|
/// | header | whether the runtime is deterministic, `D` starts, `D` lengths |
/// | value | its bytes |
/// | output | `D` − 1 strides, the `D` coordinates of the first element that is claimed |
/// | view | the same, then its `D` starts, `D` lengths and shape |
#[derive(Default)]
pub(super) struct Words(SmallVec<[u64; 6]>);

impl Words {
    #[inline(always)]
    pub fn new(definition: &Definition) -> Self {
        let mut words = SmallVec::with_capacity(definition.known_words);
        words.resize(header_words(definition.axes), 0);
        Self(words)
    }

    #[inline]
    pub fn set_header(&mut self, domain: &Bounds, axes: usize, is_deterministic: bool) {
        let words = &mut self.0[..];
        words[0] = is_deterministic.into();
        for (axis, padded) in (3 - axes..3).enumerate() {
            words[1 + axis] = domain.start[padded] as u64;
            words[1 + axes + axis] = domain.len[padded] as u64;
        }
    }

    #[inline(always)]
    pub fn push_value<T: Portable>(&mut self, value: &T) {
        let first = self.0.len();
        self.0.resize(first + size_of::<T>().div_ceil(size_of::<u64>()), 0);
        value.store(bytemuck::cast_slice_mut(&mut self.0[first..]));
    }

    #[inline(always)]
    pub fn push_layout(&mut self, window: &Window, axes: usize) {
        self.push_last(&window.strides(), axes - 1);
        self.push_last(&window.claimed.start, axes);
    }

    #[inline(always)]
    pub fn push_extents(&mut self, Window { bounds, shape, .. }: &Window, axes: usize) {
        [&bounds.start, &bounds.len, shape].into_iter().for_each(|it| self.push_last(it, axes));
    }

    #[inline(always)]
    fn push_last(&mut self, values: &[usize], count: usize) {
        values[values.len() - count..].iter().for_each(|&value| self.0.push(value as u64));
    }
}

pub(crate) struct KernelBody {
    pub(super) definition: &'static Definition,
    pub(super) words: Words,
}

impl KernelBody {
    pub fn of(body: &dyn RepeatableBody) -> Option<&Self> {
        (body as &dyn Any).downcast_ref()
    }

    /// The same for all tasks that can share a launch with this one, if any can.
    pub fn mergeable_with(&self) -> Option<&'static Program> {
        Some(self.program()).filter(|program| program.merges(self, self.domain().points()))
    }

    #[inline]
    pub(super) fn program(&self) -> &'static Program {
        self.definition.program().expect("a kernel without a program is refused")
    }

    #[inline]
    pub(super) fn is_deterministic(&self) -> bool {
        self.words.0[0] != 0
    }

    #[inline]
    pub(super) fn domain(&self) -> Bounds {
        let (axes, words) = (self.definition.axes, &self.words.0[..]);
        let mut domain = Bounds::of_shape(&[]);
        for (axis, padded) in (3 - axes..3).enumerate() {
            domain.start[padded] = words[1 + axis] as usize;
            domain.len[padded] = words[1 + axes + axis] as usize;
        }
        domain
    }

    /// Fills an empty frame, which then has no fault word and no partial sums.
    #[inline]
    pub(super) fn fill(&self, frame: &mut FrameWords, args: &[Arg]) {
        let (definition, mut known, mut args) = (self.definition, &self.words.0[..], args.iter());
        let mut take = |count| known.split_off(..count).expect("each parameter has its words");
        let mut next = || args.next().expect("a task has one argument for each claim");
        frame.resize(definition.frame_words, 0);
        let (frame, header) = (&mut frame[..], header_words(definition.axes));
        frame[1..header].copy_from_slice(&take(header)[1..]);
        for (parameter, first) in definition.layout() {
            let (own, size) = (&mut frame[first..], parameter.size);
            match parameter.kind {
                Kind::Value => {
                    let value = take(size.div_ceil(size_of::<u64>()));
                    own[..value.len()].copy_from_slice(value);
                }
                Kind::Total { .. } => own[0] = next().at.address,
                Kind::Slice | Kind::Histogram { .. } => {
                    let arg = next();
                    (own[0], own[1]) = (arg.at.address, arg.rows as u64);
                }
                Kind::Output { .. } => place(own, take(2 * definition.axes - 1), next(), size),
                Kind::View { axes, .. } => {
                    place(own, take(2 * axes - 1), next(), size);
                    own[axes..4 * axes].copy_from_slice(take(3 * axes));
                }
            }
        }
    }
}

/// Writes the [`Placement`](super::frame::Placement) of an array whose elements have this size.
#[inline(always)]
fn place(placement: &mut [u64], layout: &[u64], arg: &Arg, size: usize) {
    let (strides, first) = layout.split_at(layout.len() / 2);
    let mut before = first[strides.len()];
    for ((own, &stride), &first) in placement.iter_mut().zip(strides).zip(first) {
        *own = if stride == PITCH as u64 { (arg.at.pitch / size) as u64 } else { stride };
        before = before.wrapping_add(first.wrapping_mul(*own));
    }
    placement[strides.len()] = arg.at.address.wrapping_sub(before.wrapping_mul(size as u64));
}

impl RepeatableBody for KernelBody {
    unsafe fn call(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> BodyResult {
        let domain = self.domain();
        // SAFETY: the caller's promise.
        unsafe {
            match gpu {
                _ if domain.points() == 0 => Ok(()),
                Some(gpu) => cuda::launch((self, &domain), args, gpu),
                None => cpu::run((self, domain), args),
            }
        }
    }

    fn needs_valid_inputs(&self) -> bool {
        self.program().may_spin
    }

    fn may_linger(&self) -> bool {
        true
    }
}
