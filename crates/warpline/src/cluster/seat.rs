//! A rank's place in its cluster, and its share of its machine.

use warpline_device::Device;

use super::{Link, Transport};
use crate::{Builder, Devices, Error, Result, Runtime};

/// A process's place among the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    /// Its number, from 0.
    pub rank: usize,
    /// How many ranks there are.
    pub ranks: usize,
    /// Its number among the ranks on its machine.
    pub local_rank: usize,
    /// How many those are.
    pub local_ranks: usize,
    /// Its share of the machine's cores, which is the default number of threads.
    pub cores: usize,
    /// Whether the transport takes addresses on devices. Otherwise their data goes through the host.
    pub reaches_devices: bool,
}

impl Builder {
    /// Makes one rank's runtime. See [`cluster`](crate::cluster).
    ///
    /// The ranks of a machine deal its GPUs out by their local ranks, or take them in turn if there
    /// are too few. Simulated and given devices are each rank's own.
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
        // The other ranks must hear of a refusal, so even then this one takes part.
        let local = (seat.local_rank, seat.local_ranks);
        let started = Runtime::start(Self { local, ..settings }, Some(Link::new(seat)));
        let stand_in = || Runtime::start(Self::default(), Some(Link::new(seat)));
        let rt = started.clone().or_else(|_| stand_in())?;
        started.as_ref().err().into_iter().for_each(|error| rt.abort(error));
        Link::open(rt.engine(), Box::new(transport));
        started
    }

    /// This rank's devices of those that the settings name, and how many ranks use each of them.
    pub(crate) fn share_of(&self, devices: Vec<Device>) -> (Vec<Device>, usize) {
        match self.devices {
            Devices::Sim(_) | Devices::Given(_) => (devices, 1),
            _ => deal(devices, self.local),
        }
    }
}

fn deal<T>(all: Vec<T>, (rank, ranks): (usize, usize)) -> (Vec<T>, usize) {
    let hands = ranks.min(all.len()).max(1);
    let sharers = (rank % hands..ranks).step_by(hands).count();
    (all.into_iter().skip(rank % hands).step_by(hands).collect(), sharers)
}

#[cfg(test)]
mod tests {
    use super::deal;

    #[test]
    fn ranks_deal_gpus_out_and_share_them_only_if_there_are_too_few() {
        let shares = |gpus, ranks| -> Vec<_> {
            (0..ranks).map(|rank| deal(Vec::from_iter(0..gpus), (rank, ranks))).collect()
        };
        assert_eq!(shares(3, 1), [(vec![0, 1, 2], 1)]);
        assert_eq!(shares(4, 2), [(vec![0, 2], 1), (vec![1, 3], 1)]);
        assert_eq!(shares(2, 3), [(vec![0], 2), (vec![1], 1), (vec![0], 2)]);
        assert!(shares(0, 2).iter().all(|(gpus, _)| gpus.is_empty()));
    }
}
