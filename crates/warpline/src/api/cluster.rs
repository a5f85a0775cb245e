//! The methods for a program of several ranks: owned data and collectives. They are implemented in
//! [`cluster`](crate::cluster).

use std::alloc::Layout;
use std::fmt::Display;

use bytemuck::Pod;

use super::access::{Access, Claims};
use super::builder::Builder;
use super::data::{Data, Region};
use super::handle::Handle;
use super::host::run_here;
use super::runtime::Runtime;
use crate::cluster::{Cluster, Planner, RunOn, Traffic, Transport};
use crate::graph::{Mode, Rect};
use crate::memory::Storage;
use crate::{Error, Reduction, Result, cluster};

impl Builder {
    /// Makes one rank's runtime. See [`cluster`](crate::cluster).
    ///
    /// A machine's GPUs are assigned round-robin by local rank, and are shared if there are too
    /// few. Simulated and given devices belong to each rank alone.
    pub fn build_on(self, transport: impl Transport) -> Result<Runtime> {
        let seat = transport.seat();
        if seat.rank >= seat.ranks || seat.local_rank >= seat.local_ranks {
            return Err(Error::Setting { setting: "a rank", expected: "less than their number" });
        }
        let threads = if self.are_threads_given { self.threads } else { seat.cores.max(1) };
        let settings = Self { threads, ..self };
        if seat.ranks == 1 {
            return settings.build();
        }
        // The other ranks must learn of an error, so this one connects even if its build fails.
        let local = (seat.local_rank, seat.local_ranks);
        let built = Runtime::without_threads(Self { local, ..settings }, Some(Cluster::new(seat)));
        let fallback = || Runtime::without_threads(Self::default(), Some(Cluster::new(seat)));
        let rt = built.clone().or_else(|_| fallback())?;
        let started = built.and_then(Runtime::with_first_worker);
        if let Err(error) = &started {
            rt.abort(error);
        }
        Cluster::connect(rt.scheduler(), Box::new(transport)).and(started)
    }
}

impl Runtime {
    /// This process's number among the [ranks](crate::cluster), from 0.
    pub fn rank(&self) -> usize {
        cluster::seat(self.scheduler()).rank
    }

    /// How many ranks run the program.
    pub fn ranks(&self) -> usize {
        cluster::seat(self.scheduler()).ranks
    }

    /// How many of them share this rank's machine.
    pub fn local_ranks(&self) -> usize {
        self.scheduler().settings.local.1
    }

    /// What this rank has sent and received so far.
    pub fn traffic(&self) -> Traffic {
        self.scheduler().cluster.as_ref().map(|cluster| *cluster.traffic.lock()).unwrap_or_default()
    }

    /// [`zeros`](Self::zeros) owned by `rank`. See [`cluster`](crate::cluster).
    pub fn zeros_on<T: Pod + Send + Sync>(
        &self,
        rank: usize,
        len: usize,
    ) -> Result<Data<'static, T>> {
        Ok(Data::new(self.zeros_region_on::<T>(rank, len, 1)?.handle))
    }

    /// The same as [`zeros_on`](Self::zeros_on), for a region.
    pub fn zeros_region_on<T: Pod + Send + Sync>(
        &self,
        rank: usize,
        rows: usize,
        cols: usize,
    ) -> Result<Region<'static, T>> {
        self.owned(rank, rows, cols, None)
    }

    /// A vector owned by `rank`. `values` is called only on that rank, and must return `len`
    /// elements.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let last = rt.ranks() - 1;
    /// assert_eq!(rt.data_on(last, 2, || vec![4, 2])?.to_vec()?, [4, 2]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn data_on<T: Pod + Send + Sync>(
        &self,
        rank: usize,
        len: usize,
        values: impl FnOnce() -> Vec<T>,
    ) -> Result<Data<'static, T>> {
        Ok(Data::new(self.region_on(rank, len, 1, values)?.handle))
    }

    /// The same as [`data_on`](Self::data_on), for a column-major region.
    pub fn region_on<T: Pod + Send + Sync>(
        &self,
        rank: usize,
        rows: usize,
        cols: usize,
        values: impl FnOnce() -> Vec<T>,
    ) -> Result<Region<'static, T>> {
        self.owned(rank, rows, cols, (rank == self.rank()).then(values))
    }

    fn owned<T: Pod + Send + Sync>(
        &self,
        rank: usize,
        rows: usize,
        cols: usize,
        values: Option<Vec<T>>,
    ) -> Result<Region<'static, T>> {
        let scheduler = self.scheduler();
        cluster::check_rank(scheduler, rank)?;
        let storage = match values {
            Some(values) if rows.checked_mul(cols) != Some(values.len()) => {
                let error = Error::Shape { len: values.len(), rows, cols, pitch: rows };
                scheduler.abort(&error);
                return Err(error);
            }
            Some(values) => Storage::owned(values, rows),
            None => Storage::blank(Layout::new::<T>(), rows, cols, None)?,
        };
        let storage = scheduler
            .cluster
            .iter()
            .fold(storage, |storage, cluster| storage.mapped(&cluster.mappings));
        let mut handle = Handle::new(self, storage, Rect::of_size(rows, cols));
        if scheduler.cluster.is_some() {
            cluster::refuse_step_in_body(scheduler)?;
            handle.give_to(rank);
            scheduler.with_submit_guard(|guard| Planner(guard).register(&handle.part, rank));
        }
        Ok(Region::new(handle))
    }

    /// [`host`](Self::host) on one rank, which alone gets the data and the result. All ranks call
    /// it.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data_on(rt.ranks() - 1, 2, || vec![4, 2])?;
    /// let sum = rt.host_on(0, x.read(), |x| x[0] + x[1])?;
    /// assert_eq!(sum, (rt.rank() == 0).then_some(6));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn host_on<A: Access, R>(
        &self,
        rank: usize,
        accesses: A,
        body: impl for<'v> FnOnce(A::Cpu<'v>) -> R,
    ) -> Result<Option<R>> {
        let mut claims = Claims::new();
        let shape = accesses.declare(&mut claims);
        // SAFETY: the arguments are those of the claims, which stay acquired while the closure
        // runs.
        let body = |args: &[_]| body(unsafe { A::cpu(shape, &mut args.iter()) });
        run_here(self.scheduler(), RunOn::One(rank), &claims, body)
    }

    /// Combines all ranks' private `data`, and replaces it on each rank with the same result, bit
    /// for bit. Like a task, this is submitted and not waited for. Owned data is refused, since it
    /// is already one datum across the ranks.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let count = rt.data(vec![1u64]);
    /// rt.all_reduce(&count, warpline::Reduction::sum())?;
    /// assert_eq!(count.to_vec()?, [rt.ranks() as u64]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn all_reduce<T: Pod + Send + Sync>(
        &self,
        data: &Data<'_, T>,
        reduction: Reduction<T>,
    ) -> Result<()> {
        const NAME: &str = "all-reduce";
        let scheduler = self.scheduler();
        scheduler.check(&[(&data.handle, Mode::Update)], NAME)?;
        data.handle.publish_if_from_body();
        let Some(cluster) = &scheduler.cluster else { return Ok(()) };
        if data.owner().is_some() {
            return Err(Error::OwnedData { task: NAME.into() });
        }
        cluster::allow_step(scheduler, NAME)?;
        cluster.traffic.lock().all_reduces += 1;
        scheduler
            .with_submit_guard(|guard| Planner(guard).all_reduce(&data.handle.part, &reduction));
        scheduler.keep_within_window(scheduler.progress.started());
        Ok(())
    }

    /// Every rank's `value`, in the order of the ranks. It waits for them, but not for other tasks.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// assert!(rt.all_gather(rt.rank())?.into_iter().eq(0..rt.ranks()));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn all_gather<T: Pod>(&self, value: T) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.ranks()];
        values[self.rank()] = value;
        if self.ranks() > 1 {
            let bytes = self.data(bytemuck::cast_slice::<T, u8>(&values).to_vec());
            let bitwise_or =
                |to: &mut [u8], from: &[u8]| to.iter_mut().zip(from).for_each(|(a, b)| *a |= b);
            self.all_reduce(&bytes, Reduction::new(0, bitwise_or))?;
            self.host(bytes.read(), |all| {
                bytemuck::cast_slice_mut(&mut values).copy_from_slice(all)
            })?;
        }
        Ok(values)
    }

    /// [`wait`](Self::wait)s on all ranks. It succeeds only if all have come this far by the same
    /// program, and none has a failure to report. So a program should end with it.
    pub fn barrier(&self) -> Result<()> {
        self.scheduler().allow_wait()?;
        self.wait().inspect_err(|error| self.abort(error))?;
        let nothing = self.data(Vec::<u32>::new());
        self.all_reduce(&nothing, Reduction::sum())?;
        nothing.to_vec().map(drop)
    }

    /// Aborts the program on all ranks, for an error that only this rank may know of. Only the
    /// first cause is kept. With one rank this does nothing.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let share = std::fs::read(format!("share-{}.bin", rt.rank())).inspect_err(|e| rt.abort(e));
    /// # assert!(share.is_err());
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn abort(&self, cause: impl Display) {
        self.scheduler().abort(cause);
    }
}

impl Handle {
    fn drop_copies(&self) -> Result<()> {
        let scheduler = self.owner.runtime.scheduler();
        if self.rank().is_some() {
            cluster::refuse_step_in_body(scheduler)?;
            scheduler.with_submit_guard(|guard| Planner(guard).drop_copies(&self.part));
        }
        Ok(())
    }
}

macro_rules! ownership {
    ($($handle:ident),*) => {$(
        impl<T> $handle<'_, T> {
            /// The rank that owns it. `None` if it is private, as all data of a single rank is.
            pub fn owner(&self) -> Option<usize> {
                self.handle.rank()
            }

            /// Lets the other ranks free their copies, after the tasks so far. A rank that needs
            /// the elements again is sent them again. All ranks call this, in the same order.
            ///
            /// Copies are also freed when the elements are written, and when the last handle is
            /// dropped.
            pub fn drop_copies(&self) -> Result<()> {
                self.handle.drop_copies()
            }
        }
    )*};
}

ownership!(Data, Region);
