//! BN254 scalars into Montgomery form, in place and with the range check: on a GPU against a copy
//! of them, and on the CPU against arkworks.

use ark_bn254::Fr;
use ark_ff::{BigInt, PrimeField};
use rayon::prelude::*;
use warpline::device::{Direction, Extent};
use warpline::{Devices, Runtime, Stats};
use warpline_field::bn254::Scalar;
use warpline_field::{Array, DeviceArray, Montgomery};

use crate::measure::{Measurement, compare_pairs, timed};
use crate::{Result, Settings};

/// Enough that rayon's splitting costs nothing.
const CHUNK: usize = 4096;

fn random(len: usize) -> Vec<Scalar> {
    let below_modulus = |index| {
        let mut rng = fastrand::Rng::with_seed(index as u64);
        bytemuck::cast([rng.u64(..), rng.u64(..), rng.u64(..), rng.u64(..Fr::MODULUS.0[3])])
    };
    (0..len).into_par_iter().map(below_modulus).collect()
}

fn integer(scalar: Scalar) -> BigInt<4> {
    BigInt(bytemuck::cast(scalar))
}

fn check_that(is_right: bool) -> Result<()> {
    if is_right { Ok(()) } else { Err("the result is wrong".into()) }
}

fn check(input: &[Scalar], output: &[Scalar<Montgomery>]) -> Result<()> {
    let expected = input.par_iter().map(|x| Fr::from_bigint(integer(*x)).map(|x| x.0.0));
    check_that(expected.zip_eq(output).all(|(x, y)| x == Some(bytemuck::cast(*y))))
}

/// Times the conversion of one array again and again, and converts it back in between. An error in
/// any round would thus stay until the last, which is checked.
fn as_tasks(
    rt: &Runtime,
    input: &[Scalar],
    settings: Settings,
    baseline: impl FnMut() -> Result<f64>,
) -> Result<Measurement> {
    let mut array = Some(Array::new(rt, input.to_vec()).into_montgomery()?.wait()?);
    let mut stats = Stats::default();
    let ours = || {
        let canonical = array.take().ok_or("a round failed")?.into_canonical()?.wait()?;
        rt.wait()?;
        let before = rt.stats();
        let (converted, seconds) = timed(|| {
            let converted = canonical.into_montgomery()?.wait()?;
            Ok(rt.wait().map(|()| converted)?)
        })?;
        (array, stats) = (Some(converted), rt.stats().since(&before));
        Ok(seconds)
    };
    let measured = compare_pairs(rt, settings.effort, ours, baseline)?;
    rt.host(array.ok_or("a round failed")?.read(), |output| check(input, output))??;
    Ok(Measurement { stats, ..measured })
}

pub fn on_gpu(len: usize, settings: Settings) -> Result<Measurement> {
    let (rt, input) = (settings.gpu_runtime()?, random(len));
    let device = rt.devices().swap_remove(0);
    let (stream, mut source, copy) = (device.stream()?, device.alloc(len)?, device.alloc(len)?);
    source.upload(&stream, &input)?;
    let extent = Extent { width: size_of_val(&input[..]), runs: 1 };
    let [from, to] = [&source, &copy].map(|slice| extent.packed_at(slice.address()));
    let baseline = || {
        let ((), seconds) = timed(|| {
            // SAFETY: both slices have this extent, and live until this case ends.
            unsafe { stream.copy(Direction::Within, from, to, extent) }?;
            Ok(stream.synchronize()?)
        })?;
        Ok(seconds)
    };
    let mut measured = as_tasks(&rt, &input, settings, baseline)?;

    // The direct form works on the copy, whose check is thus the baseline's too.
    let (mut array, mut times) = (DeviceArray::new(copy).into_montgomery(&stream)?, [0.0; 5]);
    for time in &mut times {
        let canonical = array.into_canonical(&stream)?;
        (array, *time) = timed(|| Ok(canonical.into_montgomery(&stream)?))?;
    }
    check(&input, &array.download(&stream)?)?;
    times.sort_by(f64::total_cmp);
    measured.extra.push(("direct_seconds", times[times.len() / 2]));
    Ok(measured)
}

pub fn on_cpu(len: usize, settings: Settings) -> Result<Measurement> {
    let rt = Runtime::builder().devices(Devices::Cpu).threads(settings.threads).build()?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(settings.threads).build()?;
    let input = random(len);
    let mut theirs: Vec<_> = input.iter().map(|x| integer(*x)).collect();
    let baseline = || {
        let convert = |x: &mut BigInt<4>| Fr::from_bigint(*x).map(|converted| *x = converted.0);
        let (in_range, seconds) = timed(|| {
            let chunks = theirs.par_chunks_mut(CHUNK);
            Ok(pool.install(|| chunks.try_for_each(|chunk| chunk.iter_mut().try_for_each(convert))))
        })?;
        pool.install(|| {
            theirs.par_iter_mut().for_each(|x| *x = Fr::new_unchecked(*x).into_bigint());
        });
        let is_back = theirs.iter().zip(&input).all(|(x, input)| *x == integer(*input));
        check_that(in_range.is_some() && is_back).map(|()| seconds)
    };
    as_tasks(&rt, &input, settings, baseline)
}
