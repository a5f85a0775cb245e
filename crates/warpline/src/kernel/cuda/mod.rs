//! Running a task on a GPU.
//!
//! A [`Program`] is the C++ of one kernel: the fixed `types.cuh`, `operators.cuh` and `accumulate.cuh`, the
//! [`source`] of its functions, and the [`glue`] between those and the loops of `entries.cuh`. It has four
//! entries, which are compiled when they are first needed:
//!
//! | Entry | Runs | A thread has |
//! |---|---|---|
//! | `alone` | a small task | one index |
//! | `together` | several small tasks, from a table of their frames | one index |
//! | `tiled` | a large task, by its [`tiling`] | a few indices, and no checks within the safe bounds |
//! | `strided` | the same, with several tiles for each block | the same |

mod glue;
mod launch;
mod source;
mod tiling;

use std::sync::OnceLock;

use warpline_device::{CudaKernel, Launch};

pub(super) use launch::launch;
pub(crate) use launch::launch_together;
pub use source::{Function, Source, Unmarked};

use super::body::KernelBody;
use super::definition::{Definition, Kind};
use crate::Refusal;

const PRELUDE: &str = concat!(
    include_str!("types.cuh"),
    include_str!("operators.cuh"),
    include_str!("accumulate.cuh"),
    include_str!("entries.cuh"),
);

const THREADS: usize = 256;

/// The indices of a thread in a tile, unless the body has loops or large outputs.
const UNROLL: usize = 4;

/// A task with fewer indices is small: a GPU has about as many threads.
const MANY_POINTS: usize = 1 << 19;

/// More blocks than this add their floats to a sum in a second launch, in a fixed order and in `f64`.
const MAX_ATOMIC_BLOCKS: usize = 64;

/// The words of a launch's arguments.
const MAX_TABLE_WORDS: usize = 512;

const MAX_TOGETHER: usize = 32;

/// The words at the start of a table, which say at which block each task ends.
const END_WORDS: usize = MAX_TOGETHER / 2;

pub(crate) struct Program {
    definition: &'static Definition,
    /// What follows the prelude.
    text: String,
    /// The message of each fault, by its code less one.
    faults: Vec<&'static str>,
    /// Whether it can fail within the safe bounds.
    can_fail: bool,
    /// The indices of a thread in a tile.
    unroll: usize,
    /// The most tasks in a table.
    pub capacity: usize,
    pub(super) has_loops: bool,
    pub(super) may_spin: bool,
    pub(super) has_totals: bool,
    has_histograms: bool,
    /// Whether it adds floats to a sum or a histogram.
    pub(super) rounds: bool,
    /// Whether a GPU can give the same bits in every run.
    pub(super) is_reproducible: bool,
    entries: [OnceLock<CudaKernel>; 4],
}

#[derive(Clone, Copy)]
enum Entry {
    Alone,
    Together,
    Tiled,
    Strided,
}

impl Program {
    #[cold]
    pub(super) fn new(definition: &'static Definition) -> Result<Self, Refusal> {
        let mut source = Source::default();
        let body = (definition.describe)(&mut source);
        let glue = glue::write(definition, &body, &mut source);
        let Source { text, faults, can_fail, has_loops, may_spin, refusal, .. } = source;
        let any = |test: fn(Kind) -> bool| definition.parameters.iter().any(|it| test(it.kind));
        let outputs =
            definition.parameters.iter().filter(|it| matches!(it.kind, Kind::Output { .. }));
        let is_light = !has_loops && outputs.map(|it| it.size).sum::<usize>() <= 32;
        refusal.map_or(Ok(()), Err)?;
        Ok(Self {
            definition,
            text: text + &glue,
            faults,
            can_fail,
            unroll: if is_light { UNROLL } else { 1 },
            capacity: MAX_TOGETHER.min((MAX_TABLE_WORDS - END_WORDS) / definition.frame_words),
            has_loops,
            may_spin,
            has_totals: any(|it| matches!(it, Kind::Total { .. })),
            has_histograms: any(|it| matches!(it, Kind::Histogram { .. })),
            rounds: any(|it| {
                matches!(
                    it,
                    Kind::Total { rounds: true, .. } | Kind::Histogram { rounds: true, .. }
                )
            }),
            is_reproducible: !any(|it| matches!(it, Kind::Histogram { rounds: true, .. })),
            entries: Default::default(),
        })
    }

    pub(super) fn source(&self) -> String {
        self.source_of(Entry::Tiled).1
    }

    /// With the entry's name.
    #[cold]
    fn source_of(&self, entry: Entry) -> (String, String) {
        let Self { text, capacity, unroll, .. } = self;
        let tiled = "Kernel::Frame in, GIVEN Tiling tiling";
        let (suffix, inputs, call) = match entry {
            Entry::Alone => ("alone", "Kernel::Frame in", "run_small<Kernel>(in, blockIdx.x)"),
            Entry::Together => {
                ("together", &*format!("Table<Kernel, {capacity}> in"), "run_table(in)")
            }
            Entry::Tiled => {
                ("tiled", tiled, &*format!("run_tiles<Kernel, {unroll}, false>(in, tiling)"))
            }
            Entry::Strided => {
                ("strided", tiled, &*format!("run_tiles<Kernel, {unroll}, true>(in, tiling)"))
            }
        };
        let name = format!("{}_{suffix}", self.definition.ascii_name);
        let entry = format!(
            "extern \"C\" __global__ void __launch_bounds__({THREADS}) {name}(GIVEN {inputs})"
        );
        (name, format!("{PRELUDE}\n{text}\n{entry} {{\n    {call};\n}}\n"))
    }

    #[inline]
    fn entry(&self, entry: Entry) -> &CudaKernel {
        self.entries[entry as usize].get_or_init(|| {
            let (name, source) = self.source_of(entry);
            CudaKernel::from_owned_source(name, source)
        })
    }

    /// Whether a task of this many blocks needs a second launch for its sums.
    #[inline]
    fn needs_partials(&self, body: &KernelBody, blocks: usize) -> bool {
        self.rounds && blocks > if body.is_deterministic() { 1 } else { MAX_ATOMIC_BLOCKS }
    }

    /// Whether the task is one launch of the small entry, and a table has room for others.
    #[inline]
    pub(super) fn merges(&self, body: &KernelBody, points: usize) -> bool {
        (1..MANY_POINTS).contains(&points)
            && self.capacity > 1
            && !self.needs_partials(body, points.div_ceil(THREADS))
    }

    /// The launch of a small task, whose only argument is its frame.
    #[inline]
    pub fn alone(&self, blocks: usize) -> (&CudaKernel, Launch) {
        (self.entry(Entry::Alone), Launch::new([blocks, 1, 1], [THREADS as u32, 1, 1]))
    }

    /// The launch of at most `capacity` small tasks, each given by its frame and its blocks. Its only argument
    /// is `table`. Without tasks it does nothing, but is a launch.
    pub fn together<'f>(
        &self,
        tasks: impl Iterator<Item = (&'f [u64], usize)>,
        table: &mut Vec<u64>,
    ) -> (&CudaKernel, Launch) {
        let (mut ends, mut blocks) = ([0u32; MAX_TOGETHER], 0);
        table.clear();
        table.resize(END_WORDS, 0);
        for (index, (frame, own)) in tasks.enumerate() {
            blocks += own;
            ends[index..].fill(blocks as u32);
            table.extend_from_slice(frame);
        }
        bytemuck::cast_slice_mut(&mut table[..END_WORDS]).copy_from_slice(&ends);
        table.resize(END_WORDS + self.capacity * self.definition.frame_words, 0);
        (self.entry(Entry::Together), Launch::new([blocks.max(1), 1, 1], [THREADS as u32, 1, 1]))
    }

    /// What went wrong, for the code in a fault word.
    pub fn fault(&self, code: u32) -> Option<&'static str> {
        Some(self.faults[code.checked_sub(1)? as usize])
    }
}
