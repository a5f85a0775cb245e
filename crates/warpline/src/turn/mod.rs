//! One hold of the submission lock, and all that is done in it.
//!
//! The order in which submitters take that lock is the sequential order that the result must match.
//! Launchers and trims take it too, for a [`survey`], so nobody waits for a launcher in a turn.

mod entry;
mod handover;
mod hidden;
mod impatience;
mod lifetime;
mod ranks;
mod survey;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use impatience::Impatience;

use crate::Interrupt;
use crate::dependencies::Order;
use crate::engine::Engine;
use crate::task::{Job, Tally, Task};

/// A task without its data.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub scope: Option<&'a Arc<Tally>>,
    pub job: Job,
    /// Whether it moves tensors into or out of a collection's hold.
    pub is_handover: bool,
    /// Whether other ranks count on it.
    pub is_shared: bool,
    pub interrupt: Option<&'a Interrupt>,
}

/// One hold of the submission lock.
pub(crate) struct Turn<'a> {
    pub engine: &'a Arc<Engine>,
    pub order: &'a mut Order,
    ready: Ready,
}

/// Tasks to route once the lock is released. There is seldom more than one.
#[derive(Default)]
struct Ready {
    first: Option<Task>,
    others: Vec<Task>,
}

impl Extend<Task> for Ready {
    #[inline]
    fn extend<I: IntoIterator<Item = Task>>(&mut self, tasks: I) {
        for task in tasks {
            if self.first.is_none() { self.first = Some(task) } else { self.others.push(task) }
        }
    }
}

impl Engine {
    /// Nothing of the user's may be dropped in `f`, since it may hold handles.
    #[inline(always)]
    pub fn in_turn<R>(self: &Arc<Self>, f: impl FnOnce(&mut Turn<'_>) -> R) -> R {
        let mut order = self.order.lock();
        let mut turn = Turn { engine: self, order: &mut order, ready: Ready::default() };
        let result = f(&mut turn);
        let Ready { first, others } = turn.ready;
        drop(order);
        if let Some(first) = first {
            self.route(first);
            others.into_iter().for_each(|task| self.route(task));
        }
        result
    }
}
