//! Tasks: how one is described, and how it is kept while it lives.

mod body;
mod builder;
mod inside;
mod record;
mod work;

pub use body::Outcome;
pub(crate) use body::{Body, contain};
pub use builder::TaskBuilder;
pub(crate) use inside::Inside;
pub(crate) use record::{Earlier, Ranked, Records, Returns, Task, Waiter};
pub(crate) use work::{Arg, Job, Mode, Use, Work};
