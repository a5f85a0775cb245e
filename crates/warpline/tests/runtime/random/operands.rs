//! The handles that a program holds, and drawing a step's operands from them.

use std::ops::Range;

use fastrand::Rng;
use warpline::{Data, Region};

use super::model::{Area, Effect};
use super::step::{Accesses, MAX_OPERANDS, Output, Step};

#[derive(Clone)]
pub enum Handle<'a> {
    Vector(Data<'a, u32>),
    Region(Region<'a, u32>),
}

/// A handle, and where it lies in the model.
#[derive(Clone)]
pub struct Held<'a> {
    pub handle: Handle<'a>,
    pub area: Area,
    pub writable: bool,
    pub is_borrowed: bool,
}

impl<'a> Held<'a> {
    pub fn to_vec(&self) -> warpline::Result<Vec<u32>> {
        match &self.handle {
            Handle::Vector(vector) => vector.to_vec(),
            Handle::Region(region) => region.to_vec(),
        }
    }

    /// One part, which may be empty, or a few tiles.
    pub fn split(&self, rng: &mut Rng) -> Vec<Self> {
        let Area { rows, cols, .. } = self.area.clone();
        if rng.bool() {
            let (down, across) = (some_of(rows.len(), rng), some_of(cols.len(), rng));
            let within = |outer: &Range<usize>, inner: &Range<usize>| {
                outer.start + inner.start..outer.start + inner.end
            };
            let (part_rows, part_cols) = (within(&rows, &down), within(&cols, &across));
            return vec![match &self.handle {
                Handle::Vector(all) => {
                    self.piece(Handle::Vector(all.part(down).unwrap()), part_rows, cols)
                }
                Handle::Region(all) => self.piece(
                    Handle::Region(all.part(down, across).unwrap()),
                    part_rows,
                    part_cols,
                ),
            }];
        }
        let [height, width] = [&rows, &cols].map(|all| all.len().div_ceil(rng.usize(1..4)).max(1));
        self.tiles(height, width)
    }

    pub fn tiles(&self, height: usize, width: usize) -> Vec<Self> {
        let Area { rows, cols, .. } = &self.area;
        let tiles: Vec<_> = match &self.handle {
            Handle::Vector(all) => {
                all.chunks(height).unwrap().into_iter().map(Handle::Vector).collect()
            }
            Handle::Region(all) => {
                all.tiles(height, width).unwrap().into_iter().map(Handle::Region).collect()
            }
        };
        let areas = cut(cols, width)
            .flat_map(|cols| cut(rows, height).map(move |rows| (rows, cols.clone())));
        tiles
            .into_iter()
            .zip(areas)
            .map(|(tile, (rows, cols))| self.piece(tile, rows, cols))
            .collect()
    }

    /// The same handle for a random part of its area, which it can stand for only in a drawing.
    pub fn some_area(&self, rng: &mut Rng) -> Self {
        let [rows, cols] = [&self.area.rows, &self.area.cols].map(|all| {
            let (start, end) = (rng.usize(all.clone()), rng.usize(all.clone()));
            if rng.u8(..4) == 0 { all.clone() } else { start.min(end)..start.max(end) + 1 }
        });
        self.piece(self.handle.clone(), rows, cols)
    }

    /// A real handle to an area, if that is within this one's.
    pub fn part_for(&self, area: &Area) -> Option<Self> {
        let inside = |outer: &Range<usize>, inner: &Range<usize>| {
            (inner.end <= outer.end).then_some(())?;
            Some(inner.start.checked_sub(outer.start)?..inner.end - outer.start)
        };
        (self.area.datum == area.datum).then_some(())?;
        let (rows, cols) =
            inside(&self.area.rows, &area.rows).zip(inside(&self.area.cols, &area.cols))?;
        let handle = match &self.handle {
            Handle::Vector(all) => Handle::Vector(all.part(rows).unwrap()),
            Handle::Region(all) => Handle::Region(all.part(rows, cols).unwrap()),
        };
        Some(self.piece(handle, area.rows.clone(), area.cols.clone()))
    }

    fn is_region(&self) -> bool {
        matches!(self.handle, Handle::Region(_))
    }

    fn piece(&self, handle: Handle<'a>, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self { handle, area: Area { datum: self.area.datum, rows, cols }, ..*self }
    }
}

fn some_of(len: usize, rng: &mut Rng) -> Range<usize> {
    let start = rng.usize(..=len / 2);
    start..rng.usize(len.div_ceil(2)..=len)
}

fn cut(all: &Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(step).map(move |start| start..all.end.min(start + step))
}

/// A step with its operands, each list in the order of [`Accesses`].
#[derive(Clone)]
pub struct Operands<'a> {
    pub step: Step,
    /// Each with whether it is read once.
    inputs: Vec<(Held<'a>, bool)>,
    outputs: Vec<Held<'a>>,
}

impl<'a> Operands<'a> {
    pub fn new(salt: u32, cycles: i64) -> Self {
        let step = Step { salt, outputs: Vec::new(), cycles };
        Self { step, inputs: Vec::new(), outputs: Vec::new() }
    }

    pub fn draw(held: &[Held<'a>], may_reduce: bool, rng: &mut Rng) -> Self {
        let mut operands = Self::new(rng.u32(..), [0, 0, 10_000, 200_000][rng.usize(..4)]);
        for _ in 0..rng.usize(1..=MAX_OPERANDS).min(rng.usize(1..=MAX_OPERANDS)) {
            let next = &held[rng.usize(..held.len())];
            let output = Output::draw(may_reduce.then_some(next.area.datum), rng);
            if !(rng.bool() && operands.add_output(next, output)) {
                operands.add_input(next, rng.u8(..4) == 0);
            }
        }
        operands
    }

    /// Does nothing if the runtime would refuse it.
    pub fn add_input(&mut self, held: &Held<'a>, once: bool) {
        if !self.outputs.iter().any(|other| other.area.overlaps(&held.area)) {
            self.inputs.push((held.clone(), once));
            self.inputs.sort_by_key(|(held, _)| held.is_region());
        }
    }

    /// Does nothing and returns `false` if the runtime would refuse it.
    pub fn add_output(&mut self, held: &Held<'a>, output: Output) -> bool {
        let mut others = self.inputs.iter().map(|(other, _)| other).chain(&self.outputs);
        if !held.writable || others.any(|other| other.area.overlaps(&held.area)) {
            return false;
        }
        let key = |(held, output): (&Held, &Output)| (output.reduces(), held.is_region());
        let keys = self.outputs.iter().zip(&self.step.outputs).map(key);
        let index = keys.filter(|other| *other <= key((held, &output))).count();
        self.outputs.insert(index, held.clone());
        self.step.outputs.insert(index, output);
        true
    }

    /// The handles, of which only the outputs are writable.
    pub fn handles(&self) -> Vec<Held<'a>> {
        let inputs = self.inputs.iter().map(|(held, _)| Held { writable: false, ..held.clone() });
        inputs.chain(self.outputs.iter().cloned()).collect()
    }

    pub fn replace_handles(&mut self, new: impl Fn(&Area) -> Held<'a>) {
        let all = self.inputs.iter_mut().map(|(held, _)| held).chain(&mut self.outputs);
        all.for_each(|held| *held = new(&held.area));
    }

    pub fn effect(&self) -> Effect {
        let inputs = self.inputs.iter().map(|(held, _)| held.area.clone()).collect();
        Effect::new(
            self.step.clone(),
            inputs,
            self.outputs.iter().map(|held| held.area.clone()).collect(),
        )
    }

    pub fn accesses(&self) -> Accesses<'_> {
        let mut all = Accesses::default();
        for (held, once) in &self.inputs {
            match &held.handle {
                Handle::Vector(x) => all.0.push(if *once { x.read_once() } else { x.read() }),
                Handle::Region(x) => all.1.push(if *once { x.read_once() } else { x.read() }),
            }
        }
        for (held, output) in self.outputs.iter().zip(&self.step.outputs) {
            match (&held.handle, output) {
                (Handle::Vector(y), Output::Write) => all.2.push(y.write()),
                (Handle::Vector(y), Output::Update) => all.2.push(y.update()),
                (Handle::Region(y), Output::Write) => all.3.push(y.write()),
                (Handle::Region(y), Output::Update) => all.3.push(y.update()),
                (Handle::Vector(y), Output::Reduce(fold)) => all.4.push(y.reduce(fold.reduction())),
                (Handle::Region(y), Output::Reduce(fold)) => all.5.push(y.reduce(fold.reduction())),
            }
        }
        all
    }
}
