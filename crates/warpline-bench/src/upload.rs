//! From many small vectors to resident tensors with their handles, against one copy of as many bytes
//! from pinned memory.

use warpline::{Collection, Place, Runtime};

use crate::bus::PinnedCopy;
use crate::measure::{Effort, Measurement, compare, timed};
use crate::{Result, Settings};

/// 4 KiB.
const LEN: usize = 1024;

pub fn small(settings: Settings) -> Result<Measurement> {
    run(&settings.gpu_runtime()?, 106_702, settings.effort)
}

/// Random values, which differ from round to round.
fn vectors(count: usize, round: u64) -> impl Iterator<Item = Vec<u32>> {
    let mut random = fastrand::Rng::with_seed(round);
    (0..count).map(move |_| (0..LEN).map(|_| random.u32(..)).collect())
}

fn run(rt: &Runtime, count: usize, effort: Effort) -> Result<Measurement> {
    let mut bus = PinnedCopy::new(&rt.devices()[0], count * LEN * size_of::<u32>())?;
    let (mut last, mut round) = (None, 0);
    let ours = || {
        (last, round) = (None, round + 1);
        let fresh: Vec<_> = vectors(count, round).collect();
        let (tensors, seconds) =
            timed(|| Ok(rt.upload(fresh.into_iter().map(|vector| rt.data(vector)))?))?;
        last = Some(tensors);
        Ok(seconds)
    };
    let mut measurement = compare(rt, effort, ours, || bus.time())?;
    check(rt, last.ok_or("nothing ran")?, round)?;

    // The same, for a program that makes all handles before the call.
    let fresh: Vec<_> = vectors(count, 0).collect();
    let (tensors, seconds) = timed(|| {
        let handles: Vec<_> = fresh.into_iter().map(|vector| rt.data(vector)).collect();
        Ok(rt.upload(handles)?)
    })?;
    measurement.extra.push(("handles_first_seconds", seconds));
    check(rt, tensors, 0).map(|()| measurement)
}

/// The update on the device invalidates the host's copy, so what is read has been downloaded.
fn check(rt: &Runtime, tensors: Collection<'_>, round: u64) -> Result<()> {
    let before = rt.stats();
    rt.task(tensors.update()).place(Place::Device(0)).cpu(|_| ()).gpu(|_, _| Ok(())).submit()?;
    let are_equal = rt.host(tensors.read(), |all| {
        vectors(all.len(), round).enumerate().all(|(index, vector)| all.get::<u32>(index) == vector)
    })?;
    let (moved, bytes) = (rt.stats().since(&before), tensors.len() * LEN * size_of::<u32>());
    if are_equal && (moved.bytes_to_device, moved.bytes_to_host) == (0, bytes as u64) {
        Ok(())
    } else {
        Err("the tensors on the device differ from the vectors".into())
    }
}

#[cfg(test)]
mod tests {
    use warpline::{Devices, Runtime};

    use crate::measure::Effort;

    #[test]
    fn an_upload_and_its_baseline_pass_their_checks_on_a_simulated_device() {
        let rt = Runtime::builder().devices(Devices::Sim(1)).build().unwrap();
        let measured = super::run(&rt, 100, Effort::Quick).unwrap();
        assert_eq!((measured.stats.copies, measured.stats.bytes_to_device), (1, 100 * 4096));
    }
}
