//! What a process takes from its machine: the wall clock, randomness, tasks and threads.
//!
//! The operator, the AppMaster and the worker get these only here, so that the simulation can supply its own.

#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod turns;

use std::path::PathBuf;

use jiff::Timestamp;
use tokio::{runtime::Handle, task::JoinHandle};

pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some(process) = simulated::Process::current() {
        return process.now();
    }
    Timestamp::now()
}

/// Bytes that nobody can guess.
pub fn random_bytes<const LENGTH: usize>() -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    #[cfg(test)]
    if simulated::Process::current().is_some() {
        fastrand::fill(&mut bytes);
        return bytes;
    }
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the system gives random bytes");
    bytes
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    #[cfg(test)]
    if let Some(process) = simulated::Process::current() {
        return process.spawn(work);
    }
    tokio::spawn(work)
}

/// Runs `work` on a thread of its own, where it may call [`block_on`].
pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    #[cfg(test)]
    if let Some(process) = simulated::Process::current() {
        return process.spawn(turns::in_turns(process.clone(), work));
    }
    tokio::task::spawn_blocking(work)
}

pub fn block_on<T>(runtime: &Handle, work: impl Future<Output = T>) -> T {
    #[cfg(test)]
    if simulated::Process::current().is_some() {
        return turns::block_on(work);
    }
    runtime.block_on(work)
}

/// The text of a file in which the kernel describes this process's container.
pub fn read_cgroup(file: &str) -> Option<String> {
    #[cfg(test)]
    if simulated::Process::current().is_some() {
        return None;
    }
    std::fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok()
}

/// Simulated processes share one allocator, which none of them should tune or trim.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn has_own_allocator() -> bool {
    #[cfg(test)]
    if simulated::Process::current().is_some() {
        return false;
    }
    true
}

/// kmr's folder in the user's cache.
pub fn cache_folder() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(stated.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("kmr"))
}

/// Asks for huge pages, which save most page faults, and most TLB misses when items are read out of order.
#[cfg(target_os = "linux")]
pub fn use_huge_pages<T>(vector: &mut Vec<T>) {
    const HUGE_PAGE: usize = 2 << 20;
    let room = vector.spare_capacity_mut().as_mut_ptr_range();
    // The first stretch keeps small pages, so that a small task stays small.
    let start = (room.start.addr() + HUGE_PAGE).next_multiple_of(HUGE_PAGE);
    let length = room.end.addr().saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range is inside the vector's allocation, and this advice changes no content.
        unsafe { libc::madvise(room.start.with_addr(start).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn use_huge_pages<T>(_: &mut Vec<T>) {}

/// Gives the memory past a vector's length back to the system, and keeps its capacity.
pub fn release_spare_pages<T>(vector: &mut Vec<T>) {
    /// No system has larger pages.
    const PAGE: usize = 64 << 10;
    let room = vector.spare_capacity_mut().as_mut_ptr_range();
    let start = room.start.addr().next_multiple_of(PAGE);
    let length = room.end.addr().saturating_sub(start) / PAGE * PAGE;
    if length > 0 {
        // SAFETY: the range is inside the vector's allocation, and holds none of its items.
        unsafe { libc::madvise(room.start.with_addr(start).cast(), length, libc::MADV_DONTNEED) };
    }
}

/// The machine's memory in bytes, or the container's if that has less.
pub fn memory() -> u64 {
    // SAFETY: the call only returns a number.
    let [pages, page_size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let limits = ["memory.max", "memory/memory.limit_in_bytes"].map(|file| read_cgroup(file)?.trim().parse().ok());
    limits.into_iter().flatten().fold(pages.max(0) as u64 * page_size.max(0) as u64, u64::min)
}
