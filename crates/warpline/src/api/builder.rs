//! A runtime's settings: its devices, threads and limits.

use std::fmt;
use std::str::FromStr;

use warpline_device::Device;

use super::runtime::Runtime;
use crate::{Error, Result};

/// Where a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// On a worker thread.
    Cpu,
    /// On the device at this index of [`Runtime::devices`](crate::Runtime::devices).
    Device(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "the CPU"),
            Self::Device(index) => write!(f, "device {index}"),
        }
    }
}

/// Which devices a runtime uses besides the CPU.
///
/// It parses from `auto`, `cpu`, `cuda`, `cuda:0,1` and `sim:N`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Devices {
    /// All available GPUs, if any. The driver is loaded by the first task that could use one. Work
    /// without an explicit place avoids GPUs that cannot start.
    #[default]
    Auto,
    /// None.
    Cpu,
    /// Every GPU. It is an error if there is none.
    AllCuda,
    /// The GPUs with these ordinals.
    Cuda(Vec<usize>),
    /// This many simulated devices.
    Sim(usize),
    /// Exactly these.
    Given(Vec<Device>),
}

const MAX_SIMULATED: usize = 64;

impl FromStr for Devices {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse::<usize>().ok();
        let devices = match text.split_once(':') {
            None if text == "auto" => Some(Self::Auto),
            None if text == "cpu" => Some(Self::Cpu),
            None if text == "cuda" => Some(Self::AllCuda),
            None if text == "sim" => Some(Self::Sim(1)),
            Some(("cuda", list)) => {
                list.split(',').map(number).collect::<Option<_>>().map(Self::Cuda)
            }
            Some(("sim", count)) => number(count).map(Self::Sim),
            _ => None,
        };
        let expected = "auto, cpu, cuda, cuda:0,1 or sim:N";
        devices.ok_or(Error::Setting { setting: "the device", expected })?.checked()
    }
}

impl Devices {
    fn checked(self) -> Result<Self> {
        let (setting, expected) = match &self {
            Self::Sim(count) if !(1..=MAX_SIMULATED).contains(count) => {
                ("the number of simulated devices", "1 to 64")
            }
            Self::Cuda(list) if (0..list.len()).any(|i| list[..i].contains(&list[i])) => {
                ("each GPU", "named once")
            }
            _ => return Ok(self),
        };
        Err(Error::Setting { setting, expected })
    }

    /// Returns `None` for `Auto`, whose GPUs are looked for at first use.
    pub(crate) fn open(&self) -> Result<Option<Vec<Device>>> {
        Ok(Some(match self.clone().checked()? {
            Self::Auto => return Ok(None),
            Self::Cpu => Vec::new(),
            Self::AllCuda => Device::all_cuda()?,
            Self::Cuda(ordinals) => {
                ordinals.into_iter().map(Device::cuda).collect::<Result<_, _>>()?
            }
            Self::Sim(count) => (0..count as u64).map(Device::sim).collect(),
            Self::Given(devices) => devices,
        }))
    }
}

/// Settings for a [`Runtime`](crate::Runtime).
///
/// ```
/// use warpline::Runtime;
///
/// let rt = Runtime::builder().devices("sim:2".parse()?).threads(4).build()?;
/// assert_eq!((rt.devices().len(), rt.threads()), (2, 4));
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) devices: Devices,
    pub(crate) threads: usize,
    pub(crate) are_threads_given: bool,
    /// This process's local rank, and the number of ranks on its machine.
    pub(crate) local: (usize, usize),
    pub(crate) device_memory: Option<usize>,
    pub(crate) window: u64,
    pub(crate) window_bytes: Option<usize>,
    pub(crate) deterministic: bool,
    pub(crate) trace: bool,
}

const MAX_THREADS: usize = 4096;

const WINDOW_BYTES: usize = 96 << 20;

impl Default for Builder {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        Self {
            devices: Devices::Auto,
            threads,
            are_threads_given: false,
            local: (0, 1),
            device_memory: None,
            window: 8192,
            window_bytes: None,
            deterministic: false,
            trace: false,
        }
    }
}

impl Builder {
    /// The devices to use. A named one that is missing makes [`build`](Self::build) fail.
    pub fn devices(self, devices: Devices) -> Self {
        Self { devices, ..self }
    }

    /// The most CPU bodies that run at once. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, are_threads_given: true, ..self }
    }

    /// The bytes that data may take on each device. The default is 90% of what is free at its
    /// first use.
    pub fn device_memory(self, bytes: usize) -> Self {
        Self { device_memory: Some(bytes), ..self }
    }

    /// How many tasks may be unfinished before a submitter waits for half of them. The default is
    /// 8,192.
    pub fn window(self, tasks: usize) -> Self {
        Self { window: tasks as u64, ..self }
    }

    /// How many bytes of dropped data unfinished tasks may keep alive before a submitter waits for a
    /// quarter of them.
    ///
    /// The default is 96 MiB, but always has room for as many data as there are threads (at least
    /// 4, at most 32), so that large ones are still worked on in parallel.
    pub fn window_bytes(self, bytes: usize) -> Self {
        Self { window_bytes: Some(bytes), ..self }
    }

    /// Fixes reductions and batches by the order of submission, so that a program that submits from
    /// one thread gives the same bits in every run.
    ///
    /// Consecutive tasks that can be batched then start only once their sequence has ended: at a
    /// task of another kind, at a wait, or after half a window. A batch waits for the dependencies
    /// of all its tasks, so none is formed while a lease is open.
    pub fn deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }

    /// Whether to record for [`Runtime::take_trace`](crate::Runtime::take_trace). The default is
    /// off, which costs nothing.
    pub fn trace(self, trace: bool) -> Self {
        Self { trace, ..self }
    }

    /// Makes the runtime and its first worker. Other threads, contexts and streams are created when
    /// there is work for them.
    pub fn build(self) -> Result<Runtime> {
        Runtime::without_threads(self, None)?.with_first_worker()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=MAX_THREADS).contains(&self.threads) {
            return Err(Error::Setting { setting: "the number of threads", expected: "1 to 4096" });
        }
        if self.window == 0 || self.window_bytes == Some(0) {
            return Err(Error::Setting { setting: "the window", expected: "at least 1" });
        }
        Ok(())
    }

    pub(crate) fn byte_limit(&self) -> u64 {
        self.window_bytes.unwrap_or(WINDOW_BYTES).min(1 << 48) as u64
    }

    /// How much a datum of this size counts against that limit.
    pub(crate) fn weight_of(&self, bytes: usize) -> u64 {
        let share = match self.window_bytes {
            Some(_) => 1,
            // The weights decide where batches end.
            None if self.deterministic => 16,
            None => self.threads.clamp(4, 32),
        };
        (bytes as u64).min(self.byte_limit() / share as u64)
    }

    /// This rank's share of `devices`, and how many ranks use each of them.
    pub(crate) fn share_of(&self, devices: Vec<Device>) -> (Vec<Device>, usize) {
        match self.devices {
            Devices::Sim(_) | Devices::Given(_) => (devices, 1),
            _ => share(devices, self.local),
        }
    }
}

/// Distributes `all` among the ranks round-robin. If there are too few, several ranks share each.
fn share<T>(all: Vec<T>, (rank, ranks): (usize, usize)) -> (Vec<T>, usize) {
    let groups = ranks.min(all.len()).max(1);
    let sharers = (rank % groups..ranks).step_by(groups).count();
    (all.into_iter().skip(rank % groups).step_by(groups).collect(), sharers)
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn ranks_deal_gpus_out_and_share_them_only_if_there_are_too_few() {
        let shares = |gpus, ranks| -> Vec<_> {
            (0..ranks).map(|rank| share(Vec::from_iter(0..gpus), (rank, ranks))).collect()
        };
        assert_eq!(shares(3, 1), [(vec![0, 1, 2], 1)]);
        assert_eq!(shares(4, 2), [(vec![0, 2], 1), (vec![1, 3], 1)]);
        assert_eq!(shares(2, 3), [(vec![0], 2), (vec![1], 1), (vec![0], 2)]);
        assert!(shares(0, 2).iter().all(|(gpus, _)| gpus.is_empty()));
    }
}
