//! Replaying a graph several times, or while a datum says so.
//!
//! A graph of one segment loops inside one task: in its [schedule](super::schedule) on the CPU, and in a
//! conditional node on a device. Any other graph is replayed pass by pass from the caller's thread.

use warpline_device::LoopLimit;

use super::segment::Segment;
use super::{Executable, Graph};
use crate::graph::{AcquireJob, Arg, Internal, Job, Mode, Part, Request};
use crate::{Data, Error, Result, TaskError};

/// How long a replay's task goes on.
pub(crate) struct Repeat {
    at_most: u64,
    flag: Option<Flag>,
}

/// Where the flag lies in the task's data.
#[derive(Clone, Copy)]
struct Flag {
    access: usize,
    row: usize,
    col: usize,
}

impl Repeat {
    /// `args` are those of the staged task.
    pub fn limit(&self, args: &[Arg]) -> LoopLimit {
        let address =
            |it: Flag| args[it.access].at.offset(it.row * size_of::<u32>(), it.col).address;
        LoopLimit { at_most: self.at_most, flag: self.flag.map(address) }
    }
}

impl Graph {
    /// [`replay`](Self::replay), `count` times. If the tasks are all on one GPU, the loop runs there with
    /// one launch.
    ///
    /// The first loop over such a graph waits until the thread that runs the GPU's bodies has built it. Once a
    /// pass has failed, the later ones may be left out.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1]);
    /// rt.record(|recorder| recorder.task(x.update()).cpu(|x| x[0] *= 2).submit())?.replay_times(10);
    /// assert_eq!(x.to_vec()?, [1024]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn replay_times(&self, count: u64) {
        let may_loop = count > 1 && self.runtime.scheduler().allow_wait().is_ok();
        match may_loop.then(|| self.loop_segment()).flatten() {
            Some(segment) => {
                self.submit_loop(segment, &segment.claims, Repeat { at_most: count, flag: None })
            }
            None => (0..count).for_each(|_| self.replay()),
        }
    }

    /// Replays the tasks for as long as the one element of `flag` is not 0, and at most `at_most` times.
    /// The flag is tested before each pass, so it is still set afterwards if the bound has ended the loop.
    ///
    /// If the tasks are all on one GPU, the loop runs there with no return to the host. If they are at
    /// several places, this call waits for each test. So it is refused wherever a wait is.
    ///
    /// The loop reads all that it writes, since it may make no pass. A failure ends it or spoils the flag,
    /// and is reported like that of a [`replay`](Self::replay).
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let (x, is_small) = (rt.data(vec![1]), rt.data(vec![1u32]));
    /// let double = rt.record(|recorder| {
    ///     recorder.task(x.update()).cpu(|x| x[0] *= 2).submit()?;
    ///     let test = recorder.task((x.read(), is_small.write()));
    ///     test.cpu(|(x, is_small)| is_small[0] = u32::from(x[0] < 100)).submit()
    /// })?;
    /// double.replay_while(&is_small, 1000)?;
    /// assert_eq!(x.to_vec()?, [128]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn replay_while(&self, flag: &Data<'_, u32>, at_most: u64) -> Result<()> {
        let (scheduler, part) = (self.runtime.scheduler(), &flag.handle.part);
        scheduler.allow_wait()?;
        scheduler.check(&[(&flag.handle, Mode::Read)], "replay")?;
        if flag.len() != 1 {
            return Err(Error::Setting { setting: "a loop's flag", expected: "one element" });
        }
        let found = self.segments.first().and_then(|segment| find_flag(&segment.claims, part));
        if let Some(flag) = found
            && let Some(segment) = self.loop_segment()
        {
            let read_too = |(part, mode): &(Part, Mode)| {
                (part.clone(), if self.writes_for_user(part, *mode) { Mode::Update } else { *mode })
            };
            let claims: Vec<_> = segment.claims.iter().map(read_too).collect();
            self.submit_loop(segment, &claims, Repeat { at_most, flag: Some(flag) });
            return Ok(());
        }
        for _ in 0..at_most {
            match self.runtime.host(flag.read(), |flag| flag[0] != 0) {
                Ok(true) => self.replay(),
                Ok(false) => break,
                Err(Error::Task(failure)) => {
                    self.poison_outputs(&failure);
                    break;
                }
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }

    /// The only segment, if it can loop by itself.
    fn loop_segment(&self) -> Option<&Segment> {
        let [segment] = &self.segments[..] else { return None };
        match &segment.executable {
            Executable::Host(_) => Some(segment),
            Executable::Device(graph) => graph.can_loop().then_some(segment),
        }
    }

    fn writes_for_user(&self, part: &Part, mode: Mode) -> bool {
        mode.writes() && self.internal_data.binary_search(&part.root()).is_err()
    }

    fn submit_loop(&self, segment: &Segment, claims: &[(Part, Mode)], repeat: Repeat) {
        let passes = if repeat.flag.is_some() { 1 } else { repeat.at_most };
        self.submit_passes(passes, [(claims, segment.request(Some(repeat)))]);
    }

    /// Leaves the data as a loop of one task would that has found its flag poisoned.
    fn poison_outputs(&self, failure: &TaskError) {
        let requests = self.segments.iter().map(|segment| {
            let outputs =
                segment.claims.iter().filter(|(part, mode)| self.writes_for_user(part, *mode));
            let claims: Vec<_> = outputs.map(|(part, _)| (part.clone(), Mode::Write)).collect();
            let failure = failure.clone();
            let job = Job::Acquire(AcquireJob::new(move |mut acquired| acquired.inherit(&failure)));
            (claims, Request { name: "replay".into(), job, ..Request::default() })
        });
        self.runtime.scheduler().with_submit_guard(|guard| {
            requests
                .for_each(|(claims, request)| _ = guard.submit(Internal::Claims(&claims), request));
        });
    }
}

fn find_flag(claims: &[(Part, Mode)], flag: &Part) -> Option<Flag> {
    let has_flag = |(part, _): &(Part, Mode)| {
        part.root() == flag.root() && part.rect.intersection(&flag.rect) == flag.rect
    };
    let access = claims.iter().position(has_flag)?;
    let corner = &claims[access].0.rect;
    Some(Flag {
        access,
        row: flag.rect.rows.start - corner.rows.start,
        col: flag.rect.cols.start - corner.cols.start,
    })
}
