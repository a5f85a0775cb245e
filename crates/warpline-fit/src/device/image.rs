//! Folded samples as a device holds them: a directory, and then the blocks, in one vector of words.
//! Either all are resident, or pieces stream through a few buffers.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use warpline::{Data, Packing, Place, Runtime, Stored};

use super::ROUND;
use crate::Result;
use crate::fold::{Block, Entry, FoldedSamples};
use crate::samples::{Part, Selection};

const ENTRY: usize = size_of::<Entry>() / 4;
const BUFFERS: usize = 8;
const BUFFER_WORDS: usize = 1 << 18;
/// The streaming buffers together take at most one part in this many of the budget.
const STREAMING_SHARE: usize = 4;

/// The blocks of an image that a task takes, as the kernels have it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// The entries that are shuffled among themselves, and the range of that order.
    first: usize,
    count: usize,
    from: usize,
    pub len: usize,
    /// The blocks of the batch that came in earlier pieces: whole rounds.
    pub done: usize,
    /// 0 if the image is in the batch's order already, and else all ones.
    key_mask: u64,
}

impl Window {
    pub fn blocks<'a>(
        self,
        folded: &'a FoldedSamples,
        image: &'a [u32],
        key: u64,
    ) -> impl Iterator<Item = Block<'a>> {
        let (range, key) = (self.from..self.from + self.len, key & self.key_mask);
        let units = Vec::from_iter(
            Selection { part: Part::Training, count: self.count, range, key }.units(),
        );
        units.into_iter().map(move |unit| {
            let entry = &image[(self.first + unit) * ENTRY..][..ENTRY];
            let Entry { at, program, len } =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(entry));
            Block {
                program: &folded.programs[program as usize],
                words: &image[at as usize..][..len as usize],
            }
        })
    }
}

pub enum Image {
    Resident(Data<'static, u32>),
    /// The next buffer to be used comes first.
    Streamed(Mutex<Vec<Data<'static, u32>>>),
}

impl Image {
    /// The samples stay on the device if they fit into `room` bytes.
    pub fn new(rt: &Runtime, place: Place, folded: &FoldedSamples, room: usize) -> Result<Self> {
        let entries = || folded.directory.iter().flatten();
        let mut starts = vec![entries().count() * ENTRY];
        folded
            .segments
            .iter()
            .for_each(|segment| starts.push(starts[starts.len() - 1] + segment.words().len()));
        let len = starts[starts.len() - 1];
        if 4 * len > room {
            let round = ROUND * (ENTRY + folded.longest_block());
            let words = BUFFER_WORDS.min(room / 4 / STREAMING_SHARE / BUFFERS).max(round);
            let buffers = (0..BUFFERS).map(|_| rt.staging(words, place));
            return Ok(Self::Streamed(Mutex::new(buffers.collect::<Result<_, _>>()?)));
        }
        let absolute = |(segment, word): (usize, usize)| (starts[segment] + word) as u64;
        let directory = Vec::from_iter(
            entries().map(|&entry| Entry { at: absolute(entry.location()), ..entry }),
        );
        let read = |offset: u64, mut buffer: &mut [u8]| {
            let mut offset = offset as usize;
            while !buffer.is_empty() {
                let (start, source) = match starts.partition_point(|&start| 4 * start <= offset) {
                    0 => (0, bytemuck::cast_slice(&directory)),
                    next => (
                        4 * starts[next - 1],
                        bytemuck::cast_slice(folded.segments[next - 1].words()),
                    ),
                };
                offset +=
                    std::io::Write::write(&mut buffer, &source[offset - start..]).unwrap_or(0);
            }
            Ok::<_, warpline::Error>(())
        };
        let loaded =
            rt.load([Stored::new::<u32>(0, len)], Packing::default().place(place), read)?;
        Ok(Self::Resident(loaded[0].typed().expect("it was stored as words")))
    }

    /// Calls `submit` for each window of the batch, of at most `max_blocks` blocks.
    pub fn for_each_window(
        &self,
        folded: &Arc<FoldedSamples>,
        batch: &Selection,
        max_blocks: usize,
        mut submit: impl FnMut(&Data<'static, u32>, Window) -> Result<()>,
    ) -> Result<()> {
        let Range { start, end } = batch.range;
        let mut from = start;
        while from < end {
            let rest =
                Selection { range: from..end.min(from.saturating_add(max_blocks)), ..*batch };
            let (len, done) = (rest.range.len(), from - start);
            from += match self {
                Self::Resident(image) => {
                    let first =
                        if batch.part == Part::Holdout { folded.directory[0].len() } else { 0 };
                    submit(
                        image,
                        Window { first, count: batch.count, from, len, done, key_mask: !0 },
                    )?;
                    len
                }
                Self::Streamed(buffers) => {
                    let mut buffers = buffers.lock().unwrap_or_else(PoisonError::into_inner);
                    buffers.rotate_left(1);
                    let len = fill(folded, &rest, &buffers[0])?;
                    submit(
                        &buffers[0],
                        Window { first: 0, count: len, from: 0, len, done, key_mask: 0 },
                    )?;
                    len
                }
            };
        }
        Ok(())
    }
}

/// Submits a task that makes an image of as many whole rounds as fit. Returns its blocks.
fn fill(
    folded: &Arc<FoldedSamples>,
    rest: &Selection,
    buffer: &Data<'static, u32>,
) -> Result<usize> {
    let mut words = 0;
    let fits = |entry: &Entry| {
        words += ENTRY + entry.len as usize;
        words <= buffer.len()
    };
    let mut entries: Vec<_> = folded.entries(rest).take_while(fits).collect();
    if entries.len() < rest.range.len() {
        entries.truncate(entries.len() / ROUND * ROUND);
    }
    let (len, folded) = (entries.len(), folded.clone());
    let task = buffer.runtime().task(buffer.write()).name("pack").place(Place::Cpu);
    task.cpu(move |image| {
        let mut at = len * ENTRY;
        for (index, entry) in entries.into_iter().enumerate() {
            let moved: [u32; ENTRY] = bytemuck::cast(Entry { at: at as u64, ..entry });
            image[index * ENTRY..][..ENTRY].copy_from_slice(&moved);
            image[at..][..entry.len as usize].copy_from_slice(folded.block(entry).words);
            at += entry.len as usize;
        }
    })
    .submit()?;
    Ok(len)
}
