//! Where data lives, which of its copies are valid, and what happens when a device is full.
//!
//! - A datum is covered by [`cell`]s, each with a copy on the host and one on each device that uses
//!   it. Before its first task it is [`lazy`]. [`cut`] passes copies on when cells are cut or joined.
//! - Host memory is a datum's [`storage`], which comes from [`host`]. Device memory comes from a
//!   [`pool`], and stays in place while it has a [`pin`]. [`trim`](mod@trim) gives idle memory back.
//! - When the pool runs short, tasks wait in [`pressure`]. [`prefetch`] knows what is needed next,
//!   and [`evict`] makes room. The launcher drives all three from `gpu/pressure.rs`.

mod cell;
mod cut;
mod evict;
mod host;
mod lazy;
mod pin;
mod pool;
mod prefetch;
mod pressure;
mod storage;
mod trim;

pub(crate) use cell::{Cell, CellRef, CellState, CopyState, DeviceAllocation, Replica, WriteBack};
pub(crate) use cut::SpareCopies;
pub(crate) use evict::{Evictable, Evicted, Evictor};
pub use host::advise_huge_pages;
pub(crate) use host::{
    CACHE_LINE, MappedPool, PinnedBuffer, PinnedPool, Zeroed, demote, prefetch_all, prefetch_line,
    push_ahead,
};
pub(crate) use lazy::{DeviceCopy, LazyCell, Residency};
pub(crate) use pin::{Pin, Pinnable, is_pinned};
pub(crate) use pool::{ALIGNMENT, AllocError, Block, BlockOptions, Pool, Usage};
pub(crate) use prefetch::{Prefetcher, UpcomingUse, UpcomingUses};
pub(crate) use pressure::{Change, DeviceMemory, MemoryPressure};
pub(crate) use storage::Storage;
pub(crate) use trim::{drop_spare_copies, release_spare, trim};
