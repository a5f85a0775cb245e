//! Tasks that bodies submit take their parent's place in the order.

#![allow(clippy::unit_arg, reason = "`Ok(step())` keeps the bodies short")]

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread;

use warpline::access::Access;
use warpline::{BodyError, Error, Nested, Place, Reduction, Runtime};

use crate::arithmetic::{Status, Vector, add, dawdle, fail, fill, increment, increment_region};
use crate::kernels::contribute;
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]:
    fibonacci_sums_what_its_children_wrote,
    children_on_halves_come_before_later_tasks,
    children_at_different_places_share_a_cell,
    children_span_the_cells_of_a_region,
    a_failed_grandchild_poisons_what_follows_the_parent,
    a_failed_parent_skips_its_children,
    children_reduce_for_their_parent,
    a_replay_in_a_body_takes_its_place,
);
test_on!([cpu]:
    a_quicksort_partitions_before_its_children_start,
    a_child_is_told_what_its_parent_must_declare,
    tasks_on_other_data_and_detached_ones_join_the_end,
    data_that_others_have_used_is_no_longer_the_bodys,
    helpers_submit_children,
    unknown_helpers_get_past_the_window,
    a_long_line_of_descendants_needs_no_stack,
    a_recorded_body_has_no_children,
    a_collection_hides_no_shared_tensor,
    a_trace_shows_the_edges_of_children,
);

/// A task whose body only calls `submit`.
fn parent(
    rt: &Runtime,
    place: Place,
    accesses: impl Access,
    submit: impl FnOnce() -> Result<(), BodyError> + Clone + Send + 'static,
) {
    let (task, twin) = (rt.task(accesses).name("parent").place(place), submit.clone());
    task.cpu(|_| submit()).gpu(|_, _| twin()).submit().unwrap();
}

fn fibonacci(n: u32, out: &Vector<'static>, place: Place) {
    if n < 2 {
        return fill(out, n);
    }
    let sum = out.clone();
    parent(out.runtime(), place, out.write(), move || {
        let terms = [(); 2].map(|()| sum.runtime().zeros(1).unwrap());
        fibonacci(n - 1, &terms[0], place);
        fibonacci(n - 2, &terms[1], place);
        fill(&sum, 0);
        terms.iter().for_each(|term| add(term, &sum));
        Ok(())
    });
}

fn fibonacci_sums_what_its_children_wrote(target: &Target) {
    let target = target.nesting();
    for place in target.places() {
        let out = target.runtime().zeros(1).unwrap();
        fibonacci(15, &out, place);
        increment(&out);
        assert_eq!(out.to_vec().unwrap(), [611]);
    }
}

/// Increments each element once for each level, at alternating places.
fn halve(x: &Vector<'static>, places: Vec<Place>) {
    increment(x);
    if x.len() > 1 {
        let (all, place) = (x.clone(), places[x.len() % places.len()]);
        parent(x.runtime(), place, x.update(), move || {
            let middle = all.len() / 2;
            [all.part(..middle)?, all.part(middle..)?]
                .iter()
                .for_each(|half| halve(half, places.clone()));
            Ok(())
        });
    }
}

fn children_on_halves_come_before_later_tasks(target: &Target) {
    let target = target.nesting();
    let rt = target.runtime();
    let (x, copy) = (rt.data(vec![0; 48]), rt.zeros(48).unwrap());
    let closed = gate(&x);
    halve(&x, target.places());
    add(&x, &copy);
    fill(&x.part(5..20).unwrap(), 100);
    drop(closed);
    assert_eq!(copy.to_vec().unwrap(), [6, 7, 7].repeat(16));
    assert_eq!(x.to_vec().unwrap()[4..7], [7, 100, 100]);
}

fn children_at_different_places_share_a_cell(target: &Target) {
    let target = target.nesting();
    let x = target.runtime().data(vec![1; 640]);
    let (all, places) = (x.clone(), target.places());
    parent(x.runtime(), Place::Cpu, x.update(), move || {
        for (index, chunk) in all.chunks(10)?.iter().enumerate() {
            if places[index % places.len()] == Place::Cpu {
                all.runtime().task(chunk.write()).cpu(move |x| x.fill(index as u32)).submit()?;
            } else {
                fill(chunk, index as u32);
            }
            increment(chunk);
        }
        Ok(())
    });
    assert_eq!(x.to_vec().unwrap(), Vec::from_iter((0..640).map(|index| index / 10 + 1)));
}

fn children_span_the_cells_of_a_region(target: &Target) {
    let target = target.nesting();
    let matrix = target.runtime().zeros_region::<u32>(9, 9).unwrap();
    let tiles = matrix.tiles(3, 3).unwrap();
    tiles.iter().for_each(increment_region);
    let all = matrix.clone();
    parent(matrix.runtime(), Place::Cpu, matrix.update(), move || {
        (0..4).for_each(|start| increment_region(&all.part(start..start + 5, 1..8).unwrap()));
        Ok(())
    });
    let column = |col| if (1..8).contains(&col) { [2, 3, 4, 5, 5, 4, 3, 2, 1] } else { [1; 9] };
    assert_eq!(matrix.to_vec().unwrap(), Vec::from_iter((0..9).flat_map(column)));
}

fn status_of(error: Error) -> (String, i32) {
    let Error::Task(error) = error else { panic!("{error}") };
    (error.task().into(), error.downcast_ref::<Status>().unwrap().0)
}

fn a_failed_grandchild_poisons_what_follows_the_parent(target: &Target) {
    let target = target.nesting();
    let (rt, place) = (target.runtime(), target.place());
    let [x, beside, input, later] = [(); 4].map(|()| rt.data(vec![1; 8]));
    let all = x.clone();
    parent(&rt, place, (input.read(), x.update(), beside.update()), move || {
        let half = all.part(..4)?;
        let inner = half.clone();
        parent(all.runtime(), place, half.update(), move || Ok(fail(&inner, "grandchild")));
        Ok(increment(&all.part(4..)?))
    });
    add(&beside, &later);
    for poisoned in [&x.part(6..).unwrap(), &beside, &later] {
        assert_eq!(status_of(poisoned.to_vec().unwrap_err()), ("grandchild".into(), 7));
    }
    assert_eq!(input.to_vec().unwrap(), [1; 8]);
    fill(&x, 3);
    assert_eq!(x.to_vec().unwrap(), [3; 8]);
    fail(&x, "later");
    assert_eq!(status_of(x.to_vec().unwrap_err()).0, "later");
}

fn a_failed_parent_skips_its_children(target: &Target) {
    let target = target.nesting();
    let (x, (sender, ran)) = (target.runtime().data(vec![1]), channel());
    let all = x.clone();
    parent(x.runtime(), target.place(), x.update(), move || {
        all.runtime().task(all.write()).cpu(move |_| sender.send(())).submit()?;
        Err(Status(3).into())
    });
    assert_eq!(status_of(x.to_vec().unwrap_err()), ("parent".into(), 3));
    assert!(ran.recv().is_err());
}

fn sum_by_halves(x: &Vector<'static>, sum: &Vector<'static>, place: Place) {
    if x.len() == 1 {
        return contribute(place, x, sum);
    }
    let (all, total) = (x.clone(), sum.clone());
    parent(x.runtime(), place, (x.read(), sum.reduce(Reduction::sum())), move || {
        Ok(all.chunks(all.len() / 2)?.iter().for_each(|half| sum_by_halves(half, &total, place)))
    });
}

fn children_reduce_for_their_parent(target: &Target) {
    let target = target.nesting();
    let rt = target.runtime();
    let (x, sum) = (rt.data((1..=64).collect()), rt.data(vec![1]));
    target.places().into_iter().for_each(|place| sum_by_halves(&x, &sum, place));
    assert_eq!(sum.to_vec().unwrap(), [1 + 2080 * target.places().len() as u32]);
}

fn a_replay_in_a_body_takes_its_place(target: &Target) {
    let rt = target.runtime();
    let [one, x, copy] = [1, 0, 0].map(|value| rt.data(vec![value; 4]));
    let graph = rt.record(|_| Ok::<_, Error>(crate::kernels::mix(2, &one, &x)));
    let graph = Arc::new(graph.unwrap());
    let replay = move || Ok((0..3).for_each(|_| graph.replay()));
    dawdle(&x);
    parent(&rt, Place::Cpu, (one.read(), x.update()), replay.clone());
    add(&x, &copy);
    assert_eq!(copy.to_vec().unwrap(), [7; 4]);
    parent(&rt, Place::Cpu, x.update(), replay);
    assert!(x.to_vec().unwrap_err().to_string().contains("must declare `read`"));
}

fn quicksort(x: &Vector<'static>) -> warpline::Result<()> {
    let all = x.clone();
    let body = move |numbers: &mut [u32]| {
        if numbers.len() < 8 {
            return Ok(numbers.sort());
        }
        let middle = numbers.len() / 2;
        numbers.select_nth_unstable(middle);
        quicksort(&all.part(..middle)?)?;
        quicksort(&all.part(middle..)?)
    };
    x.runtime().task(x.update()).cpu(body).submit()
}

fn a_quicksort_partitions_before_its_children_start(target: &Target) {
    let mut numbers = Vec::from_iter(0..20_000);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let x = target.runtime().data(numbers);
    quicksort(&x).unwrap();
    assert_eq!(x.to_vec().unwrap(), Vec::from_iter(0..20_000));
}

/// The result of `submit` in the body of a task with these accesses.
fn in_body(
    rt: &Runtime,
    accesses: impl Access,
    submit: impl FnOnce() -> warpline::Result<()> + Send + 'static,
) -> warpline::Result<()> {
    rt.task(accesses).name("parent").returning(|_| Ok(submit())).submit()?.take()?
}

fn child(accesses: impl Access, rt: &Runtime) -> warpline::Result<()> {
    rt.task(accesses).name("child").cpu(|_| ()).submit()
}

fn a_child_is_told_what_its_parent_must_declare(target: &Target) {
    let rt = target.runtime();
    let (x, other) = (rt.data(vec![0u32; 8]), rt.data(vec![0u32; 3]));
    let (a, b) = (x.clone(), other.clone());
    let mixed = in_body(&rt, x.update(), move || child((a.update(), b.read()), a.runtime()));
    assert_eq!(
        mixed.unwrap_err().to_string(),
        "task `child` cannot be a child of `parent`: the parent must declare `read` of the data of \
         its access 2 (elements 0..3), or submit it within `Runtime::detached`"
    );
    let (a, b) = (x.clone(), x.clone());
    let stronger = in_body(&rt, x.read(), move || child(a.write(), a.runtime()));
    let wider = in_body(&rt, x.part(..4).unwrap().update(), move || child(b.update(), b.runtime()));
    for refused in [stronger, wider] {
        let Err(Error::Nested { cause, .. }) = refused else { panic!("{refused:?}") };
        assert!(matches!(cause, Nested::Undeclared { access: 1, writes: true, .. }));
    }
    for first in [0..5, 0..8] {
        let a = x.clone();
        let twice = move || child((a.part(first)?.update(), a.part(..2)?.read()), a.runtime());
        assert!(matches!(in_body(&rt, x.update(), twice), Err(Error::Overlap { .. })));
    }
    rt.wait().unwrap();
}

fn tasks_on_other_data_and_detached_ones_join_the_end(target: &Target) {
    let rt = target.runtime();
    let (x, other) = (rt.data(vec![0; 2]), rt.data(vec![0]));
    let (closed, all, beside) = (gate(&x), x.clone(), other.clone());
    let left = x.part(..1).unwrap();
    parent(&rt, Place::Cpu, left.update(), move || {
        [&beside, &all.part(1..)?].into_iter().for_each(increment);
        Ok(all.runtime().detached(|| increment(&all)))
    });
    fill(&x, 10);
    add(&x, &other);
    drop(closed);
    rt.wait().unwrap();
    assert_eq!((x.to_vec().unwrap(), other.to_vec().unwrap()), (vec![11, 12], vec![11]));
}

/// The child would wait for a task that waits for its parent.
fn data_that_others_have_used_is_no_longer_the_bodys(target: &Target) {
    let x = target.runtime().data(vec![0u32]);
    let all = x.clone();
    let submitted = in_body(x.runtime(), x.update(), move || {
        let (rt, fresh) = (all.runtime(), all.runtime().zeros::<u32>(1)?);
        rt.detached(|| add(&all, &fresh));
        child((fresh.read(), all.update()), rt)
    });
    assert!(matches!(submitted, Err(Error::Nested { .. })), "{submitted:?}");
}

fn helpers_submit_children(target: &Target) {
    let rt = target.builder().window(16).build().unwrap();
    let (x, copy, kept) = (rt.data(vec![0; 4]), rt.zeros(4).unwrap(), Arc::new(Mutex::new(None)));
    let (all, slot) = (x.clone(), kept.clone());
    assert!(rt.current_task().is_none());
    parent(&rt, Place::Cpu, x.update(), move || {
        let task = all.runtime().current_task().unwrap();
        let help = |part: Vector<'_>| task.enter(|| (0..2500).for_each(|_| increment(&part)));
        let parts = all.chunks(1)?;
        thread::scope(|threads| {
            parts.into_iter().for_each(|part| _ = threads.spawn(|| help(part)))
        });
        *slot.lock().unwrap() = Some(task);
        Ok(())
    });
    add(&x, &copy);
    assert_eq!(copy.to_vec().unwrap(), [2500; 4]);
    let late = kept.lock().unwrap().take().unwrap().enter(|| child(x.update(), &rt));
    assert!(matches!(late, Err(Error::Nested { cause: Nested::TooLate, .. })), "{late:?}");
}

fn unknown_helpers_get_past_the_window(target: &Target) {
    let x = target.runtime().data(vec![0]);
    let all = x.clone();
    parent(x.runtime(), Place::Cpu, x.update(), move || {
        let help = || (0..2500).for_each(|_| increment(&all));
        Ok(thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(help))))
    });
    x.runtime().wait().unwrap();
    assert_eq!(x.to_vec().unwrap(), [10_000]);
}

fn count_down(x: Vector<'static>) -> warpline::Result<()> {
    let again = x.clone();
    let body = move |left: &mut [u32]| {
        left[0] -= 1;
        if left[0] > 0 { count_down(again) } else { Ok(()) }
    };
    x.runtime().task(x.update()).cpu(body).submit()
}

fn a_long_line_of_descendants_needs_no_stack(target: &Target) {
    let x = target.runtime().data(vec![50_000]);
    count_down(x.clone()).unwrap();
    assert_eq!(x.to_vec().unwrap(), [0]);
}

fn a_recorded_body_has_no_children(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![0u32]);
    let all = x.clone();
    let body = move |_: &mut [u32]| child(all.update(), all.runtime());
    rt.record(|recorder| recorder.task(x.update()).cpu(body).submit()).unwrap().replay();
    assert!(x.to_vec().unwrap_err().to_string().contains("the parent is recorded"));
}

fn a_collection_hides_no_shared_tensor(target: &Target) {
    let rt = target.runtime();
    let tensors = rt.upload((0..3).map(|_| rt.data(vec![0u32]))).unwrap();
    let (a, b, c) = (tensors.clone(), tensors.clone(), tensors.clone());
    let one = in_body(&rt, tensors.update(), move || child(a[1].read(), a[1].runtime()));
    let all = in_body(&rt, tensors[1].update(), move || child(b.read(), b[1].runtime()));
    for refused in [one, all] {
        assert!(matches!(refused, Err(Error::Nested { cause: Nested::ThroughCollection, .. })));
    }
    let (unused, out) = (rt.upload([rt.data(vec![0u32])]).unwrap(), rt.data(vec![0u32]));
    let y = out.clone();
    let first_use =
        in_body(&rt, out.write(), move || child((unused.read(), y.write()), y.runtime()));
    assert!(matches!(first_use, Err(Error::Nested { cause: Nested::Undeclared { .. }, .. })));
    let same =
        move || c[0].runtime().task(c.update()).cpu(|mut all| all.get_mut(1)[0] = 5u32).submit();
    in_body(&rt, tensors.update(), same).unwrap();
    assert_eq!(tensors[1].typed::<u32>().unwrap().to_vec().unwrap(), [5]);
}

fn a_trace_shows_the_edges_of_children(target: &Target) {
    let rt = target.builder().trace(true).build().unwrap();
    let x = rt.data(vec![0]);
    let all = x.clone();
    parent(&rt, Place::Cpu, x.update(), move || Ok((0..2).for_each(|_| increment(&all))));
    let mut dot = Vec::new();
    rt.take_trace().unwrap().write_dot(&mut dot).unwrap();
    let dot = String::from_utf8(dot).unwrap();
    assert!(["1 -> 2", "2 -> 3"].iter().all(|edge| dot.contains(edge)), "{dot}");
}
