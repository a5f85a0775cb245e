//! Keeping within a limit on address space, such as `ulimit -v`.
//!
//! A worker touches little memory but maps much: its stack, an allocator arena, and the scratch
//! space of a matrix product. Failing to map the scratch aborts the process. So the workers are
//! limited to what fits in a fraction of the limit, and what they have yet to map is reserved for
//! them.

use std::cell::OnceCell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::graph::STACK_BYTES;

/// A stack, and the arena that glibc reserves for a thread.
const THREAD_BYTES: u64 = STACK_BYTES as u64 + (64 << 20);

/// A runtime's workers take at most `1 / SHARE` of the remaining address space.
const SHARE: u64 = 3;

/// Across all runtimes: workers planned, workers started, and threads that have mapped their
/// scratch.
static PLANNED: AtomicU64 = AtomicU64::new(0);
static STARTED: AtomicU64 = AtomicU64::new(0);
static WITH_SCRATCH: AtomicU64 = AtomicU64::new(0);

/// Adds to one of those counters until it is dropped.
pub(crate) struct Counted(&'static AtomicU64, u64);

impl Counted {
    pub fn planned_workers(count: usize) -> Self {
        Self::new(&PLANNED, count as u64)
    }

    pub fn started_worker() -> Self {
        Self::new(&STARTED, 1)
    }

    fn new(total: &'static AtomicU64, count: u64) -> Self {
        total.fetch_add(count, Relaxed);
        Self(total, count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// How many of the `wanted` workers fit in the address space, and at least one.
pub(crate) fn affordable_workers(wanted: usize) -> usize {
    let most = address_space_left().map(|left| left / SHARE / (THREAD_BYTES + scratch_bytes()));
    most.map_or(wanted, |most| wanted.min(most as usize).max(1))
}

/// The bytes that data may still map, if the process has a limit.
pub fn address_space_left() -> Option<u64> {
    let unmapped = unmapped()?;
    let lacking = |have: &AtomicU64| PLANNED.load(Relaxed).saturating_sub(have.load(Relaxed));
    // One more for the program's own threads, and for small allocations.
    let threads = (lacking(&STARTED) + 1) * THREAD_BYTES;
    Some(unmapped.saturating_sub(threads + lacking(&WITH_SCRATCH) * scratch_bytes()))
}

/// Calls `map` once on each thread. It maps that thread's scratch, for which no room is reserved
/// from then on.
#[inline]
pub fn map_scratch_once(map: impl FnOnce()) {
    thread_local! {
        static SCRATCH: OnceCell<Counted> = const { OnceCell::new() };
    }
    SCRATCH.with(|scratch| {
        scratch.get_or_init(|| {
            map();
            Counted::new(&WITH_SCRATCH, 1)
        });
    });
}

/// Matrix products pack their operands into twice the size of the last-level caches, and need more
/// for transposing tiles.
fn scratch_bytes() -> u64 {
    static CACHES: LazyLock<u64> = LazyLock::new(|| last_level_caches().unwrap_or(0).max(16 << 20));
    2 * *CACHES + (32 << 20)
}

fn last_level_caches() -> Option<u64> {
    let cpus = std::fs::read_dir("/sys/devices/system/cpu").ok()?.flatten();
    let share = |cpu: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(cpu.path().join("cache/index3").join(name)).ok();
        let kib: u64 = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        let mask = read("shared_cpu_map")?;
        let sharers = mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones);
        (kib << 10).checked_div(sharers.sum::<u32>().into())
    };
    Some(cpus.filter_map(share).sum())
}

/// What `ulimit -v` and `ulimit -d` leave.
#[cfg(target_os = "linux")]
fn unmapped() -> Option<u64> {
    let left = |(resource, column)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is writable, and the other call only reads a setting.
        let page = unsafe {
            libc::getrlimit(resource, &mut limit);
            libc::sysconf(libc::_SC_PAGESIZE) as u64
        };
        let limit = Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)?;
        let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages: u64 = sizes.split_whitespace().nth(column)?.parse().ok()?;
        Some(limit.saturating_sub(pages * page))
    };
    [(libc::RLIMIT_AS, 0), (libc::RLIMIT_DATA, 5)].into_iter().filter_map(left).min()
}

#[cfg(not(target_os = "linux"))]
fn unmapped() -> Option<u64> {
    None
}
