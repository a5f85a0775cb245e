//! The handles that a program holds, and drawing a step's operands from them.

use std::ops::Range;

use fastrand::Rng;
use warpline::{Data, Region};

use super::model::Area;
use super::step::{Accesses, MAX_OPERANDS, Step};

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
}

impl Held<'_> {
    pub fn to_vec(&self) -> warpline::Result<Vec<u32>> {
        match &self.handle {
            Handle::Vector(vector) => vector.to_vec(),
            Handle::Region(region) => region.to_vec(),
        }
    }

    /// One part, which may be empty, or a few tiles.
    pub fn split(&self, rng: &mut Rng) -> Vec<Self> {
        let Area { datum, rows, cols } = self.area.clone();
        let piece = |handle, rows, cols| Self {
            handle,
            area: Area { datum, rows, cols },
            writable: self.writable,
        };
        if rng.bool() {
            let (down, across) = (some_of(rows.len(), rng), some_of(cols.len(), rng));
            let within = |outer: &Range<usize>, inner: &Range<usize>| {
                outer.start + inner.start..outer.start + inner.end
            };
            let (part_rows, part_cols) = (within(&rows, &down), within(&cols, &across));
            return vec![match &self.handle {
                Handle::Vector(all) => {
                    piece(Handle::Vector(all.part(down).unwrap()), part_rows, cols)
                }
                Handle::Region(all) => {
                    piece(Handle::Region(all.part(down, across).unwrap()), part_rows, part_cols)
                }
            }];
        }
        let [height, width] = [&rows, &cols].map(|all| all.len().div_ceil(rng.usize(1..4)).max(1));
        let tiles: Vec<_> = match &self.handle {
            Handle::Vector(all) => {
                all.chunks(height).unwrap().into_iter().map(Handle::Vector).collect()
            }
            Handle::Region(all) => {
                all.tiles(height, width).unwrap().into_iter().map(Handle::Region).collect()
            }
        };
        let areas = cut(&cols, width)
            .flat_map(|cols| cut(&rows, height).map(move |rows| (rows, cols.clone())));
        tiles.into_iter().zip(areas).map(|(tile, (rows, cols))| piece(tile, rows, cols)).collect()
    }
}

fn some_of(len: usize, rng: &mut Rng) -> Range<usize> {
    let start = rng.usize(..=len / 2);
    start..rng.usize(len.div_ceil(2)..=len)
}

fn cut(all: &Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(step).map(move |start| start..all.end.min(start + step))
}

/// A step with its operands, each list with its vectors first.
pub struct Operands<'a> {
    pub step: Step,
    /// Each with whether it is read once.
    inputs: Vec<(Held<'a>, bool)>,
    outputs: Vec<Held<'a>>,
}

impl<'a> Operands<'a> {
    pub fn draw(held: &[Held<'a>], rng: &mut Rng) -> Self {
        let (mut inputs, mut outputs) = (Vec::<(Held, bool)>::new(), Vec::<Held>::new());
        let count = rng.usize(1..=MAX_OPERANDS).min(rng.usize(1..=MAX_OPERANDS));
        for _ in 0..count {
            let next = held[rng.usize(..held.len())].clone();
            let overlaps = |other: &Held| other.area.overlaps(&next.area);
            if outputs.iter().any(overlaps) {
                continue;
            } else if next.writable
                && rng.bool()
                && !inputs.iter().any(|(other, _)| overlaps(other))
            {
                outputs.push(next);
            } else {
                inputs.push((next, rng.u8(..4) == 0));
            }
        }
        let is_region = |held: &Held| matches!(held.handle, Handle::Region(_));
        inputs.sort_by_key(|(held, _)| is_region(held));
        outputs.sort_by_key(is_region);
        let updates = outputs.iter().map(|_| rng.u8(..3) > 0).collect();
        let cycles = [0, 0, 10_000, 200_000][rng.usize(..4)];
        Self { step: Step { salt: rng.u32(..), updates, cycles }, inputs, outputs }
    }

    /// The inputs and the outputs.
    pub fn areas(&self) -> (Vec<Area>, Vec<Area>) {
        (
            self.inputs.iter().map(|(held, _)| held.area.clone()).collect(),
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
        for (held, updates) in self.outputs.iter().zip(&self.step.updates) {
            match &held.handle {
                Handle::Vector(y) => all.2.push(if *updates { y.update() } else { y.write() }),
                Handle::Region(y) => all.3.push(if *updates { y.update() } else { y.write() }),
            }
        }
        all
    }
}
