//! Parts that come and go, against as many chunks from one call.

use fastrand::Rng;
use warpline::Data;

use super::runtime;
use crate::measure::{Measurement, check_count, compare_pairs, timed};
use crate::{Result, Settings};

const LEN: usize = 64;

/// Each part has one task, which counts itself in its first element, and is then dropped.
pub fn run(count: usize, Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    let rt = runtime(threads)?;
    let submit = |part: &Data<'_, u32>| rt.task(part.update()).cpu(|part| part[0] += 1).submit();
    let measure = |submit_all: &dyn Fn(&Data<'static, u32>) -> warpline::Result<()>| {
        let whole = rt.data(vec![1; count * LEN]);
        let ((), seconds) = timed(|| Ok(submit_all(&whole).and_then(|()| rt.wait())?))?;
        let counted = rt.host(whole.read(), |all| all.iter().map(|&x| u64::from(x - 1)).sum())?;
        check_count(counted, count).map(|()| seconds)
    };
    let at_random = |whole: &Data<'static, u32>| {
        let mut rng = Rng::with_seed(1);
        let mut starts = (0..count).map(|_| rng.usize(..=whole.len() - LEN));
        starts.try_for_each(|start| submit(&whole.part(start..start + LEN)?))
    };
    let by_chunks = |whole: &Data<'static, u32>| whole.chunks(LEN)?.iter().try_for_each(submit);
    compare_pairs(&rt, effort, || measure(&at_random), || measure(&by_chunks))
}
