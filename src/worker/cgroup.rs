//! What the kernel says about this container's memory, under cgroup v2 or v1.

use crate::system;

fn figure(candidates: [(&str, &str); 2]) -> Option<u64> {
    candidates.into_iter().find_map(|(file, name)| {
        let text = system::read_cgroup(file)?;
        text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
    })
}

/// How many processes it has killed for memory.
pub fn oom_kills() -> Option<u64> {
    figure([("memory.events", "oom_kill "), ("memory/memory.oom_control", "oom_kill ")])
}

/// In bytes, leaving out the page cache, which takes whatever is spare.
pub fn memory_in_use() -> Option<u64> {
    figure([("memory.stat", "anon "), ("memory/memory.stat", "total_rss ")])
}
