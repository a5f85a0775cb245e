//! How far reading has come.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

/// Counts the bytes that have been read, and reports them to a callback.
pub struct ByteProgress<'a> {
    /// Held during a report, so that reports never go back.
    done: Mutex<u64>,
    total: u64,
    report: &'a (dyn Fn(u64, u64) + Sync),
}

impl<'a> ByteProgress<'a> {
    pub fn new(total: u64, report: &'a (dyn Fn(u64, u64) + Sync)) -> Self {
        Self { done: Mutex::new(0), total, report }
    }

    pub fn add(&self, bytes: u64) {
        let mut done = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        *done = self.total.min(*done + bytes);
        (self.report)(*done, self.total);
    }
}

pub(super) struct CountingReader<'a>(pub File, pub Option<&'a ByteProgress<'a>>);

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.inspect(|meter| meter.add(count as u64));
        Ok(count)
    }
}
