//! Printing a result, for people or as JSON.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use serde_json::{Map, Value, json};
use warpline::device::DeviceId;
use warpline::{Place, Runtime};

use crate::failure::{Failure, Result};

pub struct Report<'a> {
    pub rt: &'a Runtime,
    pub place: Place,
    pub time: Duration,
}

/// A place as `--device` names it.
pub fn place_name(rt: &Runtime, place: Place) -> String {
    let Place::Device(index) = place else { return "cpu".into() };
    match rt.devices()[index].id() {
        DeviceId::Sim(_) => format!("sim:{}", rt.devices().len()),
        id => id.to_string(),
    }
}

impl Report<'_> {
    /// Prints the keys that every result has, and the command's own.
    pub fn print_json(&self, own: Value) -> Result<()> {
        let stats: Map<_, _> =
            self.rt.stats().named().map(|(name, count)| (name.into(), count.into())).collect();
        let mut all = json!({ "device": place_name(self.rt, self.place), "seconds": self.time.as_secs_f64() });
        for (key, value) in own.as_object().into_iter().flatten() {
            all[key] = value.clone();
        }
        all["stats"] = stats.into();
        print(&format!("{all}\n"))
    }

    pub fn print_table(&self, own: &[(&str, String)]) -> Result<()> {
        let shared = [
            ("device", place_name(self.rt, self.place)),
            ("seconds", format!("{:.3}", self.time.as_secs_f64())),
        ];
        print(
            &own.iter()
                .chain(&shared)
                .map(|(key, value)| format!("{key:<9} {value}\n"))
                .collect::<String>(),
        )
    }
}

/// A reader that has seen enough, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Stdout(error)),
        _ => Ok(()),
    }
}
