//! What the kernel says about this container's memory, under cgroup v2 or v1.

use crate::system;

fn figure(candidates: [(&str, &str); 2]) -> Option<u64> {
    candidates.into_iter().find_map(|(file, name)| {
        let text = system::read_cgroup(file)?;
        text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
    })
}

/// How many of the container's processes the kernel has killed for lack of memory.
pub fn oom_kills() -> Option<u64> {
    figure([("memory.events", "oom_kill "), ("memory/memory.oom_control", "oom_kill ")])
}

/// The container's memory in bytes, without the page cache, which takes whatever is spare.
pub fn memory_in_use() -> Option<u64> {
    figure([("memory.stat", "anon "), ("memory/memory.stat", "total_rss ")])
}
