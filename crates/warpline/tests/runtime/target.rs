//! Running one test on every kind of device.

use std::sync::OnceLock;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use warpline::device::{Call, Device, Hold, Sim};
use warpline::{Builder, Data, Devices, Place, Runtime};

use crate::patience::patience;

/// Makes a test of each function for each of the kinds `cpu`, `sim` and `cuda` that is named. The tests of
/// `for_each` also have `host`, a simulator that runs CUDA C++.
macro_rules! test_on {
    ($kinds:tt: $($test:ident),+ $(,)?) => {$(
        mod $test {
            test_on!(@kinds $kinds $test);
        }
    )+};
    (@kinds [$($kind:ident),+] $test:ident) => {
        $(test_on!(@$kind $test);)+
    };
    (@cpu $test:ident) => {
        #[test]
        fn cpu() {
            $crate::target::watched(|| super::$test(&$crate::target::Target::cpu()));
        }
    };
    (@sim $test:ident) => {
        #[test]
        fn sim() {
            for seed in 0..4 {
                $crate::target::watched(move || super::$test(&$crate::target::Target::sim(seed).paced()));
            }
        }
    };
    (@host $test:ident) => {
        #[test]
        #[ignore = "needs a C++ compiler and NVRTC"]
        fn host() {
            $crate::target::watched(|| super::$test(&$crate::on_host()));
        }
    };
    (@cuda $test:ident) => {
        #[test]
        #[ignore = "needs a GPU"]
        fn cuda() {
            $crate::target::watched(|| super::$test(&$crate::target::Target::cuda()));
        }
    };
}

/// The devices of one run of a test. Their counters are that run's alone.
pub struct Target {
    pub devices: Vec<Device>,
    /// Differs between the runs of one test.
    pub seed: u64,
}

impl Target {
    pub fn cpu() -> Self {
        Self { devices: Vec::new(), seed: 0 }
    }

    pub fn sim(seed: u64) -> Self {
        Self { devices: vec![launching_ahead(seed)], seed }
    }

    /// Gives the kernels of simulated devices a time that depends on the seed. With three seeds of four,
    /// that sends them through graphs.
    pub fn paced(self) -> Self {
        let time = [None, Some(1), Some(5), Some(25)][self.seed as usize % 4];
        self.with_kernel_time(time.map(Duration::from_micros))
    }

    pub fn with_kernel_time(self, time: Option<Duration>) -> Self {
        time.into_iter()
            .for_each(|time| self.devices.iter().for_each(|it| it.assume_kernel_time(time)));
        self
    }

    fn with_devices(&self, devices: impl Iterator<Item = Device>) -> Self {
        let time = self.devices.first().and_then(Device::assumed_kernel_time);
        Self { devices: devices.collect(), seed: self.seed }.with_kernel_time(time)
    }

    /// The same kind of devices, on which bodies can have children.
    pub fn nesting(&self) -> Self {
        let device = |(index, device): (u64, &Device)| match device.as_sim() {
            Some(_) => Device::sim(self.seed * 8 + index),
            None => device.clone(),
        };
        self.with_devices((0..).zip(&self.devices).map(device))
    }

    /// With `WARPLINE_TEST_SHORT_KERNELS`, all kernels count as short. Under a sanitizer none would.
    pub fn cuda() -> Self {
        // Otherwise the context would be closed and opened again between tests.
        static KEPT_OPEN: OnceLock<Device> = OnceLock::new();
        let device = || Device::cuda(0).unwrap_or_else(|error| panic!("{error}"));
        KEPT_OPEN.get_or_init(device).memory().unwrap();
        let time = std::env::var_os("WARPLINE_TEST_SHORT_KERNELS").map(|_| Duration::ZERO);
        Self { devices: vec![device()], seed: 0 }.with_kernel_time(time)
    }

    /// As many devices of the same kind. Those of a GPU are contexts of their own.
    pub fn times(&self, count: u64) -> Self {
        let device = |index: u64| match self.simulator() {
            Some(_) => launching_ahead(self.seed * 8 + index),
            None => Device::cuda_separate(0).unwrap(),
        };
        self.with_devices((0..count).map(device))
    }

    pub fn builder(&self) -> Builder {
        Runtime::builder().devices(Devices::Given(self.devices.clone())).threads(3)
    }

    pub fn runtime(&self) -> Runtime {
        self.builder().build().unwrap()
    }

    /// The device if there is one, and otherwise the CPU.
    pub fn place(&self) -> Place {
        if self.devices.is_empty() { Place::Cpu } else { Place::Device(0) }
    }

    /// The CPU, and the device if there is one.
    pub fn places(&self) -> Vec<Place> {
        [Place::Cpu].into_iter().chain((0..self.devices.len()).map(Place::Device)).collect()
    }

    pub fn simulator(&self) -> Option<&Sim> {
        self.devices.first()?.as_sim()
    }

    /// Stalls this kind of work, if the device is simulated.
    pub fn hold(&self, call: Call) -> Option<Hold> {
        self.simulator().map(|sim| sim.hold(call))
    }
}

/// A simulated device on which a missing wait between two tasks shows.
pub fn launching_ahead(seed: u64) -> Device {
    let device = Device::sim(seed);
    device.as_sim().unwrap().launch_ahead();
    device
}

/// Fails a test that hangs.
pub fn watched(test: impl FnOnce() + Send + 'static) {
    watch(Box::new(test));
}

/// Not generic, since a thread's start is slow to compile and there are hundreds of tests.
fn watch(test: Box<dyn FnOnce() + Send>) {
    let (alive, ended) = channel::<()>();
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let thread = std::thread::Builder::new().name(name).spawn(move || {
        let _alive = alive;
        test();
    });
    let waited = ended.recv_timeout(patience());
    assert_ne!(waited, Err(RecvTimeoutError::Timeout), "the test hangs");
    thread.unwrap().join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Waits for something that other threads bring about.
pub fn until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Submits a CPU task that holds `data` until the result is dropped.
pub fn gate(data: &Data<'_, u32>) -> Sender<()> {
    let (gate, opened) = channel();
    let task = data.runtime().task(data.update()).place(Place::Cpu);
    task.cpu(move |_| _ = opened.recv()).submit().unwrap();
    gate
}
