//! Points on the streams' timelines.

use super::STREAMS;

/// The position of one task on one stream. The default precedes all work.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StreamPoint {
    pub stream_id: usize,
    pub seq: u64,
}

/// One point on each stream. It stands for all the work up to those points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct VectorClock(pub [u64; STREAMS]);

impl VectorClock {
    pub fn include(&mut self, point: StreamPoint) {
        self.0[point.stream_id] = self.0[point.stream_id].max(point.seq);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }

    pub fn has(&self, point: StreamPoint) -> bool {
        self.0[point.stream_id] >= point.seq
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(&own, other)| own >= other)
    }
}
