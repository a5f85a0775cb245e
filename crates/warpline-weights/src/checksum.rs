//! Reading tensors back through a bounded amount of host memory.

use warpline::device::{Direction, Extent, Pinned, Stream};
use warpline::{AnyData, Error, Place, Result, Runtime};

/// A tensor of this size is worth a lease and a copy of its own.
const LARGE_TENSOR_BYTES: usize = 1 << 20;
/// The most bytes of a large tensor that are on the host at once, and about those of small ones.
const CHUNK_BYTES: usize = 16 << 20;
/// What a small tensor counts as at least, which bounds the length of a group.
const MIN_COUNTED_BYTES: usize = 2 << 10;

pub(crate) fn crc32_of_each(tensors: Vec<AnyData<'static>>, place: Place) -> Result<Vec<u32>> {
    let Some(rt) = &tensors.first().map(|first| first.runtime().clone()) else { return Ok(vec![]) };
    let (mut sums, mut staging) = (vec![0; tensors.len()], None);
    let (mut group, mut grouped) = (Vec::new(), 0);
    for (tensor, sum) in tensors.into_iter().zip(&mut sums) {
        match place {
            Place::Device(index) if tensor.bytes() >= LARGE_TENSOR_BYTES => {
                let staging = match &mut staging {
                    Some(staging) => staging,
                    None => staging.insert(StagingBuffer::new(rt, index)?),
                };
                *sum = staging.sum(&tensor)?;
            }
            _ => {
                grouped += tensor.bytes().max(MIN_COUNTED_BYTES);
                group.push((tensor, sum));
            }
        }
        if grouped >= CHUNK_BYTES {
            sum_group(rt, std::mem::take(&mut group))?;
            grouped = 0;
        }
    }
    sum_group(rt, group)?;
    Ok(sums)
}

/// Sums a group of small tensors. Dropping their handles frees their copies on the host.
fn sum_group(rt: &Runtime, group: Vec<(AnyData<'static>, &mut u32)>) -> Result<()> {
    let (tensors, sums): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    rt.download(&tensors)?;
    rt.host(Vec::from_iter(tensors.iter().map(AnyData::read)), |tensors| {
        sums.into_iter().zip(tensors).for_each(|(sum, bytes)| *sum = crc32fast::hash(bytes));
    })
}

/// Pinned memory through which a tensor on a device is read, [`CHUNK_BYTES`] at a time.
struct StagingBuffer {
    stream: Stream,
    buffer: Pinned,
}

impl StagingBuffer {
    fn new(rt: &Runtime, index: usize) -> Result<Self> {
        let (place, devices) = (Place::Device(index), rt.devices());
        let device =
            devices.get(index).ok_or(Error::NoSuchPlace { place, devices: devices.len() })?;
        Ok(Self { stream: device.stream()?, buffer: device.alloc_pinned(CHUNK_BYTES)? })
    }

    fn sum(&mut self, tensor: &AnyData<'_>) -> Result<u32> {
        let mut lease = tensor.runtime().lease(tensor.read(), &self.stream)?;
        let (address, mut sum) = (lease.views().ptr() as u64, crc32fast::Hasher::new());
        for start in (0..tensor.bytes()).step_by(CHUNK_BYTES) {
            let extent = Extent { width: CHUNK_BYTES.min(tensor.bytes() - start), runs: 1 };
            let from = extent.packed_at(address + start as u64);
            let to = extent.packed_at(self.buffer.address());
            // SAFETY: the chunk is within the leased tensor and fits the buffer, which nothing else
            // uses. The copy is over, or the device dead, when `synchronize` returns.
            sum.update(unsafe {
                self.stream.copy(Direction::Download, from, to, extent)?;
                self.stream.synchronize()?;
                std::slice::from_raw_parts(to.address as *const u8, extent.width)
            });
        }
        Ok(sum.finalize())
    }
}
