//! The thread that talks to the other ranks. It alone calls the transport, and never blocks there.
//!
//! A sender *offers* data once it is ready, and the receiver *accepts* once it has memory for it.
//! Only then does the data move. So no rank holds a message that it has no use for yet, and every
//! send that has begun will end, whatever fails meanwhile.

mod divergence;
mod handshake;
mod note;
mod payload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use slab::Slab;
use warpline_device::Current;

use divergence::DivergenceCheck;
use note::Note;
use payload::Payload;

use super::directory::ProgramPoint;
use super::shared::{Cluster, ExchangeEvent, TransferId, TransferPlan};
use super::transport::{Arrival, Transport};
use crate::error::Abort;
use crate::graph::{Acquired, Scheduler};

/// How long the thread spins after something has happened, if the workers do not need its core.
const SPIN: Duration = Duration::from_micros(300);

/// The thread sleeps for a fraction of the time since something last happened, but at least this.
const SHORTEST_NAP: Duration = Duration::from_micros(50);

/// The longest sleep: while data moves, which may need polling; while transfers wait; and while
/// there are no transfers.
const LONGEST_NAPS: [Duration; 3] =
    [Duration::from_micros(100), Duration::from_millis(1), Duration::from_millis(20)];

enum Phase {
    /// The transfer's task is not ready yet.
    Pending,
    /// A receive that lacks its offer or its credits.
    Waiting(Acquired),
    Offered(Payload),
    Moving,
}

pub(super) struct Exchange<'e> {
    scheduler: &'e Arc<Scheduler>,
    cluster: &'e Cluster,
    transport: Box<dyn Transport>,
    transfers: HashMap<TransferId, (TransferPlan, Phase)>,
    /// Offers that have not been accepted, with their inline data.
    offers: HashMap<TransferId, (ProgramPoint, Vec<u8>)>,
    /// Receives that lack only credits, ordered by how many they need.
    without_credits: BTreeSet<(u64, TransferId)>,
    /// Transfers on a device whose data is still being computed.
    awaiting_device: Vec<(TransferId, Acquired)>,
    /// By ticket.
    moving: Slab<(TransferId, Payload)>,
    current: Option<(usize, Current)>,
    divergence: DivergenceCheck,
    /// By rank: whether it has told its last note.
    has_left: Vec<bool>,
    is_closed: bool,
}

impl<'e> Exchange<'e> {
    pub fn new(scheduler: &'e Arc<Scheduler>, transport: Box<dyn Transport>) -> Self {
        Self {
            scheduler,
            cluster: scheduler.cluster(),
            transport,
            transfers: HashMap::new(),
            offers: HashMap::new(),
            without_credits: BTreeSet::new(),
            awaiting_device: Vec::new(),
            moving: Slab::new(),
            current: None,
            divergence: DivergenceCheck::new(scheduler.cluster().seat.ranks),
            has_left: vec![false; scheduler.cluster().seat.ranks],
            is_closed: false,
        }
    }

    pub fn run(mut self) {
        let mut active_at = Instant::now();
        while !self.has_ended() {
            if self.poll() {
                active_at = Instant::now();
                continue;
            }
            let quiet = active_at.elapsed();
            self.probe_if_stalled(quiet);
            let Some(nap) = self.nap(quiet) else {
                std::thread::yield_now();
                continue;
            };
            if let Ok(event) = self.cluster.events.1.recv_timeout(nap) {
                self.handle(event);
                active_at = Instant::now();
            }
        }
    }

    /// Returns whether anything has happened.
    fn poll(&mut self) -> bool {
        // `steps` is read first, so all its transfers are known by the time announcements are
        // checked.
        let steps = self.cluster.steps.load(Acquire);
        let events = self.cluster.events.1.len();
        self.cluster.events.1.try_iter().take(events).for_each(|event| self.handle(event));
        self.check_announced(steps);
        let mut has_happened =
            self.resume_with_credits() | self.poll_device_results() | (events > 0);
        while let Some(arrival) = self.transport.poll() {
            has_happened = true;
            match arrival {
                Arrival::Note(from, note) => self.handle_note(from, &note),
                Arrival::Done(ticket) => {
                    let (id, payload) = self.moving.remove(ticket as usize);
                    self.complete(id, payload);
                }
            }
        }
        self.leave_if_due();
        has_happened
    }

    fn nap(&self, quiet: Duration) -> Option<Duration> {
        let is_moving = !self.moving.is_empty() || !self.awaiting_device.is_empty();
        let is_waiting = !self.transfers.is_empty() || self.is_closed;
        let has_core = self.scheduler.workers.are_idle();
        if is_waiting && (is_moving || quiet < SPIN) && has_core {
            return (quiet > 16 * SPIN).then_some(SHORTEST_NAP);
        }
        let longest = LONGEST_NAPS[if is_moving { 0 } else { 2 - usize::from(is_waiting) }];
        // Without an idle core, each wake-up interrupts a task.
        Some((quiet / if has_core { 8 } else { 1 }).clamp(SHORTEST_NAP, longest))
    }

    fn handle(&mut self, event: ExchangeEvent) {
        match event {
            ExchangeEvent::Planned(id, plan) => {
                self.transfers.insert(id, (plan, Phase::Pending));
                self.divergence.note_planned(id);
                self.check_peer_is_there(id);
            }
            ExchangeEvent::OnHost(id, acquired) => self.on_host(id, acquired),
            ExchangeEvent::OnDevice(id, acquired) => self.on_device(id, acquired),
            ExchangeEvent::DeviceIsFull(device) => self.spill_offers(device),
            ExchangeEvent::Failed => {}
            ExchangeEvent::Closed => self.is_closed = true,
        }
    }

    fn handle_note(&mut self, from: usize, note: &[u8]) {
        match Note::decode(note) {
            Some(Note::Offer { number, point, inline }) => {
                self.divergence.add((from, number), point, false);
                self.offers.insert((from, number), (point, inline));
                self.try_receive((from, number));
            }
            Some(Note::Accept { number }) => self.accepted((from, number)),
            Some(Note::Probe { number, point }) => self.divergence.add((from, number), point, true),
            Some(Note::Last(abort)) => self.peer_left(from, abort),
            None => {
                self.cluster.abort(format_args!("rank {from} runs another version of Warpline"))
            }
        }
    }

    fn tell(&mut self, to: usize, note: &Note) {
        self.transport.tell(to, note.encode());
    }

    /// Takes the transfer out of its phase, if it is known and `wanted` accepts that phase.
    fn take_phase(&mut self, id: TransferId, wanted: fn(&Phase) -> bool) -> Option<Phase> {
        let (_, phase) = self.transfers.get_mut(&id).filter(|(_, phase)| wanted(phase))?;
        Some(std::mem::replace(phase, Phase::Pending))
    }

    fn enter_phase(&mut self, id: TransferId, phase: Phase) {
        self.transfers.get_mut(&id).expect("the transfer has been planned").1 = phase;
    }

    fn plan(&self, id: TransferId) -> TransferPlan {
        self.transfers[&id].0
    }
}

/// How ranks end, normally or after a failure.
///
/// Each rank tells every other one a last note: when it first knows of a failure, or else when its
/// runtime has no task left. It accepts nothing after that. So an offer is kept until it has been
/// accepted or its receiver has left, and the transport is dropped when nothing more can arrive.
impl Exchange<'_> {
    fn has_ended(&self) -> bool {
        self.is_closed && self.has_left.iter().all(|&has_left| has_left)
    }

    fn leave_if_due(&mut self) {
        let own = self.cluster.seat.rank;
        if self.has_left[own] || !self.is_closed && self.cluster.failure.get().is_none() {
            return;
        }
        self.has_left[own] = true;
        let abort = self.cluster.as_abort();
        abort.iter().for_each(|abort| self.transport.aborted(abort));
        let note = Note::Last(abort);
        (0..self.has_left.len())
            .filter(|&rank| rank != own)
            .for_each(|rank| self.tell(rank, &note));
        self.ids().into_iter().for_each(|id| self.try_receive(id));
    }

    fn peer_left(&mut self, peer: usize, abort: Option<Abort>) {
        self.has_left[peer] = true;
        abort.into_iter().for_each(|abort| self.cluster.fail(abort.into()));
        for id in self.ids().into_iter().filter(|id| id.0 == peer) {
            self.check_peer_is_there(id);
            let offered = self.take_phase(id, |phase| matches!(phase, Phase::Offered(_)));
            if let Some(Phase::Offered(payload)) = offered {
                self.give_up(id, payload);
            }
        }
    }

    fn ids(&self) -> Vec<TransferId> {
        self.transfers.keys().copied().collect()
    }
}
