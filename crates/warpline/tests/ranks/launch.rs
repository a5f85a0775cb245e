//! Ranks as threads of one process, with a transport that only tests have.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};

use warpline::cluster::{Arrival, Buffer, Seat, Transport};
use warpline::{Builder, Runtime};

use crate::patience::patience;

/// By runtime, sender and receiver.
type Queues<T> = HashMap<(usize, usize, usize), VecDeque<T>>;

#[derive(Default)]
struct Wires {
    notes: Queues<Vec<u8>>,
    receives: Queues<(Buffer, u64)>,
    /// By the rank that is to hear of it, as both sender and receiver.
    done: Queues<u64>,
}

/// One of the ranks that run a test.
pub struct Rank {
    pub number: usize,
    pub count: usize,
    wires: Arc<Mutex<Wires>>,
    runtimes: AtomicUsize,
}

impl Rank {
    /// With `reaches_devices`, the devices must be simulated.
    pub fn build(&self, builder: Builder, reaches_devices: bool) -> warpline::Result<Runtime> {
        let (rank, ranks) = (self.number, self.count);
        let mut seat = Seat::new(rank, ranks);
        (seat.local_rank, seat.local_ranks) = (rank, ranks);
        (seat.cores, seat.reaches_devices) = (2, reaches_devices);
        let runtime = self.runtimes.fetch_add(1, Relaxed);
        let rng = fastrand::Rng::with_seed((runtime * ranks + rank) as u64);
        builder.build_on(Wired { seat, runtime, wires: self.wires.clone(), rng })
    }
}

/// Runs `program` on this many ranks, and fails if one of them panics or hangs.
pub fn on_ranks(count: usize, program: impl Fn(&Rank) + Send + Sync + 'static) {
    let (program, wires, (alive, ended)) = (Arc::new(program), Arc::default(), channel::<()>());
    let start = |number| {
        let rank = Rank { number, count, wires: Arc::clone(&wires), runtimes: 0.into() };
        let (program, alive) = (program.clone(), alive.clone());
        std::thread::spawn(move || {
            let _alive = alive;
            program(&rank);
        })
    };
    let threads: Vec<_> = (0..count).map(start).collect();
    drop(alive);
    assert_ne!(ended.recv_timeout(patience()), Err(RecvTimeoutError::Timeout));
    let outcomes = threads.into_iter().map(|thread| thread.join());
    outcomes.for_each(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
}

struct Wired {
    seat: Seat,
    runtime: usize,
    wires: Arc<Mutex<Wires>>,
    rng: fastrand::Rng,
}

impl Transport for Wired {
    fn seat(&self) -> Seat {
        self.seat
    }

    fn tell(&mut self, to: usize, note: Vec<u8>) {
        let notes = &mut self.wires.lock().unwrap().notes;
        notes.entry((self.runtime, self.seat.rank, to)).or_default().push_back(note);
    }

    unsafe fn send(&mut self, to: usize, from: Buffer, ticket: u64) {
        let (own, wires) = (self.seat.rank, &mut *self.wires.lock().unwrap());
        let receive = wires.receives.entry((self.runtime, own, to)).or_default().pop_front();
        let (into, their_ticket) = receive.expect("a receive is begun before its send");
        assert_eq!((from.width, from.runs), (into.width, into.runs));
        for (from, to) in from.starts().zip(into.starts()) {
            // SAFETY: both callers' promise. A simulated device's addresses are the host's.
            unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, into.width) };
        }
        for (rank, ticket) in [(own, ticket), (to, their_ticket)] {
            wires.done.entry((self.runtime, rank, rank)).or_default().push_back(ticket);
        }
    }

    unsafe fn receive(&mut self, from: usize, buffer: Buffer, ticket: u64) {
        let receives = &mut self.wires.lock().unwrap().receives;
        receives
            .entry((self.runtime, from, self.seat.rank))
            .or_default()
            .push_back((buffer, ticket));
    }

    /// Takes the other ranks in any order, and now and then holds everything back.
    fn poll(&mut self) -> Option<Arrival> {
        let (Seat { rank, ranks, .. }, first) = (self.seat, self.rng.usize(..self.seat.ranks));
        let wires = &mut *self.wires.lock().unwrap();
        let mut senders = (first..first + ranks).map(|from| from % ranks);
        (self.rng.u8(..8) > 0).then_some(())?;
        senders.find_map(|from| match (self.runtime, from, rank) {
            wire if from == rank => wires.done.get_mut(&wire)?.pop_front().map(Arrival::Done),
            wire => wires.notes.get_mut(&wire)?.pop_front().map(|note| Arrival::Note(from, note)),
        })
    }
}
