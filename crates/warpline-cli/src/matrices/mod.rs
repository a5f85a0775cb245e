//! The commands' matrices: their files, the type of their elements, and where they are held.
//!
//! A command is written once, as a [`Job`] over any [`Storage`].

mod distributed;
mod element;
mod host;
mod input;
mod names;
mod output;
mod storage;

use warpline::Runtime;
use warpline_linalg::{c32, c64};

use self::distributed::Distributed;
pub use self::element::Element;
use self::host::Host;
pub use self::input::{Input, Origin, Source};
pub use self::names::Names;
pub use self::output::Output;
pub use self::storage::{Shape, Solved, Storage, Strategy};
use crate::failure::Result;

/// The part of a command that handles values. It is compiled eight times, so it should be short.
pub trait Job {
    type Found;

    fn run<T: Element, S: Storage<T>>(self, rt: &Runtime) -> Result<Self::Found>;
}

/// The same for a command that needs no [`Storage`], since one process holds its matrices.
pub trait ElementJob {
    type Found;

    fn run<T: Element>(self, rt: &Runtime) -> Result<Self::Found>;
}

/// The type to compute in.
#[derive(Clone, Copy)]
pub struct ElementType {
    pub is_single: bool,
    pub is_complex: bool,
}

impl ElementType {
    pub fn run<J: ElementJob>(self, rt: &Runtime, job: J) -> Result<J::Found> {
        match (self.is_complex, self.is_single) {
            (false, false) => job.run::<f64>(rt),
            (false, true) => job.run::<f32>(rt),
            (true, false) => job.run::<c64>(rt),
            (true, true) => job.run::<c32>(rt),
        }
    }
}

/// Runs `job` in host memory, or distributed if there are several ranks.
pub fn run<J: Job>(rt: &Runtime, element: ElementType, job: J) -> Result<J::Found> {
    element.run(rt, WithStorage(job))
}

struct WithStorage<J>(J);

impl<J: Job> ElementJob for WithStorage<J> {
    type Found = J::Found;

    fn run<T: Element>(self, rt: &Runtime) -> Result<J::Found> {
        if rt.ranks() > 1 { self.0.run::<T, Distributed>(rt) } else { self.0.run::<T, Host>(rt) }
    }
}
