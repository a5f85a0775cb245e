//! Finding that two ranks run different programs.
//!
//! An offer or a probe *announces* that a transfer belongs to some step. Once this rank has passed
//! that step, it must have planned the transfer at the same point of its own program.
//!
//! That finds every hang. The unfinished transfer with the earliest step waits for nothing on its
//! own rank, so it offers or probes. Its peer has passed that step, since otherwise the peer would
//! be waiting for an earlier transfer.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::note::Note;
use super::{Exchange, Phase};
use crate::cluster::directory::ProgramPoint;
use crate::cluster::shared::TransferId;

/// How long the exchange must be idle before waiting receives send a probe.
const STALL: Duration = Duration::from_millis(200);

pub(super) struct DivergenceCheck {
    /// The announced program hashes, by step, transfer, and whether this rank is the sender.
    announced: BTreeMap<(u64, TransferId, bool), u64>,
    /// By rank: how many transfers with it have been planned.
    planned: Vec<u64>,
    /// The waiting receives that have probed.
    probed: HashSet<TransferId>,
    /// Whether the exchange is stalled, and so all waiting receives have probed.
    is_stalled: bool,
}

impl DivergenceCheck {
    pub fn new(ranks: usize) -> Self {
        let (announced, probed) = Default::default();
        Self { announced, planned: vec![0; ranks], probed, is_stalled: false }
    }

    pub fn note_planned(&mut self, (peer, number): TransferId) {
        self.planned[peer] = number + 1;
    }

    pub fn add(&mut self, id: TransferId, point: ProgramPoint, is_send: bool) {
        self.announced.insert((point.step, id, is_send), point.hash);
    }
}

impl Exchange<'_> {
    /// Checks the announcements up to step `steps`. All transfers up to it have been planned.
    pub(super) fn check_announced(&mut self, steps: u64) {
        while let Some(first) =
            self.divergence.announced.first_entry().filter(|c| c.key().0 <= steps)
        {
            let ((step, id @ (peer, number), is_send), hash) = first.remove_entry();
            let agrees = match self.transfers.get(&id) {
                Some((plan, _)) => {
                    plan.point == ProgramPoint { step, hash } && plan.is_send == is_send
                }
                // It has ended since. A send ends only when it has been accepted.
                None => number < self.divergence.planned[peer] && !self.offers.contains_key(&id),
            };
            if !agrees {
                self.diverge(peer, step, (steps == u64::MAX).then_some(self.cluster.seat.rank));
            }
        }
    }

    /// Aborts if the peer has left while this transfer still needs it. A rank that ends normally
    /// has no transfers left, except those that are already moving.
    pub(super) fn check_peer_is_there(&self, id: TransferId) {
        let (plan, phase) = &self.transfers[&id];
        if self.has_left[id.0] && !matches!(phase, Phase::Moving) {
            self.diverge(id.0, plan.point.step, Some(id.0));
        }
    }

    fn diverge(&self, peer: usize, step: u64, ended: Option<usize>) {
        let own = self.cluster.seat.rank;
        let (first, second) = (own.min(peer), own.max(peer));
        let ended = ended.map(|rank| format!(", and that of rank {rank} has ended"));
        self.cluster.abort(format_args!(
            "the programs of ranks {first} and {second} diverge within their first {step} steps on owned data{}",
            ended.unwrap_or_default()
        ));
    }

    pub(super) fn probe_if_stalled(&mut self, quiet: Duration) {
        let is_stalled = quiet > STALL && !self.has_left[self.cluster.seat.rank];
        if std::mem::replace(&mut self.divergence.is_stalled, is_stalled) || !is_stalled {
            return;
        }
        let waiting =
            self.transfers.iter().filter(|(_, (_, phase))| matches!(phase, Phase::Waiting(_)));
        let waiting: HashSet<_> = waiting.map(|(id, _)| *id).collect();
        let probed = std::mem::replace(&mut self.divergence.probed, waiting.clone());
        for &id in waiting.difference(&probed) {
            self.tell(id.0, &Note::Probe { number: id.1, point: self.plan(id).point });
        }
    }
}
