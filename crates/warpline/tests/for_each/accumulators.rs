//! Sums, minima, maxima and histograms.

use std::collections::BTreeSet;

use warpline::kernel::{Histogram, Max, Min, Sum, View};
use warpline::{Data, function, kernel};

use crate::MANY;
use crate::target::Target;

test_on!([cpu, sim, host, cuda]:
    totals_are_combined_with_what_the_data_holds,
    the_tasks_of_many_slabs_add_to_one_total,
    histograms_count_every_index,
);
test_on!([cpu, host, cuda]:
    a_long_sum_of_f32_loses_nothing,
    subnormal_sums_are_kept,
    extremes_ignore_nan,
    deterministic_mode_gives_the_same_bits_with_any_number_of_threads,
);

fn only<T: bytemuck::Pod>(data: &Data<'_, T>) -> T {
    data.to_vec().unwrap()[0]
}

#[kernel]
fn summarise(i: usize, x: &[i32], sum: &mut Sum<i64>, least: &mut Min<i32>, most: &mut Max<f64>) {
    sum.add(x[i] as i64);
    least.add(x[i]);
    most.add(x[i] as f64);
}

fn totals_are_combined_with_what_the_data_holds(target: &Target) {
    let (rt, mut rng) = (target.runtime(), fastrand::Rng::with_seed(target.seed));
    for n in [0, 1, 300, 20_000, MANY] {
        let values = Vec::from_iter((0..n).map(|_| rng.i32(..)));
        let (x, sum, least, most) =
            (rt.data(values.clone()), rt.data(vec![5]), rt.data(vec![6]), rt.data(vec![7.0]));
        rt.for_each(summarise(&x, &sum, &least, &most).place(target.place())).unwrap();
        assert_eq!(only(&sum), values.iter().fold(5, |sum, &x| sum + i64::from(x)));
        assert_eq!(only(&least), values.iter().copied().fold(6, i32::min));
        assert_eq!(only(&most), f64::from(values.iter().copied().fold(7, i32::max)));
    }
}

#[function]
fn add_twice(sum: &mut Sum<f64>, value: f64) {
    sum.add(value);
    sum.add(value);
}

fn the_tasks_of_many_slabs_add_to_one_total(target: &Target) {
    #[kernel]
    fn total(at: [usize; 2], x: &View<f64, 2>, sum: &mut Sum<f64>) {
        add_twice(sum, x[at]);
    }
    let rt = target.runtime();
    let (x, sum) = (
        rt.data((0..1000).map(f64::from).collect()).reshape([40, 25]).unwrap(),
        rt.zeros(1).unwrap(),
    );
    for (slab, place) in x.slabs(20).unwrap().iter().zip(target.places().into_iter().cycle()) {
        // A halo is not part of the indices.
        rt.for_each(total(&slab.with_halo(1).unwrap(), &sum).place(place)).unwrap();
    }
    assert_eq!(only(&sum), 999_000.0);
}

fn histograms_count_every_index(target: &Target) {
    #[kernel]
    fn count(i: usize, bins: usize, counts: &mut Histogram<u32>, weights: &mut Histogram<f64>) {
        counts.add(i * i % bins, 1);
        weights.add(i % 3, 0.5);
    }
    let rt = target.runtime();
    // The last has too many bins for shared memory.
    for (n, bins) in [(1000, 7), (MANY, 256), (MANY, 20_011)] {
        let (counts, weights) = (rt.data(vec![1; bins]), rt.zeros(3).unwrap());
        rt.for_each(count(bins, &counts, &weights).over(0..n).place(target.place())).unwrap();
        let mut expected = vec![1; bins];
        (0..n).for_each(|i| expected[i * i % bins] += 1);
        assert_eq!(counts.to_vec().unwrap(), expected);
        assert_eq!(weights.to_vec().unwrap(), [2, 1, 0].map(|more| ((n + more) / 3) as f64 / 2.0));
    }
}

#[kernel]
fn add_up(i: usize, x: &[f32], sum: &mut Sum<f32>) {
    sum.add(x[i]);
}

fn a_long_sum_of_f32_loses_nothing(target: &Target) {
    let rt = target.runtime();
    for n in [30_000, 2 * MANY] {
        let (x, sum) = (rt.data(vec![0.1; n]), rt.zeros(1).unwrap());
        rt.for_each(add_up(&x, &sum).place(target.place())).unwrap();
        let exact = f64::from(0.1f32) * n as f64;
        assert!(
            (f64::from(only(&sum)) / exact - 1.0).abs() < 1e-6,
            "{} is not {exact}",
            only(&sum)
        );
    }
}

fn subnormal_sums_are_kept(target: &Target) {
    let rt = target.runtime();
    let (x, sum) = (rt.data(vec![f32::from_bits(3); 1000]), rt.zeros(1).unwrap());
    rt.for_each(add_up(&x, &sum).place(target.place())).unwrap();
    assert_eq!(only(&sum).to_bits(), 3000);
}

fn extremes_ignore_nan(target: &Target) {
    #[kernel]
    fn range(i: usize, x: &[f32], least: &mut Min<f32>, most: &mut Max<f32>) {
        least.add(x[i]);
        most.add(x[i]);
    }
    let rt = target.runtime();
    let x = rt.data(vec![f32::NAN, -2.0, f32::NAN, -0.0, f32::NAN]);
    let [least, most] = [f32::INFINITY, f32::NEG_INFINITY].map(|start| rt.data(vec![start]));
    rt.for_each(range(&x, &least, &most).place(target.place())).unwrap();
    assert_eq!((only(&least), only(&most).to_bits()), (-2.0, 0));
}

fn deterministic_mode_gives_the_same_bits_with_any_number_of_threads(target: &Target) {
    #[kernel]
    fn harmonic(i: usize, sum: &mut Sum<f64>) {
        sum.add(1.0 / (i + 1) as f64);
    }
    #[kernel]
    fn binned(i: usize, sums: &mut Histogram<f32>) {
        sums.add(i % 2, 1.0 / (i + 1) as f32);
    }
    let results = [1, 2, 5, 5].map(|threads| {
        let rt = target.builder().threads(threads).deterministic(true).build().unwrap();
        let (sum, sums) = (rt.zeros(1).unwrap(), rt.zeros(2).unwrap());
        for n in [3000, MANY] {
            rt.for_each(harmonic(&sum).over(0..n).place(target.place())).unwrap();
            rt.for_each(binned(&sums).over(0..n)).unwrap();
        }
        assert!((only(&sum) - 22.33).abs() < 0.01, "{}", only(&sum));
        (only(&sum).to_bits(), only(&sums).to_bits())
    });
    assert_eq!(BTreeSet::from(results).len(), 1);
}
