//! Parts that are used together come to lie together on a device.

use warpline::{CudaKernel, Data, Place, Reduction, Runtime, Submitter};

use crate::arithmetic::{add, increment};
use crate::kernels::{contribute, mix, mix_at};
use crate::target::Target;

const SOURCE: &str = include_str!("halos.cu");
static APPLY: CudaKernel = CudaKernel::from_source("apply", SOURCE);
static ADVANCE: CudaKernel = CudaKernel::from_source("advance", SOURCE);
static TURN: CudaKernel = CudaKernel::from_source("turn", SOURCE);
static ROLL: CudaKernel = CudaKernel::from_source("roll", SOURCE);

test_on!([sim, cuda]:
    a_steady_conjugate_gradient_copies_only_its_scalar,
    a_recorded_conjugate_gradient_copies_only_its_scalar,
    data_that_is_only_read_through_halos_settles_too,
    neighbouring_parts_move_in_one_copy,
 a_lease_keeps_no_reader_waiting,
 a_recording_in_several_sections_gathers_nothing,
);
test_on!([cpu, sim]: a_reduction_outlasts_the_parts_under_it);

const N: usize = 256;
const SLAB: usize = N * N / 16;

/// Poisson's equation on a square, with ones on the right.
struct Solver {
    rt: Runtime,
    vectors: [Data<'static, f64>; 4],
    scalars: [Data<'static, f64>; 3],
}

fn laplacian(p: &[f64], at: usize) -> f64 {
    let (up, down) = (at.checked_sub(N).map_or(0.0, |up| p[up]), p.get(at + N).unwrap_or(&0.0));
    let left = if at.is_multiple_of(N) { 0.0 } else { p[at - 1] };
    4.0 * p[at] - up - down - left - if at % N < N - 1 { p[at + 1] } else { 0.0 }
}

impl Solver {
    fn new(rt: Runtime) -> Self {
        let vectors = [0.0, 1.0, 1.0, 0.0].map(|value| rt.data(vec![value; N * N]));
        Self { vectors, scalars: [(N * N) as f64, 0.0, 0.0].map(|value| rt.data(vec![value])), rt }
    }

    /// It makes its parts anew, as the obvious program would.
    fn iterate(&self, to: &impl Submitter) -> warpline::Result<()> {
        let [x, r, p, q] = self.vectors.each_ref().map(|all| all.chunks(SLAB).unwrap());
        let ([rr, next, pq], sum) = (&self.scalars, Reduction::sum());
        for (slab, q) in q.iter().enumerate() {
            let start = (slab * SLAB).saturating_sub(N);
            let halo = self.vectors[2].part(start..(N * N).min((slab + 1) * SLAB + N))?;
            let (first, len) = (slab * SLAB - start, halo.len());
            to.task((halo.read(), q.write(), pq.reduce(sum)))
                .cpu(move |(p, q, pq)| {
                    for (i, q) in q.iter_mut().enumerate() {
                        *q = laplacian(p, first + i);
                        pq[0] += p[first + i] * *q;
                    }
                })
                // SAFETY: the kernel keeps within these lengths.
                .gpu(move |gpu, (p, q, pq)| unsafe {
                    gpu.launch(&APPLY, SLAB, (p, first, len, q, pq, N, SLAB))
                })
                .submit()?;
        }
        for i in 0..16 {
            let inputs = (rr.read(), pq.read(), p[i].read(), q[i].read());
            to.task((inputs, x[i].update(), r[i].update(), next.reduce(sum)))
                .cpu(|((rr, pq, p, q), x, r, next)| {
                    for i in 0..SLAB {
                        x[i] += rr[0] / pq[0] * p[i];
                        r[i] -= rr[0] / pq[0] * q[i];
                        next[0] += r[i] * r[i];
                    }
                })
                // SAFETY: each vector is a slab.
                .gpu(|gpu, ((rr, pq, p, q), x, r, next)| unsafe {
                    gpu.launch(&ADVANCE, SLAB, (rr, pq, p, q, x, r, next, SLAB))
                })
                .submit()?;
        }
        for (r, p) in r.iter().zip(&p) {
            to.task((rr.read(), next.read(), r.read(), p.update()))
                .cpu(|(rr, next, r, p)| {
                    (0..SLAB).for_each(|i| p[i] = r[i] + next[0] / rr[0] * p[i])
                })
                // SAFETY: each vector is a slab.
                .gpu(|gpu, (rr, next, r, p)| unsafe {
                    gpu.launch(&TURN, SLAB, (rr, next, r, p, SLAB))
                })
                .submit()?;
        }
        to.task((rr.write(), next.update(), pq.write()))
            .cpu(|(rr, next, pq)| (rr[0], next[0], pq[0]) = (next[0], 0.0, 0.0))
            // SAFETY: each has one element.
            .gpu(|gpu, (rr, next, pq)| unsafe { gpu.launch(&ROLL, 1, (rr, next, pq)) })
            .submit()
    }

    /// After `warm` iterations, each copies only r·r. That must be the true residual's.
    fn check(&self, warm: usize, iterate: impl Fn()) {
        let step = || {
            iterate();
            self.scalars[0].to_vec().unwrap()[0]
        };
        (0..warm).for_each(|_| _ = step());
        let before = self.rt.stats();
        let rr = (0..10).fold(0.0, |_, _| step());
        let stats = self.rt.stats().since(&before);
        assert_eq!((stats.copies, stats.bytes_to_host), (10, 80), "{stats:?}");
        let x = self.vectors[0].to_vec().unwrap();
        let residual: f64 = (0..N * N).map(|at| (1.0 - laplacian(&x, at)).powi(2)).sum();
        assert!(
            x[N * N / 2 + N / 2] > 100.0 && (rr / residual - 1.0).abs() < 1e-9,
            "{rr} {residual}"
        );
    }
}

fn a_steady_conjugate_gradient_copies_only_its_scalar(target: &Target) {
    let solver = Solver::new(target.runtime());
    solver.check(3, || solver.iterate(&solver.rt).unwrap());
}

fn a_recorded_conjugate_gradient_copies_only_its_scalar(target: &Target) {
    for scatters_first in [false, true] {
        let solver = Solver::new(target.runtime());
        let chunks = solver.vectors[2].chunks(SLAB).unwrap();
        for chunk in chunks.iter().rev().filter(|_| scatters_first) {
            solver.rt.task(chunk.update()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
        }
        let graph = solver.rt.record(|recorder| solver.iterate(recorder)).unwrap();
        solver.check(1, || graph.replay());
    }
}

fn data_that_is_only_read_through_halos_settles_too(target: &Target) {
    let rt = target.runtime();
    let (x, sum) = (rt.data(vec![1; 800]), rt.zeros(100).unwrap());
    x.chunks(100).unwrap().iter().rev().for_each(increment);
    let halos =
        [0, 1, 2, 3, 4, 5, 6].map(|index| x.part(100 * index + 50..100 * index + 150).unwrap());
    for round in 0..4 {
        let before = rt.stats().copies;
        halos.iter().for_each(|halo| add(halo, &sum));
        if round == 0 {
            assert_eq!(x.part(300..500).unwrap().to_vec().unwrap(), [2; 200], "while it moves");
        }
        rt.wait().unwrap();
        assert!(round < 3 || rt.stats().copies == before);
    }
    assert_eq!((x.to_vec().unwrap(), sum.to_vec().unwrap()), (vec![2; 800], vec![56; 100]));
}

fn neighbouring_parts_move_in_one_copy(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![1; 800]);
    let _chunks = x.chunks(100).unwrap();
    increment(&x);
    assert_eq!((x.to_vec().unwrap(), rt.stats().copies), (vec![2; 800], 2));
}

fn a_lease_keeps_no_reader_waiting(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let x = rt.data(vec![1; 800]);
    x.chunks(100).unwrap().iter().for_each(increment);
    let _lease = rt.lease(x.read(), &stream).unwrap();
    assert_eq!(x.to_vec().unwrap(), [2; 800]);
}

fn a_recording_in_several_sections_gathers_nothing(target: &Target) {
    let rt = target.runtime();
    let [one, x, token, sum] =
        [(1, 100), (0, 800), (0, 1), (0, 800)].map(|(value, len)| rt.data(vec![value; len]));
    let record = |reads_all: bool| {
        let chunks = x.chunks(100)?;
        rt.record(|_| {
            chunks.iter().for_each(|chunk| mix(1, &one, chunk));
            mix(1, &one, &token);
            mix_at(Place::Cpu, 1, &one, &token);
            mix(1, &token, &sum);
            mix(1, if reads_all { &x } else { &chunks[0] }, &sum);
            Ok::<_, warpline::Error>(())
        })
    };
    let copies = [true, false].map(|reads_all| {
        let graph = record(reads_all).unwrap();
        graph.replay();
        let before = rt.wait().map(|()| rt.stats()).unwrap();
        graph.replay();
        rt.wait().map(|()| rt.stats().since(&before)).unwrap()
    });
    assert_eq!(copies[0].copies, copies[1].copies);
    assert_eq!(sum.to_vec().unwrap()[99..101], [10, 3]);
}

fn a_reduction_outlasts_the_parts_under_it(target: &Target) {
    let rt = target.runtime();
    let (one, x) = (rt.data(vec![1; 256]), rt.zeros(256).unwrap());
    let chunks = x.chunks(2).unwrap();
    contribute(target.place(), &one, &x);
    drop(chunks);
    assert_eq!(x.part(11..201).unwrap().to_vec().unwrap(), [1; 190]);
}
