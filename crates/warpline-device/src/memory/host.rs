//! How much memory the host has left.
//!
//! This reads the files itself. `sysinfo` counts a control group's page cache as used, so it would
//! refuse a job for having read its input. `procfs` reads no limits.

use std::path::Path;

/// The bytes that this process can still fill without swap, if the system says. The page cache
/// counts as free.
pub fn available_host_memory() -> Option<u64> {
    available(Path::new("/"))
}

/// The least that the machine and the process's control groups have left, going by the `proc`
/// and `sys` folders under `root`. `None` on systems without them.
fn available(root: &Path) -> Option<u64> {
    let machine = keyed(&text(&root.join("proc/meminfo")), "MemAvailable:").map(|kib| kib << 10);
    let memberships = text(&root.join("proc/self/cgroup"));
    let groups = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let files = match controllers {
            "" => &CGROUP_V2,
            _ if controllers.split(',').any(|name| name == "memory") => &CGROUP_V1,
            _ => return None,
        };
        // A parent's limit binds too, and a container may see only the top of the path.
        let mount = root.join(files.mount);
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(|group| files.headroom(&mount.join(group)))
            .min()
    });
    groups.chain(machine).min()
}

/// Where one version of control groups keeps its memory figures.
struct Cgroup {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// Keys in `memory.stat` for the page cache, which counts as used but is given up on demand.
    cache: [&'static str; 2],
}

const CGROUP_V1: Cgroup = Cgroup {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};

const CGROUP_V2: Cgroup = Cgroup {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

impl Cgroup {
    /// `None` if the group has no limit.
    fn headroom(&self, group: &Path) -> Option<u64> {
        let number = |name| text(&group.join(name)).trim().parse::<u64>().ok();
        let limit = number(self.limit)?;
        let stat = text(&group.join("memory.stat"));
        let cache = self.cache.iter().filter_map(|key| keyed(&stat, key)).sum();
        let held = number(self.usage).unwrap_or(0).saturating_sub(cache);
        Some(limit.saturating_sub(held))
    }
}

fn text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number after `key` on the line that starts with it.
fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == key)?;
        words.next()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMINFO: (&str, &str) = ("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:  8 kB\n");

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        available(root.path())
    }

    #[test]
    fn without_a_limit_the_machine_decides() {
        assert_eq!(available_with(&[]), None);
        let files =
            [MEMINFO, ("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "max\n")];
        assert_eq!(available_with(&files), Some(8192));
    }

    #[test]
    fn a_parent_groups_limit_binds_and_its_page_cache_is_free() {
        let files = [
            MEMINFO,
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.max", "1000\n"),
            ("sys/fs/cgroup/job/memory.current", "900\n"),
            ("sys/fs/cgroup/job/memory.stat", "inactive_file 500\nactive_file 100\n"),
        ];
        assert_eq!(available_with(&files), Some(700));
    }

    #[test]
    fn what_sibling_groups_hold_counts_against_the_parents_limit() {
        let files = [
            MEMINFO,
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/step/memory.current", "100\n"),
            ("sys/fs/cgroup/job/memory.max", "1000\n"),
            ("sys/fs/cgroup/job/memory.current", "800\n"),
        ];
        assert_eq!(available_with(&files), Some(200));
    }

    #[test]
    fn a_container_finds_its_version_1_limit_at_the_top_of_the_mount() {
        let files = [
            MEMINFO,
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "400\n"),
        ];
        assert_eq!(available_with(&files), Some(600));
    }
}
