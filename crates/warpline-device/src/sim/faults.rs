//! Counting the simulator's calls, and picking those that fail.

/// A kind of call that a simulated device can be asked to fail or to hold back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Call {
    /// Allocating device memory.
    Alloc,
    /// Allocating pinned memory.
    AllocPinned,
    /// Making a stream.
    CreateStream,
    /// Making an event.
    CreateEvent,
    /// Recording an event.
    Record,
    /// Making a stream wait for an event.
    Wait,
    /// A copy from the host.
    Upload,
    /// A copy to the host.
    Download,
    /// A copy or a zeroing within the device.
    Fill,
    /// A copy from another device, on the device that receives it.
    Peer,
    /// A kernel, or the launch of a graph with all its nodes, even those that copy.
    Launch,
    /// Beginning a capture.
    Capture,
    /// Making a graph ready to launch.
    Instantiate,
    /// Aiming a node of a graph at another launch, or switching it on or off.
    Aim,
    /// A query or a synchronisation. As on a GPU, the device is dead once one has failed.
    Query,
    /// Asking how much memory is free.
    MemoryInfo,
}

impl Call {
    /// Every kind, for a test that fails each in turn.
    pub const ALL: &[Self] = &[
        Self::Alloc,
        Self::AllocPinned,
        Self::CreateStream,
        Self::CreateEvent,
        Self::Record,
        Self::Wait,
        Self::Upload,
        Self::Download,
        Self::Fill,
        Self::Peer,
        Self::Launch,
        Self::Capture,
        Self::Instantiate,
        Self::Aim,
        Self::Query,
        Self::MemoryInfo,
    ];
}

/// How a call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// That call alone does.
    Passing,
    /// So do all later calls of its kind.
    Lasting,
    /// The device is [killed](crate::Sim::kill) at that call.
    Fatal,
}

#[derive(Default)]
pub(super) struct Faults {
    /// By kind.
    calls: [usize; Call::ALL.len()],
    /// Each with the number of the first call that it fails, from 0.
    planned: Vec<(Fault, Call, usize)>,
}

impl Faults {
    pub fn plan(&mut self, fault: Fault, call: Call, after: usize) {
        let fault = if call == Call::Query { Fault::Fatal } else { fault };
        self.planned.push((fault, call, self.calls(call).saturating_add(after)));
    }

    pub fn calls(&self, call: Call) -> usize {
        self.calls[call as usize]
    }

    /// Counts a call, and returns the worst fault that is planned for it.
    pub fn count_call(&mut self, call: Call) -> Option<Fault> {
        let number = self.calls(call);
        self.calls[call as usize] += 1;
        let applies = |&&(fault, kind, first): &&(Fault, Call, usize)| {
            kind == call && (number == first || number > first && fault == Fault::Lasting)
        };
        self.planned.iter().filter(applies).map(|&(fault, ..)| fault).max()
    }
}
