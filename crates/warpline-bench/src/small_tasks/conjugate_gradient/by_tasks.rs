//! The solver as tasks, with overlapping parts for the halos and reductions for the sums.

use warpline::{CudaKernel, Data, Launch, Reduction, Runtime};

use super::{
    ADVANCE, APPLY, Iteration, MAX_ITERATIONS, POINTS, ROLL, SIDE, SLAB, SLABS, START_SCALARS,
    START_VECTORS, Solution, TARGET, TURN, halo, make_parts_resident, test_on_host,
};
use crate::Result;
use crate::measure::timed;
use crate::small_tasks::make_resident;

const ONE_THREAD: Launch = Launch::new([1; 3], [1; 3]);

static ROLL_TO_FLAG: CudaKernel = CudaKernel::from_source("roll_to_flag", include_str!("roll.cu"));

type Vector = Data<'static, f64>;

struct State {
    /// The slabs of x, r, p and q.
    slabs: [Vec<Vector>; 4],
    /// Those of p.
    halos: Vec<Vector>,
    /// r·r, the next r·r and p·q.
    scalars: [Vector; 3],
}

/// Submits an iteration but for its last task, to a runtime or a recorder. A function over
/// `Submitter` would make every body repeatable, which costs an allocation that plain ones do not.
macro_rules! update_vectors {
    ($to:ident, $state:ident) => {
        let ([x, r, p, q], [rr, next, pq]) = (&$state.slabs, &$state.scalars);
        for (slab, around) in $state.halos.iter().enumerate() {
            let first = slab * SLAB - halo(slab).start;
            $to.task((around.read(), q[slab].write(), pq.reduce(Reduction::sum())))
                // SAFETY: the kernel takes these arguments, and stays within the halo and the slab.
                .gpu(move |gpu, (p, q, pq)| unsafe {
                    gpu.launch(&APPLY, SLAB, (p, q, pq, first, p.len(), SIDE))
                })
                .submit()?;
        }
        for slab in 0..SLABS {
            let (p, q, x, r) = (p[slab].read(), q[slab].read(), x[slab].update(), r[slab].update());
            $to.task((rr.read(), pq.read(), p, q, x, r, next.reduce(Reduction::sum())))
                // SAFETY: the kernel takes these arguments, and has a thread for each point.
                .gpu(|gpu, args| unsafe { gpu.launch(&ADVANCE, SLAB, args) })
                .submit()?;
        }
        for slab in 0..SLABS {
            $to.task((rr.read(), next.read(), r[slab].read(), p[slab].update()))
                // SAFETY: the kernel takes these arguments, and has a thread for each point.
                .gpu(|gpu, args| unsafe { gpu.launch(&TURN, SLAB, args) })
                .submit()?;
        }
    };
}

/// Submits a whole iteration.
macro_rules! iterate {
    ($to:ident, $state:ident) => {{
        update_vectors!($to, $state);
        let [rr, next, pq] = &$state.scalars;
        $to.task((rr.write(), next.update(), pq.write()))
            // SAFETY: the kernel takes these arguments, and uses one element of each.
            .gpu(|gpu, args| unsafe { gpu.launch(&ROLL, ONE_THREAD, args) })
            .submit()
    }};
}

pub fn solve(rt: &Runtime, iteration: Iteration) -> Result<Solution> {
    let whole = START_VECTORS.map(|value| rt.data(vec![value; POINTS]));
    let [x, r, p, q] = whole.each_ref().map(|vector| vector.chunks(SLAB));
    let state = State {
        slabs: [x?, r?, p?, q?],
        halos: (0..SLABS).map(|slab| whole[2].part(halo(slab))).collect::<warpline::Result<_>>()?,
        scalars: START_SCALARS.map(|value| rt.data(vec![value])),
    };
    make_parts_resident(rt, &whole, &state.scalars)?;

    let read_rr = || Ok(state.scalars[0].to_vec()?[0]);
    let (iterations, seconds) = match iteration {
        Iteration::Submitted => {
            let submit = || {
                iterate!(rt, state)?;
                read_rr()
            };
            timed(|| test_on_host(submit))?
        }
        Iteration::Replayed => {
            let graph = rt.record(|recorder| iterate!(recorder, state))?;
            let replay = || {
                graph.replay();
                read_rr()
            };
            timed(|| test_on_host(replay))?
        }
        Iteration::OnDevice => loop_on_device(rt, &state)?,
    };
    Ok(Solution { x: whole[0].to_vec()?, iterations, seconds })
}

/// Returns the iterations and the seconds.
fn loop_on_device(rt: &Runtime, state: &State) -> Result<(u32, f64)> {
    let words = [0u32, 1].map(|value| rt.data(vec![value]));
    make_resident(rt, &words)?;
    let ([rr, next, pq], [count, flag]) = (&state.scalars, &words);
    let graph = rt.record(|recorder| {
        update_vectors!(recorder, state);
        recorder
            .task((rr.write(), next.update(), pq.write(), count.update(), flag.write()))
            // SAFETY: the kernel takes these arguments, and uses one element of each.
            .gpu(|gpu, (rr, next, pq, count, flag)| unsafe {
                gpu.launch(&ROLL_TO_FLAG, ONE_THREAD, (rr, next, pq, count, TARGET, flag))
            })
            .submit()
    })?;
    timed(|| {
        graph.replay_while(flag, MAX_ITERATIONS.into())?;
        Ok(count.to_vec()?[0])
    })
}
