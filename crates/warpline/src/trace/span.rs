//! One bar of a timeline.

use std::borrow::Cow;
use std::fmt;
use std::time::Instant;

use warpline_device::Direction;

use crate::graph::{Task, TaskData};

pub(super) struct TimedSpan {
    pub row: Row,
    pub label: Label,
    pub start: Instant,
    pub end: Instant,
}

/// A thread or a stream of one place, in the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Row {
    Worker(usize),
    /// A thread of the user's.
    Caller(usize),
    Stream(usize),
    Urgent(usize),
    Uploads,
    Downloads,
}

/// What a span stands for.
pub(crate) enum Label {
    /// `count` tasks, of which `id` is the first. Work that was never submitted has no id.
    Tasks {
        name: Cow<'static, str>,
        id: Option<u64>,
        count: usize,
    },
    Copy {
        direction: Direction,
        bytes: usize,
    },
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker(number) => write!(f, "worker {number}"),
            Self::Caller(number) => write!(f, "user thread {number}"),
            Self::Stream(number) => write!(f, "stream {number}"),
            Self::Urgent(number) => write!(f, "urgent {number}"),
            Self::Uploads => write!(f, "uploads"),
            Self::Downloads => write!(f, "downloads"),
        }
    }
}

impl Label {
    pub fn of(task: &TaskData) -> Self {
        Self::Tasks { name: task.name.clone(), id: Some(task.id), count: 1 }
    }

    pub fn of_batch(batch: &[Task]) -> Self {
        let first = batch.iter().min_by_key(|task| task.id).expect("a batch has a task");
        Self::Tasks { name: first.name.clone(), id: Some(first.id), count: batch.len() }
    }

    pub fn of_step(name: Cow<'static, str>) -> Self {
        Self::Tasks { name, id: None, count: 1 }
    }
}
