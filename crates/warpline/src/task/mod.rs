//! Tasks: how one is described, and how it is kept while it lives.

mod batch;
mod body;
mod builder;
mod inside;
mod kernel;
mod list;
mod rank;
mod record;
mod slot;
mod work;

pub(crate) use batch::{Batchable, Cohort, cut_into_batches};
pub use body::Outcome;
pub(crate) use body::{Body, Routine, Shared, contain, discard};
pub use builder::TaskBuilder;
pub(crate) use inside::Inside;
pub use kernel::Kernel;
use list::List;
pub(crate) use rank::{Rank, Ranked};
pub(crate) use record::{Earlier, Records, Returns, Spent, Task, Waiter};
pub(crate) use slot::Recorded;
pub(crate) use work::{Arg, Job, Mode, Use, Work};
