//! What a program's data would hold if its steps ran one by one.

use std::ops::Range;

use super::step::{Output, Step};

/// A rectangle of one datum.
#[derive(Clone, Debug)]
pub struct Area {
    pub datum: usize,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Area {
    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        // An empty datum still counts as one thing.
        let (both_empty, same) = (self.is_empty() && other.is_empty(), self.datum == other.datum);
        same && (both_empty || meet(&self.rows, &other.rows) && meet(&self.cols, &other.cols))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() || self.cols.is_empty()
    }

    /// Where the elements lie in the datum, column by column.
    fn indices(&self, pitch: usize) -> impl Iterator<Item = usize> {
        self.cols.clone().flat_map(move |col| self.rows.clone().map(move |row| col * pitch + row))
    }
}

/// What one task does, each time that it runs.
#[derive(Clone)]
pub struct Effect {
    pub step: Step,
    pub inputs: Vec<Area>,
    pub outputs: Vec<Area>,
    /// The task's number, if it fails.
    pub failure: Option<u32>,
    pub may_be_batched: bool,
    pub is_on_device: bool,
    pub has_collection: bool,
    /// It only sends its inputs to a device, which a replay counts as writing them.
    pub is_upload: bool,
}

impl Effect {
    /// That of a step on the host that succeeds.
    pub fn new(step: Step, inputs: Vec<Area>, outputs: Vec<Area>) -> Self {
        let (failure, may_be_batched, is_on_device, has_collection, is_upload) = Default::default();
        Self {
            step,
            inputs,
            outputs,
            failure,
            may_be_batched,
            is_on_device,
            has_collection,
            is_upload,
        }
    }
}

/// Whether reading some elements fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Health {
    /// The number of the earliest step whose failure spoiled them. Then a read must fail.
    pub failure: Option<u32>,
    /// A failure of a replay or a batch may have reached them, so a read may name any failed step.
    pub is_in_doubt: bool,
}

impl Health {
    pub const SOUND: Self = Self { failure: None, is_in_doubt: false };

    pub fn and(self, other: Self) -> Self {
        let failure = self.failure.into_iter().chain(other.failure).min();
        Self { failure, is_in_doubt: self.is_in_doubt || other.is_in_doubt }
    }
}

/// The value means nothing after a failure.
pub type Element = (u32, Health);

#[derive(Default)]
pub struct Model {
    /// The elements and the pitch of each datum.
    data: Vec<(Vec<Element>, usize)>,
    /// How many tasks have been run or skipped.
    pub tasks: u64,
    has_failures: bool,
}

impl Model {
    pub fn add(&mut self, values: &[u32], rows: usize, cols: usize, pitch: usize) -> Area {
        self.data.push((values.iter().map(|&value| (value, Health::SOUND)).collect(), pitch));
        Area { datum: self.data.len() - 1, rows: 0..rows, cols: 0..cols }
    }

    /// All of a datum's memory, with the gaps between its columns.
    pub fn memory(&self, datum: usize) -> &[Element] {
        &self.data[datum].0
    }

    pub fn values(&self, area: &Area) -> Vec<u32> {
        self.elements(area).map(|(value, _)| value).collect()
    }

    pub fn health<'a>(&self, areas: impl IntoIterator<Item = &'a Area>) -> Health {
        let elements = areas.into_iter().flat_map(|area| self.elements(area));
        elements.fold(Health::SOUND, |so_far, (_, health)| so_far.and(health))
    }

    /// That of all that a step reads. For a caller, unlike a task, a reduction is an update.
    pub fn health_of_inputs(&self, effect: &Effect, is_task: bool) -> Health {
        let reads = |output: Output| output == Output::Update || output.reduces() && !is_task;
        let updated = effect.outputs.iter().zip(&effect.step.outputs).filter(|each| reads(*each.1));
        self.health(effect.inputs.iter().chain(updated.map(|(area, _)| area)))
    }

    /// If any task meets a failure, all that the replay writes is in doubt.
    pub fn replay(&mut self, effects: &[Effect]) {
        let mut is_in_doubt = false;
        for effect in effects {
            is_in_doubt |= self.health_of_inputs(effect, false) != Health::SOUND;
            is_in_doubt |= self.run(effect) != Health::SOUND;
        }
        for area in effects
            .iter()
            .flat_map(|each| if each.is_upload { &each.inputs } else { &each.outputs })
        {
            self.change(area, |(_, health)| health.is_in_doubt |= is_in_doubt);
        }
    }

    /// Returns the health of the task's results.
    pub fn run(&mut self, effect: &Effect) -> Health {
        self.tasks += 1;
        let mut health = self.health_of_inputs(effect, true);
        health.failure = health.failure.or(effect.failure);
        // A batch fails under the name of one of its tasks, which all have this parameter. It may
        // do so before the failure of an input shows.
        health.is_in_doubt |= effect.may_be_batched && effect.failure.is_some();
        // A collection may keep a failure that its tensors have got over.
        health.is_in_doubt |= effect.has_collection && self.has_failures;
        self.has_failures |= health != Health::SOUND;
        self.apply(effect, health);
        health
    }

    /// Spreads a failure over these areas, under the name of any task that has failed.
    pub fn spoil(&mut self, areas: &[Area], health: Health) {
        if health != Health::SOUND {
            let health = Health { is_in_doubt: true, ..health };
            areas.iter().for_each(|area| self.change(area, |(_, own)| *own = own.and(health)));
        }
    }

    /// Stores a step's results, with this health.
    pub fn apply(&mut self, Effect { step, inputs, outputs, .. }: &Effect, health: Health) {
        let inputs: Vec<_> = inputs.iter().map(|area| self.values(area)).collect();
        let mut results: Vec<_> = outputs.iter().map(|area| self.values(area)).collect();
        step.apply(&inputs, results.iter_mut().map(|result| result.iter_mut().collect()).collect());
        for ((area, result), output) in outputs.iter().zip(results).zip(&step.outputs) {
            // Combining updates the target as a whole.
            let health = if output.reduces() { health.and(self.health([area])) } else { health };
            let mut values = result.into_iter();
            self.change(area, |element| *element = (values.next().unwrap(), health));
        }
    }

    fn elements(&self, area: &Area) -> impl Iterator<Item = Element> {
        let (elements, pitch) = &self.data[area.datum];
        area.indices(*pitch).map(|index| elements[index])
    }

    fn change(&mut self, area: &Area, mut change: impl FnMut(&mut Element)) {
        let (elements, pitch) = &mut self.data[area.datum];
        area.indices(*pitch).for_each(|index| change(&mut elements[index]));
    }
}
