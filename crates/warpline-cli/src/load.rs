//! `warpline load`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};
use warpline::device::Bytes;
use warpline::{Packing, Place, Runtime};
use warpline_io::Files;
use warpline_weights::{Info, Model, Shard, Weights};

use crate::failure::Result;
use crate::options::Options;
use crate::progress;
use crate::report::{self, Report};

/// Load a safetensors model onto the device
#[derive(clap::Args)]
pub struct Load {
    /// A .safetensors file, an index of shards, or a folder that holds either
    path: PathBuf,

    /// Load only the tensor with this name; may be repeated
    #[arg(long = "tensor", value_name = "NAME")]
    tensors: Vec<String>,

    /// Read each tensor back from the device, and print the CRC-32 of its bytes
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    options: Options,
}

impl Load {
    pub fn run(self) -> Result<()> {
        // Only the model knows its files.
        let (began, model) = (Instant::now(), Model::open(&self.path)?);
        let files =
            Files::new().reads([model.path()]).reads(model.shards().iter().map(Shard::path));
        let opening = began.elapsed();
        self.options.run(files, |rt, _| self.run_on(rt, model, opening))
    }

    fn run_on(&self, rt: &Runtime, mut model: Model, opening: Duration) -> Result<()> {
        let began = Instant::now();
        if !self.tensors.is_empty() {
            model = model.select(&self.tensors)?;
        }
        let place = rt.default_place();
        let weights = load(rt, &model, place)?;
        let report = Report { rt, place, spread: 1, time: opening + began.elapsed() };
        let sums = self.verify.then(|| weights.into_crc32(place)).transpose()?;

        let (tensors, bytes) = (model.tensors().len(), model.bytes());
        let crc32 = sums.map(|sums| Sums { model, sums });
        if self.options.json {
            return report.print_json(Loaded { tensors, bytes, crc32 });
        }
        crc32.as_ref().map_or(Ok(()), Sums::print)?;
        let bytes = format!("{bytes} ({})", Bytes(bytes as usize));
        report.print_table(&[("tensors", tensors.to_string()), ("bytes", bytes)])
    }
}

fn load(rt: &Runtime, model: &Model, place: Place) -> warpline_weights::Result<Weights> {
    let (done, total) = (AtomicU64::new(0), model.bytes());
    let add = |bytes| _ = done.fetch_add(bytes as u64, Relaxed);
    let job = || model.load_watched(rt, Packing::default().place(place), add);
    progress::with_polling("loading", || (done.load(Relaxed), total), job)
}

#[derive(Serialize)]
struct Loaded {
    tensors: usize,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    crc32: Option<Sums>,
}

/// Written straight out, since there may be millions.
struct Sums {
    model: Model,
    sums: Vec<u32>,
}

impl Sums {
    fn each(&self) -> impl Iterator<Item = (Info<'_>, &u32)> {
        self.model.tensors().zip(&self.sums)
    }

    fn print(&self) -> Result<()> {
        report::print_with(|out| {
            self.each().try_for_each(|(tensor, sum)| {
                let (name, dtype) = (tensor.name().escape_debug(), tensor.dtype());
                writeln!(out, "{sum:08x}  {name}  {dtype} {:?}", tensor.shape())
            })
        })
    }
}

impl Serialize for Sums {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_map(self.each().map(|(tensor, sum)| (tensor.name(), sum)))
    }
}
