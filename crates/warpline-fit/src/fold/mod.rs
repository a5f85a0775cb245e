//! Folding: each sample's linear parts become sparse rows, and the rest a program that samples share.

mod block;
mod lower;
mod program;
mod segment;
mod shard;
mod symbol;

use std::sync::{Mutex, PoisonError};

pub use block::{Block, Code, Entry, LANES, MAX_CODES, Term};
use lower::Lowering;
pub use program::{Operand, Program, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use segment::Segment;
use shard::Shard;
use warpline::Runtime;

use crate::model::Key;
use crate::samples::{Selection, Split};
use crate::{Error, Label, Loss, Model, Result};

/// Enough samples to fill blocks evenly, and few enough to stay in a core's cache.
const SHARD_SAMPLES: usize = 4096;
/// The samples are folded and freed in at least this many waves, each of which makes a segment.
const WAVES: usize = 8;
const MAX_SHARDS_PER_THREAD: usize = 32;

/// All the folded samples.
pub struct FoldedSamples {
    pub loss: Loss,
    pub weights: usize,
    pub programs: Vec<Program>,
    pub is_wide: bool,
    /// What a [`Code`] stands for.
    pub dictionary: Vec<Term>,
    pub largest_coefficient: f32,
    /// The blocks of each part.
    pub directory: [Vec<Entry>; 2],
    /// For each held-out block, the [places](Split::holdout_index) of its samples.
    pub held: Vec<[usize; LANES]>,
    pub segments: Vec<Segment>,
}

impl FoldedSamples {
    #[inline]
    pub fn block(&self, entry: Entry) -> Block<'_> {
        let (segment, first) = entry.location();
        let words = &self.segments[segment].words()[first..][..entry.len as usize];
        Block { program: &self.programs[entry.program as usize], words }
    }

    /// In words.
    pub fn longest_block(&self) -> usize {
        self.directory.iter().flatten().map(|entry| entry.len as usize).fold(0, usize::max)
    }

    pub fn entries(&self, selection: &Selection) -> impl ExactSizeIterator<Item = Entry> {
        let directory = &self.directory[selection.part as usize];
        selection.units().map(|unit| directory[unit])
    }
}

/// The result does not depend on the number of threads.
pub fn fold<T: Model>(
    rt: &Runtime,
    model: &T,
    mut samples: Vec<T::Sample>,
    label: &(impl Fn(&T::Sample) -> Label + Sync),
    split: &Split,
    loss: Loss,
) -> Result<FoldedSamples> {
    // `Lowering`s are reused between shards, since fresh pages are slow.
    let (spare, weights) = (Mutex::new(Vec::new()), model.parameters().len());
    let wave =
        samples.len().div_ceil(SHARD_SAMPLES * WAVES).max(1).next_multiple_of(2 * rt.threads());
    let (wave, mut segments) =
        (SHARD_SAMPLES * wave.min(MAX_SHARDS_PER_THREAD * rt.threads()), Vec::new());
    for first in (0..samples.len()).step_by(wave).rev() {
        let chunks = samples[first..].chunks(SHARD_SAMPLES).zip((first..).step_by(SHARD_SAMPLES));
        let mut shards = Vec::from_iter(chunks.clone().map(|_| Shard::default()));
        for_each(rt, "fold", chunks.zip(&mut shards), |((samples, first), shard)| {
            let spare = || spare.lock().unwrap_or_else(PoisonError::into_inner);
            let mut lowering = { spare().pop() }.unwrap_or_else(|| Lowering::new(weights));
            *shard = Shard::fold(model, samples, label, (split, first), &mut lowering);
            spare().push(lowering);
        })?;
        samples.truncate(first);
        samples.shrink_to_fit();
        segments.push(Segment::new(rt, shards)?);
    }
    segments.reverse();
    join(rt, segments, weights, loss)
}

/// Gives the segments one dictionary and one list of programs.
fn join(rt: &Runtime, segments: Vec<Segment>, weights: usize, loss: Loss) -> Result<FoldedSamples> {
    let shards = || segments.iter().flat_map(|segment| &segment.shards).map(|(_, shard)| shard);
    let largest_coefficient = shards().map(|shard| shard.largest_coefficient);
    let largest_coefficient = largest_coefficient.max_by(f32::total_cmp).unwrap_or(0.0);
    if !largest_coefficient.is_finite() {
        return Err(Error::NotFinite);
    }
    let held = shards().flat_map(|shard| &shard.held).copied().collect();
    let narrow = shared_dictionary(shards());
    let segments = segments.into_iter().map(|segment| segment.recode(rt, narrow.as_deref()));
    let mut segments = segments.collect::<Result<Vec<_>>>()?;
    let (programs, directory) = shared_programs(&mut segments);
    let is_wide = narrow.is_none();
    let dictionary = narrow.unwrap_or_else(|| {
        (0..2 * weights as u32 - 1).map(|key| Term { key: Key(key), coefficient: 1.0 }).collect()
    });
    Ok(FoldedSamples {
        loss,
        weights,
        programs,
        is_wide,
        dictionary,
        largest_coefficient,
        directory,
        held,
        segments,
    })
}

/// A task for each item.
pub fn for_each<T: Send>(
    rt: &Runtime,
    name: &'static str,
    items: impl Iterator<Item = T>,
    work: impl Fn(T) + Sync,
) -> Result<()> {
    let work = &work;
    run_jobs(rt, name, &mut items.map(|item| Box::new(move || work(item)) as Job<'_>))
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Not generic, so that it is not compiled again for each model.
fn run_jobs(
    rt: &Runtime,
    name: &'static str,
    jobs: &mut dyn Iterator<Item = Job<'_>>,
) -> Result<()> {
    rt.scope(|scope| {
        for job in jobs {
            scope.task(()).name(name).cpu(move |()| job()).submit()?;
        }
        Ok(())
    })
}

/// Sorted, with the padding first. `None` if the codes must be wide.
fn shared_dictionary<'a>(shards: impl Iterator<Item = &'a Shard>) -> Option<Vec<Term>> {
    let (mut dictionary, mut known) = (vec![Term::PADDING; LANES], FxHashSet::default());
    for shard in shards {
        let terms = shard.dictionary.as_ref()?[LANES..].iter();
        dictionary.extend(terms.filter(|term| known.insert(term.bits())));
        if dictionary.len() > MAX_CODES {
            return None;
        }
    }
    dictionary.sort_unstable_by_key(|term| term.bits());
    Some(dictionary)
}

fn shared_programs(segments: &mut [Segment]) -> (Vec<Program>, [Vec<Entry>; 2]) {
    let (mut programs, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut number = |program| {
        *numbers.entry(program).or_insert_with_key(|program: &Program| {
            programs.push(program.clone());
            programs.len() as u32 - 1
        })
    };
    let mut directory = [Vec::new(), Vec::new()];
    for (index, segment) in segments.iter_mut().enumerate() {
        let mut first = (index as u64) << Entry::SEGMENT_SHIFT;
        for (words, shard) in std::mem::take(&mut segment.shards) {
            let shared: Vec<_> = shard.programs.into_iter().map(&mut number).collect();
            for (part, Entry { at, program, len }) in shard.entries {
                let (at, program) = (first + at, shared[program as usize]);
                directory[part as usize].push(Entry { at, program, len });
            }
            first += words as u64;
        }
    }
    (programs, directory)
}
