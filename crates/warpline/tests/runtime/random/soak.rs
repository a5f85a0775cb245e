//! Any number of random programs, on all cores. A seed picks the devices and the trouble too.
//!
//! `WARPLINE_SOAK_SEEDS` is a range such as `0..1000000`, and `WARPLINE_SOAK_ACTIONS` the length of
//! the longest programs.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use warpline::device::{Call, Fault, Holdings, Peers};

use super::ACTIONS;
use super::program::{PLAIN_EVERY, Tally, Trouble, run};
use crate::target::{Target, watched};

const REPORT_EVERY: u64 = 10_000;

#[test]
fn programs_of_every_kind_give_the_serial_result_and_leak_nothing() {
    soak(0..100, ACTIONS);
}

#[test]
#[ignore = "takes long"]
fn many_programs() {
    let setting = |name, default: String| std::env::var(name).unwrap_or(default);
    let seeds = setting("WARPLINE_SOAK_SEEDS", "0..10000".into());
    let (first, end) = seeds.split_once("..").expect("a range of seeds, such as 0..100");
    let actions = setting("WARPLINE_SOAK_ACTIONS", ACTIONS.to_string());
    soak(first.parse().unwrap()..end.parse().unwrap(), actions.parse().unwrap());
}

/// Goes on after a program that is wrong, panics or hangs, and fails at the end.
fn soak(seeds: Range<u64>, most_actions: usize) {
    let (next, done, failed) = (AtomicU64::new(seeds.start), AtomicU64::new(0), Mutex::new(vec![]));
    let report = |done| println!("{done} programs, {} failed", failed.lock().unwrap().len());
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|&seed| seed < seeds.end) {
            if catch_unwind(|| watched(move || run_one(seed, most_actions))).is_err() {
                println!("seed {seed} failed");
                failed.lock().unwrap().push(seed);
            }
            let done = done.fetch_add(1, Relaxed) + 1;
            if done.is_multiple_of(REPORT_EVERY) || done == seeds.end - seeds.start {
                report(done);
            }
        }
    };
    // A program often waits for a thread that is asleep, so one for each core would not fill them.
    let count = 2 * std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|threads| (0..count).for_each(|_| drop(threads.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
}

fn run_one(seed: u64, most_actions: usize) {
    // The program draws from the seed itself.
    let mut rng = Rng::with_seed(!seed);
    let time = Target::sim(rng.u64(..)).paced().devices[0].assumed_kernel_time();
    let target =
        Target::sim(seed).with_kernel_time(time).times([0, 1, 1, 1, 1, 2, 2, 3][rng.usize(..8)]);
    let target = if seed % 4 == 1 { target.nesting() } else { target };
    let actions = most_actions >> rng.u8(..4);
    let mut trouble = if rng.bool() { Trouble::None } else { Trouble::FailingTasks };
    let mut is_cramped = false;
    if let Some(sim) = target.simulator() {
        is_cramped = rng.u8(..3) == 0;
        if rng.u8(..4) == 0 {
            sim.set_peers(Peers::Unavailable);
        }
        if rng.u8(..4) == 0 {
            let fault = if rng.u8(..4) == 0 { Fault::Fatal } else { Fault::Passing };
            let after = rng.usize(..128) >> rng.u8(..8);
            sim.inject(fault, Call::ALL[rng.usize(..Call::ALL.len())], after);
            trouble = Trouble::FailingDevice;
            is_cramped &= seed.is_multiple_of(PLAIN_EVERY);
        }
    }
    run(&target, seed, actions, (trouble, is_cramped), &mut Tally::default()).unwrap();
    for device in &target.devices {
        assert_eq!(device.as_sim().unwrap().holdings(), Holdings::default(), "seed {seed}");
    }
}
