//! How many cells a datum has, which no user can see except as time.

use fastrand::Rng;

use crate::{Data, Place, Runtime};

fn runtime(devices: &str) -> Runtime {
    Runtime::builder().devices(devices.parse().unwrap()).build().unwrap()
}

fn cells(rt: &Runtime) -> usize {
    let state = rt.scheduler().dependencies.lock();
    state.tree.nodes.iter().filter(|(_, node)| node.partition.is_none()).count()
}

/// Increments parts of 64 elements, and returns what the vector has gained.
fn bump_parts(x: &Data<'_, u32>, count: usize, place: Place) -> Vec<u32> {
    let (mut rng, mut gains) = (Rng::with_seed(1), vec![0; x.len()]);
    let bump = |part: &mut [u32]| part.iter_mut().for_each(|each| *each += 1);
    for _ in 0..count {
        let start = rng.usize(..=x.len() - 64);
        let part = x.part(start..start + 64).unwrap();
        x.runtime().task(part.update()).place(place).cpu(bump).submit().unwrap();
        bump(&mut gains[start..start + 64]);
    }
    gains
}

#[test]
fn a_hundred_thousand_random_parts_leave_as_few_cells_as_there_were() {
    for chunk_len in [1 << 20, 1 << 16] {
        let rt = runtime("cpu");
        let x = rt.zeros(1 << 20).unwrap();
        let (_chunks, before) = (x.chunks(chunk_len).unwrap(), cells(&rt));
        let gains = bump_parts(&x, 100_000, Place::Cpu);
        assert!(cells(&rt) < 50_000, "cells merge without a wait too");
        rt.wait().unwrap();
        assert_eq!((before, cells(&rt)), (x.len() / chunk_len, before));
        assert_eq!(x.to_vec().unwrap(), gains);
    }
}

#[test]
fn random_parts_of_a_region_leave_its_tiles() {
    let (rt, mut rng) = (runtime("cpu"), Rng::with_seed(2));
    let (matrix, mut expected) = (rt.zeros_region::<u32>(512, 512).unwrap(), vec![0; 512 * 512]);
    let tiles = matrix.tiles(128, 128).unwrap();
    for _ in 0..20_000 {
        let [rows, cols] = [(); 2].map(|()| rng.usize(..504)).map(|start| start..start + 8);
        let part = matrix.part(rows.clone(), cols.clone()).unwrap();
        let task = rt.task(part.update());
        task.cpu(|mut part| part.columns_mut().flatten().for_each(|x| *x += 1)).submit().unwrap();
        cols.for_each(|col| rows.clone().for_each(|row| expected[512 * col + row] += 1));
    }
    rt.wait().unwrap();
    assert_eq!(cells(&rt), 16);
    drop(tiles);
    rt.wait().unwrap();
    assert_eq!((cells(&rt), matrix.to_vec().unwrap()), (1, expected));
}

#[test]
fn parts_that_a_device_has_used_merge_once_the_whole_is_used() {
    for place in [Place::Cpu, Place::Device(0)] {
        let rt = runtime("sim:1");
        let x = rt.zeros(1 << 16).unwrap();
        let gains = bump_parts(&x, 500, Place::Device(0));
        for _ in 0..2 {
            rt.task(x.update()).place(place).cpu(|_| ()).submit().unwrap();
            rt.wait().unwrap();
        }
        assert_eq!((cells(&rt), x.to_vec().unwrap()), (1, gains));
    }
}

#[test]
fn a_poisoned_part_stays_apart() {
    let rt = runtime("cpu");
    let x = rt.data(vec![7; 9]);
    rt.task(x.part(3..6).unwrap().update()).cpu(|_| Err("no")).submit().unwrap();
    assert!(rt.wait().is_err());
    assert_eq!(cells(&rt), 3);
    assert_eq!(x.part(..3).unwrap().to_vec().unwrap(), [7; 3]);
    assert!(x.part(2..4).unwrap().to_vec().is_err());
}
