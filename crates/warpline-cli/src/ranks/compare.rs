//! Making sure that all ranks have one job. Ranks whose options or inputs differ would blend them
//! into a wrong answer.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::hash::Hash;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use warpline::Runtime;
use xxhash_rust::xxh3::Xxh3;

use super::arguments::Arguments;
use super::check_readable_by_all;
use crate::failure::{Failure, Result, name};

/// The digest of a file that is absent, or that another rank reads in this one's stead.
const NONE: u64 = 0;

/// Fails on all ranks unless they agree. Inputs count by their contents, and not by their names.
pub fn check(rt: &Runtime, arguments: &Arguments, inputs: &[&Path]) -> Result<()> {
    agree(rt, "the version of warpline", env!("CARGO_PKG_VERSION"))?;
    agree(rt, "the command", &arguments.command)?;
    for (option, values) in &arguments.options {
        let place = |value: &OsString| inputs.iter().position(|input| input.as_os_str() == value);
        let values = values.iter().map(|value| place(value).ok_or(value));
        agree(rt, option, Vec::from_iter(values))?;
    }
    agree(rt, "the number of input files", inputs.len())?;
    inputs.iter().try_for_each(|path| check_file(rt, path))
}

/// Fails on all ranks unless they have the same value.
pub fn agree(rt: &Runtime, what: &str, own: impl Hash) -> Result<()> {
    match first_to_differ(&rt.all_gather(digest(own))?) {
        Some(rank) => Err(Failure::OtherJob { rank, what: what.into() }),
        None => Ok(()),
    }
}

/// Ranks on a shared file system see one file, and need not read it. Otherwise one rank reads each copy.
fn check_file(rt: &Runtime, path: &Path) -> Result<()> {
    let unreadable = |cause| Failure::Unreadable { file: name(path), cause };
    check_readable_by_all(path)?;
    let found = path.metadata();
    let copies = rt.all_gather(found.as_ref().map_or(NONE, identity))?;
    if first_to_differ(&copies).is_none() {
        // If no rank has the file, the command will say so.
        return Ok(());
    }
    found.map_err(unreadable)?;
    let reader = |copy: &u64| copies.iter().position(|other| other == copy).unwrap_or(0);
    let is_reader = reader(&copies[rt.rank()]) == rt.rank();
    let own = if is_reader { contents(path).map_err(unreadable)? } else { NONE };
    let read = rt.all_gather(own)?;
    match first_to_differ(&Vec::from_iter(copies.iter().map(|copy| read[reader(copy)]))) {
        Some(rank) => {
            Err(Failure::OtherJob { rank, what: format!("the contents of {}", name(path)) })
        }
        None => Ok(()),
    }
}

/// Identifies a file across machines. The device number is left out, since each machine has its
/// own. No copy keeps the ctime.
fn identity(file: &Metadata) -> u64 {
    digest((
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ))
}

fn contents(path: &Path) -> io::Result<u64> {
    let mut hasher = Xxh3::new();
    io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    Ok(hasher.digest())
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest()
}

fn first_to_differ(digests: &[u64]) -> Option<usize> {
    digests.iter().position(|&digest| digest != digests[0])
}
