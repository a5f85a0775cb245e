//! Events.

use std::fmt;

use crate::backend::RawEvent;
use crate::{Device, DeviceError, Result};

/// A point in a stream that the host or another stream can wait for.
pub struct Event {
    pub(super) device: Device,
    pub(super) raw: RawEvent,
}

impl Device {
    /// A new event. It reads as done until it is recorded.
    pub fn event(&self) -> Result<Event> {
        Ok(Event { raw: self.backend().create_event(false)?, device: self.clone() })
    }

    /// A new event that also notes when its stream reaches it, which makes it slower to record.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(7);
    /// let (stream, start, end) = (device.stream()?, device.timing_event()?, device.timing_event()?);
    /// stream.record(&start)?;
    /// stream.simulate(|| ())?;
    /// stream.record(&end)?;
    /// stream.synchronize()?;
    /// assert!(end.millis_since(&start)? >= 0.0);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn timing_event(&self) -> Result<Event> {
        Ok(Event { raw: self.backend().create_event(true)?, device: self.clone() })
    }
}

impl Event {
    /// Whether the work before its latest record has run. An error means that the device is dead.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().event_is_done(self.raw) }
    }

    /// Blocks until [`is_done`](Self::is_done), with the same errors.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: `self` keeps the handle alive.
        unsafe { self.device.backend().synchronize_event(self.raw) }
    }

    /// The milliseconds on the device's clock between two [timing events](Device::timing_event)
    /// that are done; negative if `other` came later. An `f32` is all that the driver gives, so
    /// events more than 8 s apart are no longer placed to a microsecond.
    pub fn millis_since(&self, other: &Self) -> Result<f32> {
        self.device.check_owns(other.device.id())?;
        // SAFETY: both handles are alive and this device's.
        unsafe { self.device.backend().millis_between(other.raw, self.raw) }?
            .ok_or(DeviceError::NoTime)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. Both back ends let queued records and waits outlive it.
        unsafe { self.device.backend().destroy_event(self.raw) };
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("device", &self.device).finish_non_exhaustive()
    }
}
