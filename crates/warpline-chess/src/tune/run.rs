//! The epochs of a tune, and its checkpoints.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use warpline_fit::{Checkpoint, Progress, Trainer};

use super::{BadLabels, Fit, Result, Tuned};
use crate::ranks;

/// A checkpoint is due when the run has doubled in length, within these limits.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How a run ended.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a run makes only one")]
pub enum TuneOutcome {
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
        watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<TuneOutcome> {
        let save = save_to.map(|path| move |checkpoint: Checkpoint, _| Ok(checkpoint.save(path)?));
        self.run_saving(resume, save, watch)
    }

    /// The same as [`run`](Self::run), with a function in place of the path. It gets each checkpoint
    /// that is due, and whether that is the last. So it can let a run go on that cannot be saved.
    pub fn run_saving(
        &self,
        resume: Option<Checkpoint>,
        mut save: Option<impl FnMut(Checkpoint, bool) -> Result<()>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<TuneOutcome> {
        let mut save = |trainer: &mut Trainer<'_>, is_last| -> Result<()> {
            let Some(save) = &mut save else { return Ok(()) };
            let checkpoint = trainer.checkpoint()?;
            if self.rt.rank() == 0 {
                save(checkpoint, is_last).inspect_err(|error| self.rt.abort(error))?;
            }
            Ok(())
        };
        let mut trainer = match resume {
            Some(checkpoint) => self.training.resume(&self.objective, &self.start, checkpoint)?,
            None => self.training.start(&self.objective, &self.start)?,
        };
        let (began, mut due) = (Instant::now(), SHORTEST_WAIT);
        while let Some(progress) = trainer.epoch()? {
            let own = [watch(progress).is_break(), began.elapsed() >= due];
            let [is_stopped, is_due] = ranks::any(&self.rt, own)?;
            if is_stopped {
                return Ok(TuneOutcome::Stopped(trainer.checkpoint()?.into()));
            }
            if is_due {
                save(&mut trainer, false)?;
                due = began.elapsed() + began.elapsed().min(LONGEST_WAIT);
            }
        }
        save(&mut trainer, true)?;
        let tuned = self.summarise(&trainer)?;
        if self.must_beat.is_some_and(|most| tuned.after.training >= most) {
            return Err(BadLabels::UNPREDICTABLE.into());
        }
        Ok(TuneOutcome::Tuned(tuned))
    }

    /// This run before its first epoch, to [tell it from others](Checkpoint::check_same_run). All ranks
    /// call this.
    pub fn first_checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.training.start(&self.objective, &self.start)?.checkpoint()?)
    }
}
