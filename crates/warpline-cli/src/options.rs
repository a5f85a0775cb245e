//! The flags that commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use warpline::device::Bytes;
use warpline::{Builder, Devices, Runtime};
use warpline_io::Files;

use crate::failure::Result;
use crate::outputs::Outputs;
use crate::{ranks, report, trace};

#[derive(clap::Args)]
#[command(next_help_heading = "Runtime")]
pub struct Options {
    /// auto, cpu, cuda, cuda:0,1 or sim:N. auto uses a GPU if there is one and the job gains from it
    #[arg(long, default_value = "auto")]
    pub device: Devices,

    /// CPU threads [default: one for each core, or a rank's share of them]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The budget for data on each device, such as 512KiB or 4GiB [default: 90% of what is free]
    #[arg(long, value_name = "SIZE")]
    device_memory: Option<Bytes>,

    /// Write a timeline of the tasks and copies here, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Let an output replace a file of another kind or the checkpoint of another run, but never an
    /// input; and let a tune go on with labels or weights that it would refuse
    #[arg(long)]
    pub force: bool,

    /// Under mpirun or srun, run this as a job of its own on each rank, and not as one that they share
    #[arg(long)]
    independent: bool,

    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Options {
    /// Runs a command once its `files` have passed the rule for outputs, and then writes its trace.
    pub fn run(
        &self,
        files: Files,
        command: impl FnOnce(&Runtime, &mut Outputs) -> Result<()>,
    ) -> Result<()> {
        let Some(rt) = &ranks::runtime(self.builder(), &files)? else { return Ok(()) };
        let files = files.writes(&self.trace, trace::KIND);
        if report::is_rank_zero() {
            files.check(self.force)?;
            if files.outputs().any(warpline_io::is_stdout) {
                report::move_to_stderr();
            }
        }
        let mut outputs = Outputs::default();
        let job = command(rt, &mut outputs);
        match self.trace() {
            Some(path) if job.is_ok() => _ = outputs.write(|| trace::write(rt, path)),
            // It shows what a failed job did, but the job's failure is the one to report.
            Some(path) if rt.stats().tasks > 0 => {
                Outputs::default().write(|| trace::write(rt, path));
            }
            _ => {}
        }
        outputs.finish(job)
    }

    fn builder(&self) -> Builder {
        let mut builder =
            Runtime::builder().devices(self.device.clone()).trace(self.trace().is_some());
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.get());
        }
        if let Some(Bytes(budget)) = self.device_memory {
            builder = builder.device_memory(budget);
        }
        builder
    }

    fn trace(&self) -> Option<&Path> {
        self.trace.as_deref().filter(|_| report::is_rank_zero())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Precision {
    F64,
    F32,
}

#[derive(clap::Args)]
pub struct Tiles {
    /// The size of the tiles [default: what suits the device and the job]
    #[arg(long, value_name = "T")]
    tile: Option<NonZeroUsize>,
}

impl Tiles {
    pub fn size(&self) -> Option<usize> {
        self.tile.map(usize::from)
    }
}
