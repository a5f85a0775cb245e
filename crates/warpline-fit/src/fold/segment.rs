//! The blocks of several shards in one mapping, which can have huge pages: shuffled blocks would
//! otherwise each miss the TLB.

use memmap2::MmapMut;
use warpline::Runtime;

use super::shard::Shard;
use super::{Term, for_each};
use crate::{Error, Result};

pub struct Segment {
    map: MmapMut,
    /// Each shard with the number of its words, which have moved to the mapping.
    pub shards: Vec<(usize, Shard)>,
}

impl Segment {
    pub fn new(rt: &Runtime, shards: impl IntoIterator<Item = Shard>) -> Result<Self> {
        let shards = Vec::from_iter(shards.into_iter().map(|shard| (shard.words.len(), shard)));
        let bytes = 4 * shards.iter().map(|(len, _)| len).sum::<usize>();
        let map = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
        // Without huge pages it is only slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let mut segment = Self { map, shards };
        for_each(rt, "pile", segment.parts(), |(shard, words)| {
            words.copy_from_slice(&std::mem::take(&mut shard.words))
        })?;
        Ok(segment)
    }

    #[inline]
    pub fn words(&self) -> &[u32] {
        bytemuck::cast_slice(&self.map)
    }

    fn parts(&mut self) -> impl Iterator<Item = (&mut Shard, &mut [u32])> {
        let mut rest: &mut [u32] = bytemuck::cast_slice_mut(&mut self.map);
        self.shards
            .iter_mut()
            .map(move |(len, shard)| (shard, rest.split_off_mut(..*len).unwrap_or_default()))
    }

    /// Changes to the codes of this sorted dictionary, or to wide ones.
    pub fn recode(mut self, rt: &Runtime, shared: Option<&[Term]>) -> Result<Self> {
        if let Some(shared) = shared {
            for_each(rt, "recode", self.parts(), |(shard, words)| shard.recode(words, shared))?;
            return Ok(self);
        }
        for_each(rt, "widen", self.parts(), |(shard, words)| shard.widen(words))?;
        Self::new(rt, self.shards.into_iter().map(|(_, shard)| shard))
    }
}
