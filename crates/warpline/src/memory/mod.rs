//! Where data lives, which of its copies are valid, and how it moves.

mod cell;
mod fetch;
mod pinned;
mod pool;
mod ring;
mod storage;

pub(crate) use cell::{Cell, CellRef, Content, Home, Residence};
pub(crate) use pinned::{PinnedBuffer, PinnedPool};
pub(crate) use pool::{Block, Pool, Shortage};
pub(crate) use ring::{Ring, Transfer};
pub(crate) use storage::Storage;
