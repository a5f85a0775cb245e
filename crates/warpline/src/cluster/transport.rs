//! What carries bytes between ranks.

use crate::error::Abort;

/// A process's place among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seat {
    /// Its number, from 0.
    pub rank: usize,
    /// How many ranks there are.
    pub ranks: usize,
    /// Its number among the ranks on its machine.
    pub local_rank: usize,
    /// How many ranks there are on its machine.
    pub local_ranks: usize,
    /// Its share of the machine's cores, which is the default number of threads.
    pub cores: usize,
    /// Whether the transport takes addresses on devices. Otherwise their data goes through the
    /// host.
    pub reaches_devices: bool,
}

impl Seat {
    /// The seat of a rank that is alone on a machine with one core. Set the other fields where that
    /// is not so.
    ///
    /// ```
    /// let mut seat = warpline::cluster::Seat::new(3, 4);
    /// (seat.local_rank, seat.local_ranks, seat.cores) = (1, 2, 8);
    /// ```
    pub fn new(rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, local_rank: 0, local_ranks: 1, cores: 1, reaches_devices: false }
    }
}

/// Carries bytes between the ranks of a runtime. See
/// [`Builder::build_on`](crate::Builder::build_on).
///
/// One thread makes all calls, and none may wait for another rank. From one rank to another, notes
/// arrive in the order in which they were told, and the *n*th send fills the *n*th receive, whose
/// buffer has the same width and runs. A receive is always begun before its send.
///
/// No call can fail, since a buffer in flight cannot be taken back: a transport that breaks ends
/// the process. It is dropped once every rank has told its last note, and must still deliver its
/// own.
pub trait Transport: Send + 'static {
    /// This process's place among the ranks.
    fn seat(&self) -> Seat;

    /// Sends a short note.
    fn tell(&mut self, to: usize, note: Vec<u8>);

    /// Begins to send a buffer of any size.
    ///
    /// # Safety
    ///
    /// The buffer is valid, and is not changed, until [`poll`](Self::poll) has returned the ticket.
    unsafe fn send(&mut self, to: usize, buffer: Buffer, ticket: u64);

    /// Begins to receive into a buffer.
    ///
    /// # Safety
    ///
    /// The buffer is valid, and is not used, until [`poll`](Self::poll) has returned the ticket.
    unsafe fn receive(&mut self, from: usize, buffer: Buffer, ticket: u64);

    /// Makes progress, and returns one thing that has happened, if any has.
    fn poll(&mut self) -> Option<Arrival>;

    /// Called once if the program is aborted, on this rank or another.
    fn aborted(&mut self, _abort: &Abort) {}
}

/// What a [`Transport`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// A note, with the rank that sent it.
    Note(usize, Vec<u8>),
    /// The send or the receive with this ticket has ended.
    Done(u64),
}

/// Equal runs of bytes, on the host or, if the [`Seat`] allows it, on the thread's current device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The address of the first byte.
    pub address: u64,
    /// The bytes of one run.
    pub width: usize,
    /// How many runs there are.
    pub runs: usize,
    /// The bytes from the start of one run to the start of the next.
    pub pitch: usize,
}

impl Buffer {
    /// The address of each run.
    ///
    /// ```
    /// let buffer = warpline::cluster::Buffer { address: 100, width: 4, runs: 3, pitch: 10 };
    /// assert!(buffer.starts().eq([100, 110, 120]));
    /// ```
    pub fn starts(self) -> impl Iterator<Item = u64> {
        (0..self.runs).map(move |run| self.address + (run * self.pitch) as u64)
    }

    pub(super) fn bytes(self) -> usize {
        self.width * self.runs
    }
}
