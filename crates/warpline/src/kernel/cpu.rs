//! Running a task on the CPU's cores.
//!
//! The worker that has the task takes its indices in pieces, and times them. Once the rest is worth it, idle
//! workers take pieces too, each with buffers of its own for sums and histograms.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use warpline_device::Pitched;

use super::accumulate::LANES;
use super::body::KernelBody;
use super::bounds::{Bounds, Rows};
use super::definition::{Definition, Kind};
use super::frame::{Frame, FrameWords};
use crate::cpu::{with_helpers, workers_here};
use crate::error::BodyResult;
use crate::graph::Arg;
use crate::reduction::Reducer;

/// A body without loops takes little time for this many indices.
const FEW_POINTS: usize = 1024;

/// The seconds of work that pay for a helper, and for each element of its buffers.
const HELPER_COST: f64 = 20e-6;
const BUFFER_COST: f64 = 2e-9;

/// The seconds that a piece should take at least and at most.
const PIECE_TIME: Range<f64> = 10e-6..2e-3;

/// A piece is at most this many times the one before, in case that was not typical.
const MAX_GROWTH: usize = 16;

/// In deterministic mode, floats are added up in at most this many pieces.
const FIXED_PIECES: usize = 32;

/// # Safety
///
/// As for `Body::run`, and the task has indices.
pub(super) unsafe fn run((body, domain): (&KernelBody, Bounds), args: &[Arg]) -> BodyResult {
    let (definition, mut frame) = (body.definition, FrameWords::new());
    body.fill(&mut frame, args);
    // SAFETY: the frame is this kernel's.
    let bounds = [domain, unsafe { definition.safe_bounds(&frame, domain) }];
    let (program, points) = (body.program(), domain.points());
    let work = Work {
        definition,
        frame: &frame,
        args,
        bounds,
        longest_row: if program.has_totals { LANES } else { usize::MAX },
        first_piece: if program.has_loops { 1 } else { FEW_POINTS },
        fixed_piece: None,
        taken: AtomicUsize::new(0),
        finished: Mutex::default(),
        panic: Mutex::default(),
    };
    if points <= work.first_piece {
        work.run_piece(&frame, 0..points);
        return Ok(());
    }
    let is_fixed = body.is_deterministic() && program.rounds;
    let least = work.first_piece.max(work.buffer_elements());
    Work { fixed_piece: is_fixed.then(|| points.div_ceil(FIXED_PIECES).max(least)), ..work }.share()
}

/// A task that is running. Each index goes to one thread, so those do not share any element of an output.
struct Work<'a> {
    definition: &'static Definition,
    frame: &'a [u64],
    args: &'a [Arg],
    /// All indices, and the safe ones.
    bounds: [Bounds; 2],
    longest_row: usize,
    first_piece: usize,
    /// Set if the pieces must not depend on timing. Each then has buffers of its own.
    fixed_piece: Option<usize>,
    /// How many indices have been handed out.
    taken: AtomicUsize,
    /// Each with the first index that went into them.
    finished: Mutex<Vec<(usize, Buffers)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Private elements for each reduction, and a frame that points at them.
struct Buffers {
    frame: FrameWords,
    _memory: Vec<Vec<u64>>,
}

impl Work<'_> {
    fn share(mut self) -> BodyResult {
        let (workers, cost) = (workers_here(), BUFFER_COST * self.buffer_elements() as f64);
        let helpers = |seconds: f64| ((seconds / (HELPER_COST + cost)) as usize).min(workers);
        let (mut size, mut wanted) = (self.first_piece, 0);
        while wanted < 2
            && let Some(piece) = self.take(size)
        {
            let seconds_left;
            (size, seconds_left) = self.run_timed(self.frame, piece, workers);
            wanted = helpers(seconds_left);
        }
        if wanted >= 2 {
            let own = || self.take_all(size, workers, None);
            with_helpers(wanted - 1, own, &|must_leave| {
                self.take_all(size, workers, Some(must_leave))
            });
        }
        if let Some(panic) = self.panic.get_mut().take() {
            resume_unwind(panic);
        }
        let mut finished = std::mem::take(self.finished.get_mut());
        finished.sort_unstable_by_key(|(first, _)| *first);
        for (_, buffers) in &finished {
            for (reducer, word, arg) in self.reductions() {
                // SAFETY: the task has the argument, whose size the buffer has, and the helpers have left.
                unsafe { reducer.combine(arg, &[buffers.arg(word, arg)], None) }?;
            }
        }
        Ok(())
    }

    fn left(&self) -> usize {
        self.bounds[0].points() - self.taken.load(Relaxed)
    }

    fn take(&self, size: usize) -> Option<Range<usize>> {
        let (size, points) = (self.fixed_piece.unwrap_or(size), self.bounds[0].points());
        let end = |start: usize| start.saturating_add(size).min(points);
        let advance = |start| (start < points).then(|| end(start));
        self.taken.fetch_update(Relaxed, Relaxed, advance).ok().map(|start| start..end(start))
    }

    /// Runs pieces until there are none, or until this thread is a helper and `must_leave`. It does not unwind.
    fn take_all(&self, mut size: usize, workers: usize, must_leave: Option<&dyn Fn() -> bool>) {
        let is_helper = must_leave.is_some();
        let taken = catch_unwind(AssertUnwindSafe(|| {
            let mut buffers = None;
            while !must_leave.is_some_and(|test| test())
                && let Some(piece) = self.take(size)
            {
                let frame = match is_helper && self.fixed_piece.is_none() {
                    true => {
                        &buffers.get_or_insert_with(|| (piece.start, self.buffers())).1.frame[..]
                    }
                    false => self.frame,
                };
                size = self.run_timed(frame, piece, workers).0;
            }
            self.finished.lock().extend(buffers);
        }));
        if let Err(panic) = taken {
            self.taken.store(self.bounds[0].points(), Relaxed);
            self.panic.lock().get_or_insert(panic);
        }
    }

    /// Returns the size of this thread's next piece, and how long the rest would take it.
    fn run_timed(&self, frame: &[u64], piece: Range<usize>, workers: usize) -> (usize, f64) {
        let (began, size) = (Instant::now(), piece.len());
        if self.fixed_piece.is_some() {
            let buffers = self.buffers();
            self.run_piece(&buffers.frame, piece.clone());
            self.finished.lock().push((piece.start, buffers));
        } else {
            self.run_piece(frame, piece);
        }
        let (rate, left) = (size as f64 / began.elapsed().as_secs_f64().max(1e-9), self.left());
        // Long pieces keep neighbours in one cache, and short ones at the end let all finish together.
        let [least, most] = [PIECE_TIME.start, PIECE_TIME.end].map(|time| (rate * time) as usize);
        let share = (left / (2 * workers)).clamp(least, most);
        (share.clamp(1, size.saturating_mul(MAX_GROWTH)), left as f64 / rate)
    }

    fn run_piece(&self, frame: &[u64], piece: Range<usize>) {
        let rows = Rows::new(self.bounds, piece, self.longest_row);
        // SAFETY: the task is running, and only this thread has the piece and the frame's reductions.
        unsafe { (self.definition.run)(Frame::new(frame, self.definition.axes), rows) }
    }

    /// Each with the word of a frame that has its address.
    fn reductions(&self) -> impl Iterator<Item = (&'static dyn Reducer, usize, &Arg)> {
        let operands = self.definition.layout().filter(|(it, _)| !matches!(it.kind, Kind::Value));
        operands.zip(self.args).filter_map(|((parameter, word), arg)| match parameter.kind {
            Kind::Total { reducer, .. } | Kind::Histogram { reducer, .. } => {
                Some((reducer, word, arg))
            }
            _ => None,
        })
    }

    fn buffer_elements(&self) -> usize {
        self.reductions().map(|(.., arg)| arg.rows).sum()
    }

    fn buffers(&self) -> Buffers {
        let mut buffers = Buffers { frame: self.frame.into(), _memory: Vec::new() };
        for (reducer, word, arg) in self.reductions() {
            let mut memory = vec![0u64; arg.bytes().div_ceil(size_of::<u64>())];
            buffers.frame[word] = memory.as_mut_ptr() as u64;
            buffers._memory.push(memory);
            // SAFETY: the memory is new, and large and aligned enough for any number.
            unsafe { reducer.start(&[buffers.arg(word, arg)], None) }.expect("only a GPU can fail");
        }
        buffers
    }
}

impl Buffers {
    fn arg(&self, word: usize, like: &Arg) -> Arg {
        Arg { at: Pitched { address: self.frame[word], ..like.at }, ..*like }
    }
}
