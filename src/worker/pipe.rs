//! A program's pipes, used so that few of its reads and writes cost a switch of threads.
//!
//! Most programs move 4 KiB at a time. A thread that blocked on their pipe would be woken for each of those.

use std::{
    io::{self, Read, Write},
    os::fd::AsFd,
    thread::sleep,
    time::Duration,
};

use rustix::{io::ioctl_fionread, pipe::fcntl_setpipe_size};

use crate::engine::Pulse;

/// The kernel limits the pipes of a user, and all pods are one user.
const CAPACITY: usize = 256 << 10;
const NAP: Duration = Duration::from_micros(500);
const MAX_NAPS: usize = 20;

pub struct Pipe<'a, P> {
    pipe: P,
    pulse: &'a Pulse,
    /// A program that prints little is never kept waiting.
    moved: usize,
    is_drained: bool,
}

impl<'a, P: AsFd> Pipe<'a, P> {
    pub fn new(pipe: P, pulse: &'a Pulse) -> Self {
        // The default size works too.
        _ = fcntl_setpipe_size(&pipe, CAPACITY);
        Self { pipe, pulse, moved: 0, is_drained: false }
    }
}

impl<P: Read> Read for Pipe<'_, P> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.is_drained && self.moved > CAPACITY {
            sleep(NAP);
        }
        let count = self.pipe.read(into)?;
        (self.moved, self.is_drained) = (self.moved + count, count < into.len().min(CAPACITY / 4));
        self.pulse.beat().map(|()| count)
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
        self.pipe.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
