//! Which devices can copy straight from which.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::{Device, Shared};

const TRIAL_BYTES: usize = 64 << 10;

/// For each source that a device was asked about, whether it reaches that.
#[derive(Default)]
pub(super) struct PeerAccess(Mutex<Vec<(Weak<Shared>, Answer)>>);

type Answer = Arc<OnceLock<bool>>;

impl PeerAccess {
    /// The caller fills the answer in outside the lock, so that a trial copy does not hold up
    /// questions about other sources.
    fn answer_for(&self, source: &Device) -> Answer {
        let mut known = self.0.lock();
        let is_source = |device: &Weak<Shared>| device.as_ptr() == Arc::as_ptr(&source.0);
        if let Some((_, answer)) = known.iter().find(|(device, _)| is_source(device)) {
            return answer.clone();
        }
        known.retain(|(device, _)| device.strong_count() > 0);
        let answer = Answer::default();
        known.push((Arc::downgrade(&source.0), answer.clone()));
        answer
    }
}

impl Device {
    /// Whether this device's streams can [copy](crate::Stream::copy_from_peer) straight from the
    /// memory of `source`. A device reaches itself. A GPU and a simulated device never reach each
    /// other.
    ///
    /// Only the first call for a pair does work. It enables peer access and checks a small copy,
    /// because under an IOMMU such copies can give zeros and report success. If that trial fails in
    /// any way, the answer is no. Between GPUs it opens both contexts and may wait for their work;
    /// [`Stats`](crate::Stats) show nothing else of it.
    ///
    /// ```
    /// use warpline_device::{Device, Peers};
    ///
    /// let [device, sound, faulty] = [1, 2, 3].map(Device::sim);
    /// faulty.as_sim().unwrap().set_peers(Peers::Zeros);
    /// assert!(device.reaches(&sound) && !device.reaches(&faulty));
    /// ```
    pub fn reaches(&self, source: &Self) -> bool {
        let trial = || {
            let sent = Vec::from_iter((0..TRIAL_BYTES).map(|at| (at % 251 + 1) as u8));
            self.backend().try_peer(source.backend(), &sent) == Ok(Some(sent))
        };
        self.id() == source.id() || *self.0.peer_access.answer_for(source).get_or_init(trial)
    }
}
