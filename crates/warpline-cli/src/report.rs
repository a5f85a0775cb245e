//! Printing a result, for people or as JSON.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Map, Value};
use warpline::device::{Device, DeviceId};
use warpline::{Place, Runtime};
use warpline_io::escaped;

use crate::failure::{Failure, Result};

static IS_ON_STDERR: AtomicBool = AtomicBool::new(false);
static IS_TRUNCATED: AtomicBool = AtomicBool::new(false);

pub struct Report<'a> {
    pub rt: &'a Runtime,
    pub place: Place,
    /// How many devices were used, from `place` on.
    pub spread: usize,
    pub time: Duration,
}

impl<'a> Report<'a> {
    /// For a job that chose its own place: it ran on the devices that were sent data.
    pub fn of_used_devices(rt: &'a Runtime, time: Duration) -> Self {
        // Listing the devices would start the driver.
        let devices = if rt.stats().bytes_to_device > 0 { rt.devices() } else { Vec::new() };
        let is_used = |device: &Device| device.stats().bytes_to_device > 0;
        match devices.iter().position(is_used).zip(devices.iter().rposition(is_used)) {
            Some((first, last)) => {
                Self { rt, place: Place::Device(first), spread: last + 1 - first, time }
            }
            None => Self { rt, place: Place::Cpu, spread: 1, time },
        }
    }

    /// Where the job ran, as `--device` names it.
    fn device(&self) -> String {
        let Place::Device(first) = self.place else { return "cpu".into() };
        let devices = self.rt.devices();
        let ordinal = |device: &Device| match device.id() {
            DeviceId::Cuda(ordinal) => Some(ordinal.to_string()),
            _ => None,
        };
        match devices.iter().skip(first).take(self.spread).map(ordinal).collect::<Option<Vec<_>>>()
        {
            Some(ordinals) => format!("cuda:{}", ordinals.join(",")),
            None => format!("sim:{}", devices.len()),
        }
    }

    /// Prints the keys that every result has, and the command's own. All ranks call this.
    pub fn print_json(&self, own: impl Serialize) -> Result<()> {
        #[derive(Serialize)]
        struct All<T> {
            device: String,
            seconds: f64,
            #[serde(flatten)]
            own: T,
            #[serde(flatten)]
            cluster: Map<String, Value>,
            stats: Map<String, Value>,
        }
        let (rt, traffic) = (self.rt, self.rt.traffic());
        let stats = sum_over_ranks(rt, rt.stats().named())?;
        let sent = [("messages", traffic.messages_sent), ("bytes", traffic.bytes_sent)];
        let mut cluster = Map::new();
        if rt.ranks() > 1 {
            let mut sent = sum_over_ranks(rt, sent.into_iter())?;
            sent.insert("all_reduces".into(), traffic.all_reduces.into());
            cluster.extend([("ranks".into(), rt.ranks().into()), ("traffic".into(), sent.into())]);
        }
        let (device, seconds) = (self.device(), self.time.as_secs_f64());
        print_with(|out| {
            let mut json = serde_json::Serializer::with_formatter(&mut *out, WithoutControls);
            All { device, seconds, own, cluster, stats }.serialize(&mut json)?;
            writeln!(out)
        })
    }

    pub fn print_table(&self, own: &[(&str, String)]) -> Result<()> {
        let shared =
            [("device", self.device()), ("seconds", format!("{:.3}", self.time.as_secs_f64()))];
        let ranks = (self.rt.ranks() > 1).then(|| ("ranks", self.rt.ranks().to_string()));
        print(
            &own.iter()
                .chain(&ranks)
                .chain(&shared)
                .map(|(key, value)| format!("{key:<9} {value}\n"))
                .collect::<String>(),
        )
    }
}

/// JSON lets DEL and the C1 controls stand in a string, and terminals act on those too.
struct WithoutControls;

impl Formatter for WithoutControls {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut rest = text;
        while let Some((at, control)) = rest.char_indices().find(|(_, it)| it.is_control()) {
            write!(out, "{}\\u{:04x}", &rest[..at], u32::from(control))?;
            rest = &rest[at + control.len_utf8()..];
        }
        out.write_all(rest.as_bytes())
    }
}

/// The sums of all ranks' counts, but the highest of their peaks.
fn sum_over_ranks(
    rt: &Runtime,
    counts: impl Iterator<Item = (&'static str, u64)>,
) -> Result<Map<String, Value>> {
    let combine = |(name, own): (&str, u64)| {
        let all = rt.all_gather(own)?.into_iter();
        let count = if name.starts_with("peak_") { all.max().unwrap_or(own) } else { all.sum() };
        Ok((name.into(), count.into()))
    };
    counts.map(combine).collect()
}

/// A line on stderr, from rank 0 alone. With no stderr to write to, the exit status still tells.
///
/// Any part of it may quote a file, so only its line breaks and tabs stay as they are.
pub fn note(line: impl Display) {
    if is_rank_zero() {
        let safe = |line: &str| Vec::from_iter(line.split('\t').map(escaped)).join("\t");
        let lines = Vec::from_iter(line.to_string().split('\n').map(safe));
        let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
    }
}

/// For a command that writes an output to stdout.
pub fn move_to_stderr() {
    IS_ON_STDERR.store(true, Relaxed);
}

pub fn print(text: &str) -> Result<()> {
    print_with(|out| out.write_all(text.as_bytes()))
}

/// A reader that has seen enough, as `head` does, is no failure. Only rank 0 prints.
pub fn print_with(
    write: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> io::Result<()>,
) -> Result<()> {
    if !is_rank_zero() {
        return Ok(());
    }
    let mut out: BufWriter<Box<dyn Write>> = match IS_ON_STDERR.load(Relaxed) {
        true => BufWriter::new(Box::new(io::stderr())),
        false => BufWriter::new(Box::new(io::stdout())),
    };
    match write(&mut out)
        .and_then(|()| out.flush())
        .inspect_err(|_| IS_TRUNCATED.store(true, Relaxed))
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Stdout(error)),
        _ => Ok(()),
    }
}

/// Whether some of what this process printed could not be written.
pub fn is_truncated() -> bool {
    IS_TRUNCATED.load(Relaxed)
}

/// Whether this process is the one that prints and writes.
pub fn is_rank_zero() -> bool {
    crate::ranks::launch().is_none_or(|launch| launch.rank == 0)
}
