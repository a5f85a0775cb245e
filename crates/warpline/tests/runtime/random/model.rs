//! What a program's data would hold if its steps ran one by one.

use std::ops::Range;

use super::step::Step;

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

/// A value, or the number of the earliest step whose failure spoiled it.
pub type Outcome<T> = Result<T, u32>;

#[derive(Default)]
pub struct Model {
    /// The elements and the pitch of each datum.
    data: Vec<(Vec<Outcome<u32>>, usize)>,
}

impl Model {
    pub fn add(&mut self, values: &[u32], rows: usize, cols: usize, pitch: usize) -> Area {
        self.data.push((values.iter().copied().map(Ok).collect(), pitch));
        Area { datum: self.data.len() - 1, rows: 0..rows, cols: 0..cols }
    }

    /// All of a datum's memory, with the gaps between its columns.
    pub fn memory(&self, datum: usize) -> &[Outcome<u32>] {
        &self.data[datum].0
    }

    fn elements(&self, area: &Area) -> impl Iterator<Item = Outcome<u32>> {
        let (elements, pitch) = &self.data[area.datum];
        area.indices(*pitch).map(|index| elements[index])
    }

    fn earliest_failure<'a>(&self, areas: impl IntoIterator<Item = &'a Area>) -> Outcome<()> {
        let elements = areas.into_iter().flat_map(|area| self.elements(area));
        elements.filter_map(Result::err).min().map_or(Ok(()), Err)
    }

    pub fn read(&self, area: &Area) -> Outcome<Vec<u32>> {
        self.earliest_failure([area]).and_then(|()| self.elements(area).collect())
    }

    /// Whether all that a step reads is sound.
    pub fn admits(&self, step: &Step, inputs: &[Area], outputs: &[Area]) -> Outcome<()> {
        let updated = outputs.iter().zip(&step.updates).filter(|(_, updates)| **updates);
        self.earliest_failure(inputs.iter().chain(updated.map(|(area, _)| area)))
    }

    /// Runs a step that is [admitted](Self::admits).
    pub fn apply(&mut self, step: &Step, inputs: &[Area], outputs: &[Area]) {
        let values = |area| self.elements(area).map(Result::unwrap_or_default).collect::<Vec<_>>();
        let inputs: Vec<_> = inputs.iter().map(values).collect();
        let mut results: Vec<_> = outputs.iter().map(values).collect();
        step.apply(&inputs, results.iter_mut().map(|result| result.iter_mut().collect()).collect());
        for (area, result) in outputs.iter().zip(results) {
            self.store(area, result.into_iter().map(Ok));
        }
    }

    pub fn poison(&mut self, outputs: &[Area], failure: u32) {
        outputs.iter().for_each(|area| self.store(area, std::iter::repeat(Err(failure))));
    }

    fn store(&mut self, area: &Area, values: impl Iterator<Item = Outcome<u32>>) {
        let (elements, pitch) = &mut self.data[area.datum];
        area.indices(*pitch).zip(values).for_each(|(index, value)| elements[index] = value);
    }
}
