//! The commands' matrices: their files, the type of their elements, and where they are held.
//!
//! A command is written once, as a [`Job`] over any [`Storage`].

mod distributed;
mod element;
mod host;
mod input;
mod output;
mod storage;

use warpline::Runtime;
use warpline_linalg::{c32, c64};

use self::distributed::Distributed;
pub use self::element::Element;
use self::host::Host;
pub use self::input::{Input, Origin, Source};
pub use self::output::Output;
pub use self::storage::{Shape, Solved, Storage, Strategy};
use crate::failure::Result;

/// The part of a command that handles values. It is compiled eight times, so it should be short.
pub trait Job {
    type Found;

    fn run<T: Element, S: Storage<T>>(self, rt: &Runtime) -> Result<Self::Found>;
}

/// The type to compute in.
#[derive(Clone, Copy)]
pub struct ElementType {
    pub is_single: bool,
    pub is_complex: bool,
}

/// Runs `job` in host memory, or distributed if there are several ranks.
pub fn run<J: Job>(rt: &Runtime, element: ElementType, job: J) -> Result<J::Found> {
    match (element.is_complex, element.is_single) {
        (false, false) => run_in::<f64, J>(rt, job),
        (false, true) => run_in::<f32, J>(rt, job),
        (true, false) => run_in::<c64, J>(rt, job),
        (true, true) => run_in::<c32, J>(rt, job),
    }
}

fn run_in<T: Element, J: Job>(rt: &Runtime, job: J) -> Result<J::Found> {
    if rt.ranks() > 1 { job.run::<T, Distributed>(rt) } else { job.run::<T, Host>(rt) }
}
