//! What the macro says about a kernel.

use std::sync::OnceLock;

use super::accumulate::{Accumulator, Sum, Summand};
use super::bounds::{Bounds, Rows, SafeBounds};
use super::cuda::{Program, Source};
use super::frame::{Frame, MAX_WORDS, header_words};
use super::portable::Portable;
use crate::Refusal;
use crate::reduction::Reducer;

pub struct Definition {
    pub(super) name: &'static str,
    /// The same as part of a name in C++.
    pub(super) ascii_name: &'static str,
    pub(super) axes: usize,
    /// Those after the index.
    pub(super) parameters: &'static [Parameter],
    pub(super) frame_words: usize,
    pub(super) known_words: usize,
    has_outputs: bool,
    /// Runs the body for some indices, on the CPU.
    pub(super) run: unsafe fn(Frame<'_>, Rows),
    reach: unsafe fn(Frame<'_>, &mut SafeBounds),
    /// Adds the body to a source, and gives its name there.
    pub(super) describe: fn(&mut Source) -> String,
    program: OnceLock<Result<Program, Refusal>>,
}

pub struct Parameter {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    /// The size of the value, or of one element.
    pub(super) size: usize,
    /// Gives that type's name in C++.
    pub(super) declare: fn(&mut Source) -> String,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Value,
    Slice,
    /// It `is_streamed` if the body reads it near its own index.
    View {
        axes: usize,
        is_streamed: bool,
    },
    /// It `is_read` unless every path through the body first overwrites it.
    Output {
        is_read: bool,
    },
    /// It `rounds` if the result depends on the order of the additions.
    Total {
        class: &'static str,
        reducer: &'static dyn Reducer,
        rounds: bool,
    },
    Histogram {
        reducer: &'static dyn Reducer,
        rounds: bool,
    },
}

impl Parameter {
    const fn new<T: Portable>(name: &'static str, kind: Kind) -> Self {
        assert!(size_of::<T>() > 0, "a kernel cannot take a type that has no size");
        Self { name, kind, size: size_of::<T>(), declare: Source::type_name::<T> }
    }

    pub const fn value<T: Portable>(name: &'static str) -> Self {
        Self::new::<T>(name, Kind::Value)
    }

    pub const fn slice<T: Portable>(name: &'static str) -> Self {
        Self::new::<T>(name, Kind::Slice)
    }

    pub const fn view<T: Portable, const N: usize>(name: &'static str, is_streamed: bool) -> Self {
        Self::new::<T>(name, Kind::View { axes: N, is_streamed })
    }

    pub const fn output<T: Portable>(name: &'static str, is_read: bool) -> Self {
        Self::new::<T>(name, Kind::Output { is_read })
    }

    pub const fn total<A: Accumulator>(name: &'static str) -> Self {
        let kind = Kind::Total { class: A::CLASS, reducer: A::REDUCER.0, rounds: A::ROUNDS };
        Self::new::<A::Element>(name, kind)
    }

    pub const fn histogram<T: Summand>(name: &'static str) -> Self {
        let (reducer, rounds) = (Sum::<T>::REDUCER.0, Sum::<T>::ROUNDS);
        Self::new::<T>(name, Kind::Histogram { reducer, rounds })
    }

    /// Its words in the [frame](super::frame) of a kernel with this many axes.
    const fn words(&self, axes: usize) -> usize {
        match self.kind {
            Kind::Value => self.size.div_ceil(size_of::<u64>()),
            Kind::Slice | Kind::Total { .. } | Kind::Histogram { .. } => 2,
            Kind::View { axes, .. } => 4 * axes,
            Kind::Output { .. } => axes,
        }
    }

    /// The same in a task's [`Words`](super::body::Words).
    const fn known_words(&self, axes: usize) -> usize {
        match self.kind {
            Kind::Value => self.words(axes),
            Kind::Slice | Kind::Total { .. } | Kind::Histogram { .. } => 0,
            Kind::View { axes, .. } => 5 * axes - 1,
            Kind::Output { .. } => 2 * axes - 1,
        }
    }
}

impl Definition {
    /// # Safety
    ///
    /// `run` and `reach` take these parameters from a frame, and use them as their kinds allow. `run` checks
    /// each access that `reach` does not admit, or whose row is not safe. `describe` gives the same in C++.
    pub const unsafe fn new(
        (name, ascii_name): (&'static str, &'static str),
        axes: usize,
        parameters: &'static [Parameter],
        run: unsafe fn(Frame<'_>, Rows),
        reach: unsafe fn(Frame<'_>, &mut SafeBounds),
        describe: fn(&mut Source) -> String,
    ) -> Self {
        let (mut frame_words, mut has_outputs, mut rest) = (header_words(axes), false, parameters);
        let mut known_words = frame_words;
        while let [parameter, others @ ..] = rest {
            known_words += parameter.known_words(axes);
            frame_words += parameter.words(axes);
            has_outputs |= matches!(parameter.kind, Kind::Output { .. });
            rest = others;
        }
        assert!(
            frame_words <= MAX_WORDS,
            "a kernel cannot take over 3,968 bytes of arguments: pass a large array as data"
        );
        let program = OnceLock::new();
        Self {
            name,
            ascii_name,
            axes,
            parameters,
            frame_words,
            known_words,
            has_outputs,
            run,
            reach,
            describe,
            program,
        }
    }

    /// It is made for the CPU too, so that a kernel is refused everywhere or nowhere.
    #[inline(always)]
    pub(super) fn program(&'static self) -> Result<&'static Program, &'static Refusal> {
        self.program.get_or_init(|| Program::new(self)).as_ref()
    }

    /// Whether a call runs over the indices of this argument, unless it names others.
    #[inline]
    pub(super) fn takes_indices_from(&self, parameter: &Parameter) -> bool {
        match parameter.kind {
            Kind::Output { .. } => true,
            Kind::Slice => !self.has_outputs && self.axes == 1,
            Kind::View { axes, .. } => !self.has_outputs && self.axes == axes,
            _ => false,
        }
    }

    /// Each parameter with the index of its first word in a frame.
    #[inline]
    pub(super) fn layout(&self) -> impl Iterator<Item = (&'static Parameter, usize)> {
        self.parameters.iter().scan(header_words(self.axes), |next, parameter| {
            Some((parameter, std::mem::replace(next, *next + parameter.words(self.axes))))
        })
    }

    /// The part of `domain` in which no affine access needs a check.
    ///
    /// # Safety
    ///
    /// The frame is one of this kernel's.
    #[inline]
    pub(super) unsafe fn safe_bounds(&self, frame: &[u64], domain: Bounds) -> Bounds {
        let mut safe = SafeBounds { bounds: domain, axes: self.axes };
        // SAFETY: the caller's promise.
        unsafe { (self.reach)(Frame::new(frame, self.axes), &mut safe) };
        safe.bounds
    }
}
