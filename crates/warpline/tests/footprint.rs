//! Memory stays flat however many tasks are submitted. The allocator counts for the whole process,
//! so these tests take turns.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpline::{BodyError, CudaKernel, Data, Devices, Gpu, Place, Reduction, Runtime};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static CALLS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static TURN: Mutex<()> = Mutex::new(());

fn count(layout: Layout) {
    CALLS.fetch_add(1, Relaxed);
    PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Twice what the records of a full window take. One byte for each of ten million tasks would
/// exceed what that leaves.
const MOST_BYTES: usize = 12 << 20;

/// Submits `tasks` tasks on one datum, and returns its value and the allocations for each task.
/// The first task holds the others back until the window is full.
fn flood(devices: Devices, tasks: u64, submit: impl Fn(&Runtime, &Data<'_, u64>)) -> (u64, f64) {
    let rt = Runtime::builder().devices(devices).threads(2).build().unwrap();
    let (x, watcher) = (rt.zeros::<u64>(1).unwrap(), rt.clone());
    let (calls, live) = (CALLS.load(Relaxed), LIVE.load(Relaxed));
    PEAK.store(live, Relaxed);
    let hold_back = move |_: &mut [u64]| {
        while watcher.unfinished() < 8192 {
            std::thread::yield_now();
        }
    };
    rt.task(x.update()).cpu(hold_back).submit().unwrap();
    (0..tasks).for_each(|_| submit(&rt, &x));
    rt.wait().unwrap();
    let peak = PEAK.load(Relaxed) - live;
    // A simulated device's memory is the host's too.
    assert!(peak < MOST_BYTES * (1 + rt.devices().len()), "{peak} bytes");
    (x.to_vec().unwrap()[0], (CALLS.load(Relaxed) - calls) as f64 / tasks as f64)
}

/// The bytes that stay behind after each of many downloads of 10,000 tensors.
fn kept_by_a_download() -> usize {
    let rt = Runtime::builder().devices(Devices::Cpu).build().unwrap();
    let tensors: Vec<_> = (0..10_000).map(|_| rt.data(vec![0u8])).collect();
    rt.download(&tensors).unwrap();
    let live = LIVE.load(Relaxed);
    (0..20).for_each(|_| rt.download(&tensors).unwrap());
    LIVE.load(Relaxed).saturating_sub(live) / 20
}

#[test]
fn ten_million_tasks_take_the_memory_of_one_window() {
    let _turn = TURN.lock();
    let (count, allocations) = flood(Devices::Cpu, 10_000_000, |rt, x| {
        rt.task(x.update()).cpu(|x| x[0] += 1).submit().unwrap();
    });
    assert_eq!(count, 10_000_000);
    assert!(allocations < 0.05, "{allocations} allocations for each update");

    let (_, allocations) = flood(Devices::Cpu, 10_000_000, |rt, x| {
        rt.task(x.read()).cpu(|_| ()).submit().unwrap();
    });
    assert!(allocations < 0.05, "{allocations} allocations for each read");

    // Data that is dropped in the middle of a reduction takes its buffers with it.
    flood(Devices::Cpu, 100_000, |rt, x| {
        let sum = rt.zeros::<u64>(32).unwrap();
        rt.task((x.read(), sum.reduce(Reduction::sum()))).cpu(|_| ()).submit().unwrap();
    });

    // The simulator is slow, and allocates for each launch.
    flood(Devices::Sim(1), 100_000, |rt, x| {
        rt.task(x.read()).place(Place::Device(0)).cpu(|_| ()).submit().unwrap();
    });

    let kept = kept_by_a_download();
    assert!(kept < 10_000, "{kept} bytes");
}

/// A runtime with room for this many results of [`tensors`].
fn with_room_for(tensors: usize) -> Runtime {
    Runtime::builder().devices(Devices::Sim(1)).device_memory(tensors * 256).build().unwrap()
}

fn tensors(rt: &Runtime, count: usize) -> Vec<Data<'static, u8>> {
    (0..count).map(|_| rt.data(vec![0; 256])).collect()
}

fn touch_on_device(x: &Data<'_, u8>) {
    x.runtime().task(x.update()).place(Place::Device(0)).cpu(|_| ()).submit().unwrap();
}

#[test]
fn a_task_that_finds_room_does_not_visit_the_resident_data() {
    let (_turn, rt) = (TURN.lock(), with_room_for(15_000));
    let (_resident, x) = (rt.upload(tensors(&rt, 10_000)).unwrap(), rt.data(vec![0]));
    let calls = CALLS.load(Relaxed);
    touch_on_device(&x);
    rt.wait().unwrap();
    let calls = CALLS.load(Relaxed) - calls;
    assert!(calls < 1000, "{calls} allocations");
}

#[test]
fn starved_tasks_do_not_each_visit_the_data_that_cannot_go() {
    let (_turn, rt) = (TURN.lock(), with_room_for(500));
    let (leased, others) = (tensors(&rt, 500), tensors(&rt, 500));
    let stream = rt.devices()[0].stream().unwrap();
    let _lease = rt.lease(leased.iter().map(Data::read).collect::<Vec<_>>(), &stream).unwrap();
    let calls = CALLS.load(Relaxed);
    // They become ready together.
    let all: Vec<_> = others.iter().map(Data::update).collect();
    rt.host(all, |_| others.iter().for_each(touch_on_device)).unwrap();
    rt.wait().unwrap_err();
    let calls = CALLS.load(Relaxed) - calls;
    assert!(calls < 500 * 500 * 2, "{calls} allocations");
}

const BUFFER: usize = 4 << 20;

/// Takes about half a millisecond.
fn spin(gpu: &mut Gpu<'_>) -> Result<(), BodyError> {
    static SPIN: CudaKernel =
        CudaKernel::from_source("spin", include_str!("runtime/arithmetic.cu"));
    // SAFETY: the kernel touches no memory.
    unsafe { gpu.launch(&SPIN, 1, (1_000_000_i64,)) }
}

/// Passes 10,000 buffers from a fast producer to a slow consumer. Returns the most bytes that there
/// were on the host and the device.
fn stream(devices: Devices, places: [Place; 2], is_in_body: bool) -> usize {
    let rt = Runtime::builder().devices(devices).threads(2).build().unwrap();
    let (count, live) = (rt.zeros::<u32>(1).unwrap(), LIVE.load(Relaxed));
    PEAK.store(live, Relaxed);
    let (inner, counted) = (rt.clone(), count.clone());
    let dawdle = || std::thread::sleep(std::time::Duration::from_micros(200));
    // Compiling the kernel could take so long that the window would widen.
    let first = rt.task(()).place(places[1]).cpu(|()| ()).gpu(|gpu, ()| spin(gpu));
    first.submit().and_then(|()| rt.wait()).unwrap();
    let submit_all = move || {
        (0..10_000).try_for_each(|_| {
            let buffer = inner.zeros::<u8>(BUFFER)?;
            let producer = inner.task(buffer.write()).place(places[0]);
            producer.cpu(|buffer| buffer[0] = 1).gpu(|_, _| Ok(())).submit()?;
            (inner.task((buffer.read(), counted.update())).place(places[1]))
                .cpu(move |_| dawdle())
                .gpu(|gpu, _| spin(gpu))
                .submit()
        })
    };
    match is_in_body {
        true => rt.task(count.update()).cpu(move |_| submit_all()).submit().unwrap(),
        false => submit_all().unwrap(),
    }
    rt.wait().unwrap();
    assert_eq!(rt.stats().tasks, 20_001 + u64::from(is_in_body));
    // A simulated device's memory is the host's.
    let on_gpus = rt.devices().into_iter().filter(|device| device.is_cuda());
    let on_gpus: u64 = on_gpus.map(|device| device.stats().peak_device_bytes).sum();
    PEAK.load(Relaxed) - live + on_gpus as usize
}

fn assert_bounded(devices: Devices, places: [Place; 2], is_in_body: bool) {
    let _turn = TURN.lock();
    let peak = stream(devices, places, is_in_body);
    assert!(peak <= 256 << 20, "{} MiB for {places:?}", peak >> 20);
}

#[test]
fn ten_thousand_buffers_pass_a_slow_consumer_within_256_mib() {
    assert_bounded(Devices::Cpu, [Place::Cpu; 2], false);
    assert_bounded(Devices::Cpu, [Place::Cpu; 2], true);
    assert_bounded(Devices::Sim(1), [Place::Cpu, Place::Device(0)], false);
    assert_bounded(Devices::Sim(1), [Place::Device(0), Place::Cpu], false);
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_buffers_pass_to_and_from_cuda_within_256_mib() {
    assert_bounded(Devices::Cuda(vec![0]), [Place::Cpu, Place::Device(0)], false);
    assert_bounded(Devices::Cuda(vec![0]), [Place::Device(0), Place::Cpu], false);
}

/// The first stage is soon freed, which must not let the second run ahead.
#[test]
fn a_bodys_pipeline_of_two_stages_is_bounded_too() {
    let _turn = TURN.lock();
    for declares_sum in [true, false] {
        let rt = Runtime::builder().devices(Devices::Cpu).threads(2).build().unwrap();
        let (sum, live) = (rt.zeros::<u8>(1).unwrap(), LIVE.load(Relaxed));
        PEAK.store(live, Relaxed);
        let total = sum.clone();
        let step = move |_| {
            let rt = total.runtime();
            let (first, second) = (rt.zeros::<u8>(BUFFER)?, rt.zeros::<u8>(BUFFER)?);
            rt.task(first.write()).cpu(|first| first[0] = 1).submit()?;
            rt.task((first.read(), second.write())).cpu(|(a, b)| b[0] = a[0]).submit()?;
            drop(first);
            let consumer = rt.task((second.read(), total.update())).cpu(|(second, total)| {
                std::thread::sleep(std::time::Duration::from_millis(1));
                total[0] += second[0];
            });
            consumer.submit()
        };
        let driver = rt.task(declares_sum.then(|| sum.update()));
        driver.cpu(move |_| (0..250).try_for_each(step)).submit().unwrap();
        rt.wait().unwrap();
        assert_eq!(sum.to_vec().unwrap(), [250]);
        assert!(
            PEAK.load(Relaxed) - live <= 256 << 20,
            "{} MiB",
            (PEAK.load(Relaxed) - live) >> 20
        );
    }
}
