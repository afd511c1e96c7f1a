//! A program's pipes, used so that few of its reads and writes cost a switch of threads.
//!
//! Most programs move 4 KiB at a time. A thread that blocked on their pipe would be woken for each of those.

use std::{
    fs,
    io::{self, Read, Write},
    os::fd::AsFd,
    sync::atomic::{AtomicBool, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, ioctl_fionbio, ioctl_fionread},
};

use crate::engine::Activity;

/// Pipes stay this small because the kernel limits one user's pipes in all, and all pods run as one user.
pub const CAPACITY: usize = 256 << 10;
const NAP: Duration = Duration::from_micros(500);
const MAX_NAPS: usize = 20;
const LONGEST_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// kmr's end of a pipe.
pub struct Pipe<'a, P> {
    pipe: P,
    activity: &'a Activity,
    /// Set when the program is gone. A process that left its group may hold the other end for ever.
    has_ended: &'a AtomicBool,
    /// How much of what the pipe held at that time is still to be read.
    left: Option<usize>,
    /// A program that prints little is never kept waiting.
    moved: usize,
    is_drained: bool,
}

impl<'a, P: AsFd> Pipe<'a, P> {
    pub fn new(pipe: P, activity: &'a Activity, has_ended: &'a AtomicBool) -> io::Result<Self> {
        enlarge(&pipe);
        Self::of_default_size(pipe, activity, has_ended)
    }

    pub fn of_default_size(pipe: P, activity: &'a Activity, has_ended: &'a AtomicBool) -> io::Result<Self> {
        ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe, activity, has_ended, left: None, moved: 0, is_drained: false })
    }
}

pub fn enlarge(_pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    {
        // A failure is harmless, since a pipe of the default size works too.
        _ = rustix::pipe::fcntl_setpipe_size(_pipe, CAPACITY);
    }
}

/// Waits a short while for one of `events`, and returns those that there are.
fn wait_for(pipe: &impl AsFd, events: PollFlags) -> io::Result<PollFlags> {
    let mut watched = [PollFd::new(pipe, events)];
    match poll(&mut watched, Some(&LONGEST_POLL)) {
        Ok(_) | Err(Errno::INTR) => Ok(watched[0].revents()),
        Err(error) => Err(error.into()),
    }
}

impl<P: Read + AsFd> Read for Pipe<'_, P> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.is_drained && self.moved > CAPACITY {
            sleep(NAP);
        }
        let count = loop {
            if self.left.is_none() && self.has_ended.load(Ordering::Acquire) {
                self.left = Some(ioctl_fionread(&self.pipe)? as usize);
            }
            if self.left == Some(0) {
                return Ok(0);
            }
            match self.pipe.read(into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => wait_for(&self.pipe, PollFlags::IN)?,
                outcome => break outcome?,
            };
        };
        self.left = self.left.map(|left| left.saturating_sub(count));
        self.moved += count;
        self.is_drained = count < into.len().min(CAPACITY / 4);
        self.activity.note().map(|()| count)
    }
}

impl<P: Write + AsFd> Write for Pipe<'_, P> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for _ in 0..MAX_NAPS {
            if ioctl_fionread(&self.pipe)? as usize + bytes.len().min(CAPACITY / 2) < CAPACITY {
                break;
            }
            sleep(NAP);
        }
        while !self.has_ended.load(Ordering::Acquire) {
            match self.pipe.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => wait_for(&self.pipe, PollFlags::OUT)?,
                outcome => return outcome,
            };
        }
        Err(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether all who could write to a pipe close it within `patience`.
pub fn closes_within(reader: &impl AsFd, patience: Duration) -> io::Result<bool> {
    let began = Instant::now();
    while !wait_for(reader, PollFlags::HUP)?.contains(PollFlags::HUP) {
        if began.elapsed() > patience {
            return Ok(false);
        }
        // On macOS, unread data ends each wait at once.
        sleep(NAP);
    }
    Ok(true)
}

/// The name of another process that holds a pipe, where the system tells.
pub fn holder_of(pipe: &impl AsFd) -> Option<String> {
    let link = format!("pipe:[{}]", rustix::fs::fstat(pipe).ok()?.st_ino);
    let own = std::process::id();
    let ids = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    ids.filter(|&id| id != own).find_map(|id| {
        let mut targets =
            fs::read_dir(format!("/proc/{id}/fd")).ok()?.flatten().flat_map(|fd| fs::read_link(fd.path()));
        targets.find(|target| target.as_os_str() == link.as_str())?;
        Some(fs::read_to_string(format!("/proc/{id}/comm")).ok()?.trim_end().to_owned())
    })
}
