//! Seeded random programs give the result of running their steps one by one.
//!
//! `WARPLINE_TEST_ROUNDS` multiplies the number of programs, for a longer search. [`soak`] is
//! for a very long one.

mod bulk;
mod folds;
mod model;
mod nested;
mod operands;
mod program;
mod replays;
mod soak;
mod step;
mod submit;
mod task;
mod unordered;

use std::ops::Range;

use warpline::device::{Call, Device, Peers};

use crate::target::{Target, launching_ahead, watched};
use program::{PLAIN_EVERY, Tally, Trouble, run};

const ACTIONS: usize = 400;

/// `count` seeds that are the `run`th run's alone.
fn seeds(run: u64, count: u64) -> Range<u64> {
    let rounds = crate::rounds::rounds(1) as u64;
    run * count * rounds..(run + 1) * count * rounds
}

test_on!([cpu, sim, cuda]: programs_give_the_serial_result, failures_spread_as_they_would_serially);

fn run_all(target: &Target, seeds: Range<u64>, trouble: Trouble) -> Tally {
    let mut tally = Tally::default();
    seeds.for_each(|seed| run(target, seed, ACTIONS, (trouble, false), &mut tally).unwrap());
    tally
}

fn programs_give_the_serial_result(target: &Target) {
    let tally = run_all(target, seeds(target.seed, 24), Trouble::None);
    assert!(tally.errors == 0 && tally.replayed_tasks > 0, "{tally:?}");
    assert!(tally.collection_tasks > 0 && tally.values > 0 && tally.commuted > 0, "{tally:?}");
    assert!(tally.children > 0 && tally.passing_parts > 0, "{tally:?}");
    let saved = tally.launches_saved_by_batches.min(tally.launches_saved_by_graphs);
    assert!(saved > 0 || target.devices.is_empty(), "{tally:?}");
    for stats in target.devices.iter().map(Device::stats) {
        assert!(stats.stream_waits > 0 && stats.bytes_to_host > 0, "{stats:?}");
    }
}

fn failures_spread_as_they_would_serially(target: &Target) {
    assert!(run_all(target, seeds(target.seed, 24), Trouble::FailingTasks).errors > 0);
}

test_on!([sim]: bodies_on_devices_have_children);

fn bodies_on_devices_have_children(target: &Target) {
    for (count, trouble) in [(1, Trouble::None), (2, Trouble::FailingTasks)] {
        let tally = run_all(&target.times(count).nesting(), seeds(target.seed + 8, 9), trouble);
        assert!(tally.parents_on_devices > 0, "{tally:?}");
    }
}

test_on!([sim, cuda]: programs_on_several_devices_keep_to_tight_budgets);

fn programs_on_several_devices_keep_to_tight_budgets(target: &Target) {
    let most = if target.simulator().is_some() { 4 } else { 2 };
    for count in (1..=most).rev() {
        let several = target.times(count);
        if target.seed == 3 {
            several.simulator().unwrap().set_peers(Peers::Unavailable);
        }
        for seed in seeds(4 * target.seed + count, 8) {
            let trouble = if seed % 8 < 6 { Trouble::None } else { Trouble::FailingTasks };
            run(&several, seed, ACTIONS, (trouble, true), &mut Tally::default()).unwrap();
        }
        assert!(several.devices.iter().all(|device| device.stats().evictions > 0));
        assert!(several.devices.iter().all(|device| device.stats().peak_device_bytes <= 18 << 10));
    }
}

/// This program has a task that is too large for the budget, which evicts all while it tries.
#[test]
fn a_task_that_can_never_fit_takes_no_other_down_with_it() {
    for seed in 0..8 {
        let both = two_devices(seed);
        watched(move || {
            run(&both, 320, ACTIONS, (Trouble::None, true), &mut Tally::default()).unwrap()
        });
    }
}

fn two_devices(seed: u64) -> Target {
    Target { devices: vec![launching_ahead(seed), launching_ahead(!seed)], seed }.paced()
}

#[test]
fn programs_on_two_devices_give_the_serial_result() {
    for seed in seeds(0, 32) {
        watched(move || _ = run_all(&two_devices(seed), seed..seed + 1, Trouble::None));
    }
}

#[test]
fn failures_spread_between_two_devices_as_they_would_serially() {
    for seed in seeds(1, 32) {
        watched(move || _ = run_all(&two_devices(seed), seed..seed + 1, Trouble::FailingTasks));
    }
}

#[test]
fn some_program_goes_wrong_when_streams_ignore_their_waits() {
    watched(|| {
        let goes_wrong = |seed| {
            let target = Target::sim(seed);
            // SAFETY: the bodies own what they capture, and only the device's thread touches its
            // memory. With room to spare, the runtime frees none of that until its streams and the
            // program's are idle. Pinned slots are guarded by queries, not by waits.
            unsafe { target.simulator().unwrap().ignore_waits() };
            run(&target, seed, ACTIONS, (Trouble::None, false), &mut Tally::default()).is_err()
        };
        assert!((0..200).map(|count| count * PLAIN_EVERY).any(goes_wrong));
    });
}

/// Fails one call in each program, at the first few positions and then ever further apart.
/// Returns how many errors the programs were given.
fn inject(call: Call) -> usize {
    let positions = [0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 55, 80, 110];
    let (sender, errors) = std::sync::mpsc::channel();
    for (seed, &position) in seeds(call as u64, 32).zip(positions.iter().cycle()) {
        let sender = sender.clone();
        watched(move || {
            let target = if seed % 3 == 0 || call == Call::Peer {
                two_devices(seed)
            } else {
                Target::sim(seed).paced()
            };
            target.simulator().unwrap().fail(call, position);
            let mut tally = Tally::default();
            run(
                &target,
                seed,
                ACTIONS / 2,
                (Trouble::FailingDevice, seed % 10 == 0 || seed % 10 == 4),
                &mut tally,
            )
            .unwrap_or_else(|wrong| panic!("call {position}, {wrong}"));
            sender.send(tally.errors).unwrap();
        });
    }
    errors.try_iter().sum()
}

macro_rules! faults {
    ($($test:ident: $call:ident $check:expr;)*) => {$(
        #[test]
        fn $test() {
            let errors = inject(Call::$call);
            assert!($check.contains(&errors), "{errors} errors");
        }
    )*};
}

faults! {
    a_failed_allocation_gives_an_error_and_no_wrong_value: Alloc 1..;
    failing_to_pin_memory_gives_an_error_and_no_wrong_value: AllocPinned 1..;
    failing_to_make_a_stream_gives_an_error_and_no_wrong_value: CreateStream 1..;
    failing_to_make_an_event_gives_no_wrong_value: CreateEvent 0..;
    a_failed_record_gives_no_wrong_value: Record 0..;
    a_failed_wait_is_made_up_for_on_the_host: Wait 0..1;
    a_failed_upload_gives_an_error_and_no_wrong_value: Upload 1..;
    a_failed_download_gives_an_error_and_no_wrong_value: Download 1..;
    a_failed_peer_copy_gives_an_error_and_no_wrong_value: Peer 1..;
    a_failed_fill_gives_an_error_and_no_wrong_value: Fill 1..;
    a_failed_launch_gives_an_error_and_no_wrong_value: Launch 1..;
    a_failed_capture_gives_an_error_and_no_wrong_value: Capture 1..;
    failing_to_make_a_graph_gives_an_error_and_no_wrong_value: Instantiate 1..;
    failing_to_aim_a_node_is_made_up_for_by_plain_launches: Aim 0..1;
    a_device_that_dies_gives_errors_and_no_wrong_value: Query 1..;
}
