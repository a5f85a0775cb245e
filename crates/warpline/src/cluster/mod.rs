//! One program on several processes, its *ranks*.
//!
//! Every rank runs the same sequential program. Data from [`Runtime::zeros_on`] and similar methods
//! is **owned** by one rank, and all ranks hold handles to it. All other data is **private**: each
//! rank has its own, and tasks on that alone never involve another rank.
//!
//! | A task that | runs |
//! |---|---|
//! | was given [`on_rank`](crate::TaskBuilder::on_rank) | there |
//! | writes or updates owned data | on the owner of the first datum that it writes or updates |
//! | writes private data and reduces no owned data | on every rank |
//! | does neither | on the owner of its first owned input, or else of what it reduces |
//!
//! [`Runtime::host`] and leases run on every rank. The runtime sends what a task reads to where it
//! runs, once for each version, and sends what it wrote there back to its owner.
//!
//! All ranks must make, split and use owned data in the same order, from one thread and under the
//! same task names. If they do not, or a task on owned data fails, all ranks get an [`Abort`].
//!
//! The `warpline-mpi` crate gives such a runtime. An ordinary one is a cluster of one rank:
//!
//! ```
//! use warpline::{Reduction, Runtime};
//!
//! let rt = Runtime::new()?;
//! let total = rt.zeros_on::<u64>(0, 1)?;
//! for piece in 0..8 {
//!     let numbers = rt.data_on(piece % rt.ranks(), 100, || vec![piece as u64; 100])?;
//!     rt.task((numbers.read(), total.reduce(Reduction::sum())))
//!         .cpu(|(numbers, total)| total[0] += numbers.iter().sum::<u64>())
//!         .submit()?;
//! }
//! assert_eq!(total.to_vec()?, [2800]); // on every rank
//! rt.barrier()?;
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! [`Runtime::zeros_on`]: crate::Runtime::zeros_on
//! [`Runtime::host`]: crate::Runtime::host

mod directory;
mod exchange;
mod planner;
mod reduce;
mod shared;
mod task;
mod transport;

pub(crate) use directory::Directory;
pub(crate) use planner::Planner;
pub use shared::Traffic;
pub(crate) use shared::{Cluster, ExchangeEvent, seat};
pub(crate) use task::{RunOn, Runs, allow_step, check_rank, plan_task, refuse_step_in_body};
pub use transport::{Arrival, Buffer, Seat, Transport};

pub use crate::error::Abort;

// How it works: every rank keeps the same `directory` of owned data, so the `planner`s at both ends
// plan a transfer without any message. A transfer is a task that is handed to the `exchange`
// thread, the only one that calls the `transport`. The task graph calls `plan_task`,
// `Outputs::send_to_owners`, and the planner's `before_split`, `after_split` and `unregister`.
