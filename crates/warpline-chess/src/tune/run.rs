//! The epochs of a tune, and its checkpoints.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use warpline_fit::{Checkpoint, Progress, Trainer};

use super::{Fit, Result, Tuned};
use crate::ranks;

/// A checkpoint is due when the run has doubled in length, within these limits.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How a run ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It ran to its end.
    Tuned(Tuned),
    /// It was told to stop. The checkpoint has not been saved.
    Stopped(Box<Checkpoint>),
}

impl Fit {
    /// Trains from the start, or from a checkpoint of a fit with the same positions and settings.
    ///
    /// `watch` is called after each epoch, and may stop the run. A checkpoint is saved to `save_to`
    /// at the end, and along the way at least every 30 seconds or every epoch, whichever is longer.
    /// Of several ranks, any may stop them all. All give the same arguments, and rank 0 alone saves.
    pub fn run(
        &self,
        resume: Option<Checkpoint>,
        save_to: Option<&Path>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        let mut trainer = match resume {
            Some(checkpoint) => self.training.resume(&self.objective, &self.start, checkpoint)?,
            None => self.training.start(&self.objective, &self.start)?,
        };
        let (began, mut due) = (Instant::now(), SHORTEST_WAIT);
        while let Some(progress) = trainer.epoch()? {
            let own = [watch(progress).is_break(), began.elapsed() >= due];
            let [is_stopped, is_due] = ranks::any(&self.rt, own)?;
            if is_stopped {
                return Ok(Outcome::Stopped(trainer.checkpoint()?.into()));
            }
            if let Some(path) = save_to.filter(|_| is_due) {
                self.save(&mut trainer, path)?;
                due = began.elapsed() + began.elapsed().min(LONGEST_WAIT);
            }
        }
        if let Some(path) = save_to {
            self.save(&mut trainer, path)?;
        }
        Ok(Outcome::Tuned(self.review(&trainer)?))
    }

    fn save(&self, trainer: &mut Trainer<'_>, path: &Path) -> Result<()> {
        let checkpoint = trainer.checkpoint()?;
        if self.rt.rank() == 0 {
            checkpoint.save(path).inspect_err(|error| self.rt.abort(error))?;
        }
        Ok(())
    }
}
