//! Updates that exclude each other, in any order.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;

use warpline::Place;

use crate::arithmetic::{ADD, Vector, add, fail, fill, increment};
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]:
    a_ready_update_overtakes_one_that_waits,
    a_run_stays_between_the_other_tasks,
    a_failure_in_a_run_poisons_the_result,
);
test_on!([cpu]: tasks_on_several_data_take_turns, deterministic_mode_keeps_the_order);

/// `y += x`, which tells `then` when its body is called.
fn commute(place: Place, x: &Vector<'_>, y: &Vector<'_>, then: impl Fn() + Clone + Send + 'static) {
    let (n, twin) = (y.len(), then.clone());
    (y.runtime().task((x.read(), y.commute())).place(place))
        .cpu(move |(x, y)| {
            y.iter_mut().zip(x).for_each(|(y, x)| *y += x);
            then();
        })
        .gpu(move |gpu, (x, y)| {
            twin();
            // SAFETY: both vectors have `n` elements.
            unsafe { gpu.launch(&ADD, n, (x, y, n)) }
        })
        .submit()
        .unwrap();
}

fn a_ready_update_overtakes_one_that_waits(target: &Target) {
    let rt = target.runtime();
    for (first, second) in [(target.place(), Place::Cpu), (Place::Cpu, target.place())] {
        let [late, early, sum] = [1, 10, 0].map(|value| rt.data(vec![value; 4]));
        let (closed, (sender, ran)) = (gate(&late), channel());
        commute(first, &late, &sum, || ());
        commute(second, &early, &sum, move || sender.send(()).unwrap());
        ran.recv().unwrap();
        drop(closed);
        assert_eq!(sum.to_vec().unwrap(), [11; 4]);
    }
}

fn a_run_stays_between_the_other_tasks(target: &Target) {
    let (rt, places) = (target.runtime(), target.places());
    let [one, x, seen] = [1, 0, 0].map(|value| rt.data(vec![value; 4]));
    for _ in 0..20 {
        fill(&x, 1000);
        add(&x, &seen);
        (0..30).for_each(|index| commute(places[index / 3 % places.len()], &one, &x, || ()));
        add(&x, &seen);
        commute(target.place(), &one, &x, || ());
        increment(&x.part(..2).unwrap());
    }
    assert_eq!(seen.to_vec().unwrap(), [20 * 2030; 4]);
    assert_eq!(x.to_vec().unwrap(), [1032, 1032, 1031, 1031]);
}

fn a_failure_in_a_run_poisons_the_result(target: &Target) {
    let rt = target.runtime();
    let [bad, good, sum] = [1, 1, 0].map(|value| rt.data(vec![value; 4]));
    let (closed, (sender, ran)) = (gate(&bad), channel());
    fail(&bad, "input");
    commute(target.place(), &bad, &sum, || ());
    commute(target.place(), &good, &sum, move || sender.send(()).unwrap());
    ran.recv().unwrap();
    drop(closed);
    assert!(sum.to_vec().unwrap_err().to_string().contains("`input`"));
}

fn tasks_on_several_data_take_turns(target: &Target) {
    let rt = target.runtime();
    let accounts = [(); 5].map(|()| rt.value((AtomicBool::new(false), 0i64)));
    for index in 0..5000 {
        let pair =
            (accounts[index % 5].commute(), accounts[(index + 1 + index / 5 % 4) % 5].commute());
        let transfer = rt.task(pair).cpu(|(from, to)| {
            assert!(!from.0.swap(true, SeqCst) && !to.0.swap(true, SeqCst));
            std::thread::yield_now();
            (from.1, to.1) = (from.1 - 1, to.1 + 2);
            [from, to].iter().for_each(|account| account.0.store(false, SeqCst));
        });
        transfer.submit().unwrap();
    }
    assert_eq!(accounts.map(|account| account.take().unwrap().1), [1000; 5]);
}

fn deterministic_mode_keeps_the_order(target: &Target) {
    let rt = target.builder().deterministic(true).build().unwrap();
    let (log, late) = (rt.value(Vec::new()), rt.data(vec![0]));
    let closed = gate(&late);
    rt.task((log.commute(), late.read())).cpu(|(log, _)| log.push(0)).submit().unwrap();
    (1..100).for_each(|n| rt.task(log.commute()).cpu(move |log| log.push(n)).submit().unwrap());
    drop(closed);
    assert_eq!(log.take().unwrap(), Vec::from_iter(0..100));
}
