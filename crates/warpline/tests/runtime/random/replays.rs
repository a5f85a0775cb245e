//! Recording stretches of a program, and replaying them.

use warpline::{Error, Graph};

use super::model::{Effect, Health};
use super::operands::Held;
use super::program::{Program, Verdict};
use super::task::Via;

const MOST_GRAPHS: usize = 3;
/// Keeps replays within recordings from doubling their size again and again.
const MOST_NESTED_TASKS: usize = 40;

pub struct Recorded {
    graph: Graph,
    effects: Vec<Effect>,
}

impl Program<'_> {
    pub fn record(&mut self, held: &[Held<'_>]) -> Verdict {
        let mut own: Vec<_> = held.iter().filter(|held| !held.is_borrowed).cloned().collect();
        // Only the graph will keep this one alive.
        own.push(self.new_datum());
        let cpu_share = [0, 20, 50, 100][self.rng.usize(..4)];
        let usual_share = std::mem::replace(&mut self.cpu_share, cpu_share);
        self.recording = Some(Vec::new());
        let graph = self.rt.record(|recorder| {
            (0..self.rng.u8(..12)).for_each(|_| self.add(&mut own, Via::Recorder(recorder)));
            Ok::<_, Error>(())
        });
        self.cpu_share = usual_share;
        let effects = self.recording.take().unwrap();
        match graph {
            Ok(graph) => self.graphs.push(Recorded { graph, effects }),
            Err(error) => _ = self.compare("a recording", Err(error), (), Health::SOUND)?,
        }
        if self.graphs.len() > MOST_GRAPHS {
            self.graphs.remove(0);
        }
        Ok(())
    }

    fn add(&mut self, held: &mut Vec<Held<'_>>, via: Via<'_, '_>) {
        let any = self.rng.usize(..held.len());
        match self.rng.u8(..16) {
            0 => held.extend(held[any].split(&mut self.rng)),
            1 | 2 => _ = self.submit_like(held, via, true),
            3 => self.submit_reducers(held, via),
            4 => _ = self.replay(),
            5 => self.record_upload(held),
            6..9 => self.submit_on_collection(held, via),
            _ => self.submit_one(held, via),
        }
    }

    /// Replays a graph a few times, and may drop it at once.
    pub fn replay_some(&mut self) {
        let Some(index) = self.any_graph() else { return };
        match self.rng.u64(1..4) {
            count if self.rng.bool() => _ = self.replay_at(index, count),
            count => (0..count).for_each(|_| _ = self.replay_at(index, 1)),
        }
        if self.rng.u8(..6) == 0 {
            self.graphs.remove(index);
        }
    }

    /// Replays a graph once. Returns how many of its tasks are for a device.
    pub fn replay(&mut self) -> u64 {
        self.any_graph().map_or(0, |index| self.replay_at(index, 1))
    }

    fn any_graph(&mut self) -> Option<usize> {
        self.rng.choice(0..self.graphs.len())
    }

    fn replay_at(&mut self, index: usize, count: u64) -> u64 {
        let Recorded { graph, effects } = &self.graphs[index];
        let passes = Vec::from_iter((0..count).flat_map(|_| effects.iter().cloned()));
        match &mut self.recording {
            Some(_) if passes.len() > MOST_NESTED_TASKS => return 0,
            Some(outer) => outer.extend(passes),
            None => self.model.replay(&passes),
        }
        let before = self.rt.stats().tasks;
        graph.replay_times(count);
        self.tally.replayed_tasks += self.rt.stats().tasks - before;
        effects.iter().filter(|effect| effect.is_on_device).count() as u64
    }
}
