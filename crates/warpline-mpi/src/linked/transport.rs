//! The runtime's transport, as non-blocking calls on a communicator of its own.
//!
//! The `mpi` crate's requests borrow their buffers for a scope, which a task's data does not have, so
//! these calls go to its bindings. MPI's errors are fatal, as the transport's must be.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use mpi::ffi::{self, MPI_Datatype, MPI_Request};
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Equivalence, Source};
use warpline::cluster::{Abort, Arrival, Buffer, Seat, Transport};

use super::chunks::chunks;
use super::watchdog::Watchdog;

const CONTROL_TAG: c_int = 0;
const DATA_TAG: c_int = 1;

#[derive(Clone, Copy)]
enum Peer {
    To(usize),
    From(usize),
}

/// What a request is for.
enum RequestKind {
    /// Sending this control message.
    Note(#[allow(dead_code, reason = "MPI reads it")] Vec<u8>),
    /// A chunk of the buffer with this ticket.
    Chunk(u64),
}

pub(super) struct MpiTransport {
    communicator: SimpleCommunicator,
    seat: Seat,
    requests: Vec<MPI_Request>,
    /// One for each request.
    kinds: Vec<RequestKind>,
    /// By ticket.
    chunks_left: HashMap<u64, usize>,
    done: Vec<u64>,
    /// Notes that are being received, in their order, with their senders.
    incoming: VecDeque<(MPI_Request, usize, Vec<u8>)>,
    grace: Option<Duration>,
    /// Dropped last: `Mpi` counts its clones to know whether a communicator is still in use.
    watchdog: Arc<Watchdog>,
}

// SAFETY: MPI's handles belong to the process, and its threading level allows this.
unsafe impl Send for MpiTransport {}

fn byte() -> MPI_Datatype {
    u8::equivalent_datatype().as_raw()
}

impl MpiTransport {
    pub fn new(
        communicator: SimpleCommunicator,
        seat: Seat,
        watchdog: Arc<Watchdog>,
        grace: Option<Duration>,
    ) -> Self {
        let (requests, kinds, chunks_left, done, incoming) = Default::default();
        Self { communicator, seat, requests, kinds, chunks_left, done, incoming, grace, watchdog }
    }

    /// # Safety
    ///
    /// The chunk is valid until its request has ended, and has under 2 GiB.
    unsafe fn begin(&self, peer: Peer, tag: c_int, chunk: Buffer) -> MPI_Request {
        let Buffer { address, width, runs, pitch } = chunk;
        let (on, has_gaps) = (self.communicator.as_raw(), runs > 1 && pitch != width);
        let (mut kind, mut count, mut request) = (byte(), width * runs, MaybeUninit::uninit());
        // SAFETY: the caller's promise. A type may be freed while a request uses it.
        unsafe {
            if has_gaps {
                ffi::MPI_Type_create_hvector(runs as _, width as _, pitch as _, byte(), &mut kind);
                ffi::MPI_Type_commit(&mut kind);
                count = 1;
            }
            let (count, out) = (count as c_int, request.as_mut_ptr());
            match peer {
                Peer::To(to) => ffi::MPI_Isend(address as _, count, kind, to as _, tag, on, out),
                Peer::From(of) => ffi::MPI_Irecv(address as _, count, kind, of as _, tag, on, out),
            };
            if has_gaps {
                ffi::MPI_Type_free(&mut kind);
            }
            request.assume_init()
        }
    }

    /// # Safety
    ///
    /// The buffer is valid until its ticket is done.
    unsafe fn begin_data(&mut self, peer: Peer, buffer: Buffer, ticket: u64) {
        let chunks = chunks(buffer);
        match chunks.len() {
            0 => self.done.push(ticket),
            count => _ = self.chunks_left.insert(ticket, count),
        }
        for chunk in chunks {
            // SAFETY: the caller's promise.
            self.requests.push(unsafe { self.begin(peer, DATA_TAG, chunk) });
            self.kinds.push(RequestKind::Chunk(ticket));
        }
    }

    fn collect_completed(&mut self) {
        let (mut indices, mut count) = (vec![0; self.requests.len()], 0);
        let (len, requests) = (indices.len() as c_int, self.requests.as_mut_ptr());
        // SAFETY: there is room for an index for each request.
        unsafe {
            let statuses = ffi::RSMPI_STATUSES_IGNORE;
            ffi::MPI_Testsome(len, requests, &mut count, indices.as_mut_ptr(), statuses);
        }
        indices.truncate(count.max(0) as usize);
        indices.sort_unstable();
        for index in indices.into_iter().rev() {
            self.requests.swap_remove(index as usize);
            let RequestKind::Chunk(ticket) = self.kinds.swap_remove(index as usize) else {
                continue;
            };
            match self.chunks_left.remove(&ticket).expect("a piece has been counted") {
                1 => self.done.push(ticket),
                left => _ = self.chunks_left.insert(ticket, left - 1),
            }
        }
    }

    fn next_note(&mut self) -> Option<Arrival> {
        while let Some(status) =
            self.communicator.any_process().immediate_probe_with_tag(CONTROL_TAG)
        {
            let from = status.source_rank() as usize;
            let mut note = vec![0; status.count(u8::equivalent_datatype()) as usize];
            // SAFETY: the note is kept beside its request.
            let request =
                unsafe { self.begin(Peer::From(from), CONTROL_TAG, buffer_of(&mut note)) };
            self.incoming.push_back((request, from, note));
        }
        let (request, mut is_complete) = (&mut self.incoming.front_mut()?.0, 0);
        // SAFETY: the request is active.
        unsafe { ffi::MPI_Test(request, &mut is_complete, ffi::RSMPI_STATUS_IGNORE) };
        let ended = (is_complete != 0).then(|| self.incoming.pop_front()).flatten();
        ended.map(|(_, from, note)| Arrival::Note(from, note))
    }
}

fn buffer_of(note: &mut [u8]) -> Buffer {
    Buffer { address: note.as_mut_ptr() as u64, width: note.len(), runs: 1, pitch: note.len() }
}

impl Transport for MpiTransport {
    fn seat(&self) -> Seat {
        self.seat
    }

    fn tell(&mut self, to: usize, mut note: Vec<u8>) {
        // SAFETY: the note is short, and is kept beside its request.
        self.requests.push(unsafe { self.begin(Peer::To(to), CONTROL_TAG, buffer_of(&mut note)) });
        self.kinds.push(RequestKind::Note(note));
    }

    unsafe fn send(&mut self, to: usize, buffer: Buffer, ticket: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.begin_data(Peer::To(to), buffer, ticket) }
    }

    unsafe fn receive(&mut self, from: usize, buffer: Buffer, ticket: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.begin_data(Peer::From(from), buffer, ticket) }
    }

    fn poll(&mut self) -> Option<Arrival> {
        if self.done.is_empty() && !self.requests.is_empty() {
            self.collect_completed();
        }
        self.done.pop().map(Arrival::Done).or_else(|| self.next_note())
    }

    fn aborted(&mut self, abort: &Abort) {
        self.grace.into_iter().for_each(|grace| self.watchdog.start(abort, self.seat.rank, grace));
    }
}

impl Drop for MpiTransport {
    fn drop(&mut self) {
        let (len, requests) = (self.requests.len() as c_int, self.requests.as_mut_ptr());
        // SAFETY: these are the last notes, which are still alive.
        unsafe { ffi::MPI_Waitall(len, requests, ffi::RSMPI_STATUSES_IGNORE) };
    }
}
