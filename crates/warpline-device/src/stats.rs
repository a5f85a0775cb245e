//! Counts of the calls made on a device.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Counts taken where the calls are made.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Stats {
            /// Every count with the name of its field.
            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),*].into_iter()
            }

            fn zip(&self, other: &Self, f: impl Fn(u64, u64) -> u64) -> Self {
                Self { $($name: f(self.$name, other.$name)),* }
            }
        }

        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub $name: Counter,)*
        }

        impl Counters {
            pub fn read(&self) -> Stats {
                Stats { $($name: self.$name.0.load(Relaxed)),* }
            }
        }
    };
}

counts! {
    /// Tasks submitted to a runtime. A device alone counts none.
    tasks,
    /// Launches of kernels and of graphs, and calls into cuBLAS or cuSOLVER.
    launches,
    /// The kernels of those launches. A call into a library counts as one, and a loop that the device
    /// ends counts as one pass.
    kernels,
    /// Contexts opened.
    contexts_created,
    /// Streams made.
    streams_created,
    /// Events recorded on streams.
    events_recorded,
    /// Times that a stream was made to wait for an event.
    stream_waits,
    /// Allocations asked of the driver.
    device_allocations,
    /// Copies queued, in any direction.
    copies,
    /// Bytes copied from the host, apart from padding and the arguments of launches.
    bytes_to_device,
    /// Bytes copied to the host, apart from padding.
    bytes_to_host,
    /// Bytes copied straight from other devices.
    bytes_from_peers,
    /// Device copies given up to make room for others.
    evictions,
    /// The most memory that one device held for data at any time. Workspaces are not data.
    peak_device_bytes,
}

impl Stats {
    /// The counts of two devices together. The peak is the higher one.
    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        let peak_device_bytes = self.peak_device_bytes.max(other.peak_device_bytes);
        Self { peak_device_bytes, ..self.zip(other, u64::saturating_add) }
    }

    /// What was counted after `earlier` was taken. The peak stays as it is.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        Self { peak_device_bytes: self.peak_device_bytes, ..self.zip(earlier, u64::saturating_sub) }
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn raise_to(&self, value: usize) {
        self.0.fetch_max(value as u64, Relaxed);
    }
}
