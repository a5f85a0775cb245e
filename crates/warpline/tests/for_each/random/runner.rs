//! Runs each random kernel on the CPU and on a device, and compares both with its plain function.

use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::thread;

use warpline::device::Device;
use warpline::kernel::{Call, Portable};
use warpline::{Cause, Data, Devices, Error, Place, Runtime};

#[derive(Clone, Copy, Portable)]
pub struct Mixed {
    pub byte: u8,
    pub float: f64,
    pub flag: bool,
    pub pair: (i16, f32),
}

pub const TABLE: [i32; 4] = [i32::MIN, -1, 7, i32::MAX];

pub type Output = [u64; 2];
type Vector<T> = Data<'static, T>;
type Kernel = for<'a> fn(Mixed, &'a Vector<u64>, &'a Vector<f64>, &'a Vector<Output>) -> Call<'a, 1>;
type Plain = fn(usize, Mixed, &[u64], &[f64], &mut Output);

/// Cut to any width, many of them are zero, -1, or the least or the greatest integer.
fn integer(bits: u64) -> u64 {
    let power = 1u64 << [0, 7, 8, 15, 16, 31, 32, 63][bits as usize % 8];
    [bits, bits >> 58, 0, power, power - 1, power.wrapping_neg(), bits >> 30, !(bits >> 61)][(bits >> 8) as usize % 8]
}

fn float(bits: u64) -> f64 {
    let special = [f64::NAN, f64::INFINITY, 0.0, 5e-324, 1e-41, f64::MAX, 3.5e38, 2.5, 0.5];
    let magnitude = match (bits >> 8) % 6 {
        0 => special[(bits >> 16) as usize % special.len()],
        1 => integer(bits >> 11) as f64,
        2 => f64::from_bits(bits >> 2),
        _ => (bits >> 20) as f64 / 1e11,
    };
    if bits & 1 == 0 { magnitude } else { -magnitude }
}

/// Returns whether the kernel is one that fails.
fn check(rt: &Runtime, seed: usize, (kernel, plain): (Kernel, Plain)) -> Result<bool, String> {
    let mut state = seed as u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state ^ state >> 32
    };
    // Some are large enough for tiles.
    let n = if seed % 16 == 0 { 530_000 } else { 1000 + seed };
    let ints = Vec::from_iter((0..n + 3).map(|_| integer(random())));
    let floats = Vec::from_iter((0..n + 3).map(|_| float(random())));
    let mixed = Mixed { byte: ints[0] as u8, float: floats[0], flag: seed % 2 == 0, pair: (ints[1] as i16, floats[1] as f32) };
    let mut expected = vec![[1, 2]; n];
    let each = || expected.iter_mut().enumerate().for_each(|(i, output)| plain(i, mixed, &ints, &floats, output));
    let fails = catch_unwind(AssertUnwindSafe(each)).is_err();

    let (ints, floats) = (rt.data(ints), rt.data(floats));
    for place in [Place::Cpu, Place::Device(0)] {
        let output = rt.data(vec![[1, 2]; n]);
        rt.for_each(kernel(mixed, &ints, &floats, &output).place(place)).map_err(|error| error.to_string())?;
        match rt.wait().and_then(|()| output.to_vec()) {
            Ok(found) if !fails && found == expected => {}
            Err(Error::Task(error)) if fails && matches!(error.cause(), Cause::Panic(it) if it.contains("random_kernels.rs:")) => {}
            Err(error) => return Err(format!("case_{seed} on {place:?}: {error}")),
            Ok(found) => {
                let index = found.iter().zip(&expected).position(|(found, expected)| found != expected);
                return Err(format!("case_{seed} on {place:?} differs at {index:?}, and should fail: {fails}"));
            }
        }
    }
    Ok(fails)
}

pub fn run(cases: &[(Kernel, Plain)]) {
    let on_gpu = std::env::args().nth(1).as_deref() == Some("cuda");
    let threads = thread::available_parallelism().unwrap().get();
    let share = |first: usize| {
        let device = if on_gpu { Device::cuda(0).unwrap() } else { crate::host::device(0) };
        let rt = Runtime::builder().devices(Devices::Given(vec![device])).threads(2).build().unwrap();
        Vec::from_iter((first..cases.len()).step_by(threads).map(|seed| check(&rt, seed, cases[seed])))
    };
    panic::set_hook(Box::new(|_| ()));
    let results: Vec<_> = thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|first| scope.spawn(move || share(first))));
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    drop(panic::take_hook());
    let errors = Vec::from_iter(results.iter().filter_map(|result| result.clone().err()));
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    let failing = results.iter().filter(|result| **result == Ok(true)).count();
    assert!((1..cases.len() / 4).contains(&failing), "{failing} kernels fail");
    println!("{} kernels agree with plain Rust, of which {failing} fail as it does", cases.len());
}
