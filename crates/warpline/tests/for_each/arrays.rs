//! Shapes, parts and halos.

use std::array;
use std::ops::Range;

use fastrand::Rng;
use warpline::kernel::{Sum, View};
use warpline::{Array, Place, Runtime, kernel};

use crate::MANY;
use crate::target::Target;

test_on!([cpu, host, cuda]:
    any_box_of_any_shape_is_covered_exactly,
    a_part_of_a_vector_keeps_the_indices_of_the_whole,
);
test_on!([cpu, sim, host, cuda]:
    slabs_with_halos_give_the_result_of_the_whole,
    tiles_of_a_region_are_indexed_by_column_and_row,
);
test_on!([cuda]: rows_may_be_over_four_gibibytes_apart);
test_on!([sim, host, cuda]: slabs_run_across_devices_and_the_cpu);

#[kernel]
fn stamp([z, y, x]: [usize; 3], from: &View<u32, 3>, to: &mut u32) {
    *to = 3 * *to + from[[z, y, x]] + from.shape()[1] as u32;
}

#[kernel]
fn stamp_flat(at: [usize; 2], from: &View<u32, 2>, to: &mut u32) {
    *to = 3 * *to + from[at] + from.shape()[0] as u32;
}

fn numbered<const D: usize>(rt: &Runtime, shape: [usize; D]) -> Array<'static, u32, D> {
    rt.data(Vec::from_iter(0..shape.iter().product::<usize>() as u32)).reshape(shape).unwrap()
}

fn any_box_of_any_shape_is_covered_exactly(target: &Target) {
    let (rt, mut rng) = (target.runtime(), Rng::with_seed(1));
    let large = [
        [90, 91, 93],
        [3, 5, 50_000],
        [50_000, 5, 3],
        [4, 50_000, 4],
        [1, 700, 900],
        [1, 300_000, 2],
        [1, 2, 300_000],
        [MANY, 1, 1],
    ];
    let small =
        Vec::from_iter((0..20).map(|_| [rng.usize(1..3), rng.usize(1..40), rng.usize(1..40)]));
    for shape @ [depth, height, width] in large.into_iter().chain(small) {
        let mut margin = |len: usize| rng.usize(..=len / 30 + usize::from((10..40).contains(&len)));
        let indices @ [planes, rows, row] = &shape.map(|len| margin(len)..len - margin(len));
        let found = if depth == 1 {
            let [from, to] = [(); 2].map(|()| numbered(&rt, [height, width]));
            rt.for_each(
                stamp_flat(&from, &to).over([rows.clone(), row.clone()]).place(target.place()),
            )
            .unwrap();
            to.to_vec().unwrap()
        } else {
            let [from, to] = [(); 2].map(|()| numbered(&rt, shape));
            rt.for_each(stamp(&from, &to.part(indices.clone()).unwrap()).place(target.place()))
                .unwrap();
            to.to_vec().unwrap()
        };
        let expected = (0..depth * height * width).map(|at| {
            let is_inside = planes.contains(&(at / width / height))
                && rows.contains(&(at / width % height))
                && row.contains(&(at % width));
            (if is_inside { 4 * at + height } else { at }) as u32
        });
        assert!(found.into_iter().eq(expected), "{indices:?} of {shape:?}");
    }
}

fn a_part_of_a_vector_keeps_the_indices_of_the_whole(target: &Target) {
    #[kernel]
    fn difference(i: usize, gap: usize, x: &View<u32, 1>, y: &mut u32) {
        *y = x[i + gap] * x[i - gap];
    }
    let (rt, len) = (target.runtime(), MANY + 100);
    for part in [5..9, 37..len - 3] {
        let [x, y] = [(); 2].map(|()| numbered(&rt, [len]));
        let around = x.part(part.clone()).unwrap().with_halo(2).unwrap();
        rt.for_each(difference(2, &around, &y.part(part.clone()).unwrap()).place(target.place()))
            .unwrap();
        let expected = (0..len).map(|i| if part.contains(&i) { i * i - 4 } else { i } as u32);
        assert!(y.to_vec().unwrap().into_iter().eq(expected));
    }
}

#[kernel]
fn blur([z, y, x]: [usize; 3], old: &View<u32, 3>, new: &mut u32) {
    let [depth, _, width] = old.shape();
    let below = if z > 0 { old[[z - 1, y, x]] } else { 1 };
    let above = if z + 1 < depth { old[[z + 1, y, x]] } else { 2 };
    *new = 3 * below + 5 * above + 7 * old[[z, y, (x + 1) % width]];
}

const SHAPE: [usize; 3] = [11, 4, 5];

fn blur_in_slabs(rt: &Runtime, place: impl Fn(usize) -> Place) {
    let mut grids = [(); 2].map(|()| numbered(rt, SHAPE));
    let mut expected = grids[0].to_vec().unwrap();
    for count in [1, 4, 4, 3, 13, 4] {
        let [old, new] = grids.each_ref().map(|grid| grid.slabs(count).unwrap());
        for (number, (old, new)) in old.iter().zip(&new).enumerate() {
            rt.for_each(blur(&old.with_halo(1).unwrap(), new).place(place(number))).unwrap();
        }
        grids.reverse();
        let at = |at: usize, otherwise: u64| expected.get(at).map_or(otherwise, |&it| it.into());
        let next = |i: usize| {
            3 * at(i.wrapping_sub(20), 1) + 5 * at(i + 20, 2) + 7 * at(i / 5 * 5 + (i + 1) % 5, 0)
        };
        expected = (0..expected.len()).map(|i| next(i) as u32).collect();
    }
    assert_eq!(grids[0].to_vec().unwrap(), expected);
}

fn slabs_with_halos_give_the_result_of_the_whole(target: &Target) {
    blur_in_slabs(&target.runtime(), |_| target.place());
}

fn slabs_run_across_devices_and_the_cpu(target: &Target) {
    let target = match target.simulator() {
        Some(sim) if sim.runs_gpu_bodies() => {
            Target { devices: (0..2).map(crate::host::device).collect(), seed: 0 }
        }
        _ => target.times(2),
    };
    blur_in_slabs(&target.runtime(), |number| target.places()[number % 3]);
}

fn tiles_of_a_region_are_indexed_by_column_and_row(target: &Target) {
    #[kernel]
    fn number([col, row]: [usize; 2], to: &mut u32) {
        *to = (100 * col + row) as u32;
    }
    #[kernel]
    fn add_neighbours([col, row]: [usize; 2], from: &View<u32, 2>, to: &mut u32) {
        *to = from[[col - 1, row]] + from[[col, row + 1]];
    }
    let rt = target.runtime();
    let regions = [(); 2].map(|()| rt.zeros_region::<u32>(14, 10).unwrap());
    let [from, to] = regions.each_ref().map(|region| region.transposed());
    let tiles: [[Range<usize>; 2]; 6] = array::from_fn(|tile| {
        let (left, top) = (1 + tile % 2 * 4, 1 + tile / 2 * 4);
        [left..left + 4, top..top + 4]
    });
    rt.for_each(number(&from).place(Place::Cpu)).unwrap();
    for tile in tiles {
        let (around, tile) =
            (from.part(tile.clone()).unwrap().with_halo(1).unwrap(), to.part(tile).unwrap());
        rt.for_each(add_neighbours(&around, &tile).place(target.place())).unwrap();
    }
    let expected = |at: u32| match (at / 14, at % 14) {
        (col @ 1..9, row @ 1..13) => 2 * (100 * col + row) - 99,
        _ => 0,
    };
    assert_eq!(regions[1].to_vec().unwrap(), Vec::from_iter((0..140).map(expected)));
}

fn rows_may_be_over_four_gibibytes_apart(target: &Target) {
    #[kernel]
    fn number([y, _]: [usize; 2], to: &mut u32) {
        *to = y as u32 + 1;
    }
    #[kernel]
    fn add_up(at: [usize; 2], from: &View<u32, 2>, sum: &mut Sum<u64>) {
        sum.add(from[at] as u64);
    }
    let (rt, width) = (target.runtime(), (1 << 30) + 1);
    let (rows, sum) =
        (rt.zeros(2 * width).unwrap().reshape([2, width]).unwrap(), rt.zeros(1).unwrap());
    rt.for_each(number(&rows)).unwrap();
    rt.for_each(add_up(&rows, &sum)).unwrap();
    assert_eq!(sum.to_vec().unwrap(), [3 * width as u64]);
}

#[test]
fn a_part_gives_only_its_own_elements() {
    let grid = numbered(&Target::cpu().runtime(), [2, 3, 4]);
    let part = grid.part([1..2, 0..2, 2..4]).unwrap();
    assert_eq!((part.shape(), part.to_vec().unwrap()), ([2, 3, 4], vec![14, 15, 18, 19]));
    assert_eq!(part.with_halo(1).unwrap().bounds(), [0..2, 0..3, 1..4]);
    assert_eq!(part.with_halo(usize::MAX).unwrap().to_vec().unwrap(), grid.to_vec().unwrap());
}
