//! `--checkpoint` and `--resume`.

use std::path::PathBuf;

use warpline::Runtime;
use warpline_chess::TuneError;
use warpline_fit::Checkpoint;
use warpline_io::{Files, Output, is_same_file, is_stream};

use super::outputs::write_fallback;
use super::warn;
use crate::failure::{Failure, Result, name};
use crate::outputs::Outputs;

#[derive(clap::Args)]
pub struct Checkpoints {
    /// Save the run here every so often, at its end and on Ctrl-C
    #[arg(long = "checkpoint", value_name = "FILE")]
    path: Option<PathBuf>,

    /// Go on from this checkpoint. The files and the flags must be those of its run, but for --epochs
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
}

impl Checkpoints {
    /// A checkpoint may replace the one that is resumed.
    pub fn add_to(&self, files: Files) -> Result<Files> {
        if self.path.as_deref().is_some_and(is_stream) {
            let cause = "it is replaced many times, so it must be a regular file".into();
            return Err(Failure::Flag { flag: "--checkpoint", cause });
        }
        Ok(files.updated(&self.resume, Checkpoint::KIND).writes(&self.path, Checkpoint::KIND))
    }

    /// `epochs` is the value of `--epochs`.
    pub fn resumed(&self, epochs: Option<u64>) -> Result<Option<Checkpoint>> {
        let Some(path) = &self.resume else { return Ok(None) };
        let checkpoint = Checkpoint::load(path)?;
        match (checkpoint.epochs(), epochs) {
            (done, Some(wanted)) if done > wanted => {
                Err(Failure::BeyondEpochs { file: name(path), done, wanted })
            }
            _ => Ok(Some(checkpoint)),
        }
    }

    /// Fails if saving would replace a checkpoint that is not this run's, which shows only once the
    /// positions are read. All ranks call this.
    pub fn check_replaced(
        &self,
        rt: &Runtime,
        own: impl FnOnce() -> Result<Checkpoint>,
    ) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let is_resumed = self.resume.as_ref().is_some_and(|resume| is_same_file(resume, path));
        let is_taken = !is_resumed && path.metadata().is_ok_and(|found| found.len() > 0);
        if rt.all_gather(u8::from(is_taken))?[0] == 0 {
            return Ok(());
        }
        let own = own()?;
        if rt.rank() > 0 {
            return Ok(());
        }
        let old =
            Checkpoint::load(path).map_err(|why| Failure::OtherCheckpoint(why.to_string()))?;
        let other = |why| Failure::OtherCheckpoint(format!("{}: {why}", name(path)));
        old.check_same_run(&own).map_err(other)
    }

    /// What saves the run as it goes. A full disk does not end it, since the weights may still find room.
    pub fn saver(
        &self,
        outputs: &mut Outputs,
        warnings: &mut Vec<String>,
    ) -> Option<impl FnMut(Checkpoint, bool) -> Result<(), TuneError>> {
        let (path, mut has_warned) = (self.path.as_ref()?, false);
        Some(move |checkpoint: Checkpoint, is_last| {
            if is_last {
                outputs.write(|| Ok(checkpoint.save_to(&Output::new(path)?)?));
            } else if let Err(cause) = checkpoint.save(path)
                && !std::mem::replace(&mut has_warned, true)
            {
                warnings.push(warn(format!("{cause}; the tune goes on, and will try again")));
            }
            Ok(())
        })
    }

    /// Without `--checkpoint`, or if that fails, it gets a free name like that of the `weights`.
    pub fn save_stopped(
        &self,
        outputs: &mut Outputs,
        checkpoint: &Checkpoint,
        weights: PathBuf,
    ) -> Option<PathBuf> {
        let save = |output: &Output| Ok(checkpoint.save_to(output)?);
        let named = self.path.as_ref().and_then(|path| outputs.write(|| save(&Output::new(path)?)));
        named.or_else(|| write_fallback(outputs, &weights.with_extension("checkpoint"), save))
    }
}
