//! Recordings that are kept in memory, and the model that runs them.

use std::path::Path;
use std::sync::Arc;

use warpline_fit::{Mode, Model, Parameters, Real, Weights};
use warpline_io::escaped;

use super::formula::ParsedFormula;
use super::record::Record;
use crate::Labels;
use crate::engine::recording::Recording;
use crate::engine::spec::EngineSpec;
use crate::{Labelled, Schema};

/// A fit frees its samples as it folds them, and a chunk goes with its last one.
const CHUNK_WORDS: usize = 1 << 18;

/// The model whose samples are [`Recorded`] positions. They must be of the same engine.
#[derive(Clone, Debug)]
pub struct TermsModel(pub(in crate::engine) Arc<EngineSpec>);

/// A position's terms, with its labels.
#[derive(Clone)]
pub struct Recorded {
    chunk: Arc<Chunk>,
    at: u32,
    labels: Labels,
    is_flipped: bool,
}

/// The records of neighbouring positions. Each is the number of its formula, the engine's own
/// evaluation or NaN, its line within the origin, and its inputs.
#[derive(Default)]
struct Chunk {
    formulas: Vec<Arc<ParsedFormula>>,
    words: Vec<u32>,
    origin: Option<(Arc<Path>, u64)>,
}

#[derive(Default)]
pub struct Store {
    chunk: Chunk,
    pending: Vec<(u32, Labels, bool)>,
    stored: Vec<Recorded>,
}

impl Store {
    /// For a part of a file that comes after this many lines.
    pub fn for_file(path: Arc<Path>, lines_before: u64) -> Self {
        let chunk = Chunk { origin: Some((path, lines_before)), ..Chunk::default() };
        Self { chunk, ..Self::default() }
    }

    pub fn push(
        &mut self,
        (formula, record): (Arc<ParsedFormula>, &Record),
        labels: Labels,
        is_flipped: bool,
        line: u32,
    ) {
        /// A formula that was last met longer ago is listed again, which is only a pointer.
        const RECENT: usize = 16;
        let Chunk { formulas, words, .. } = &mut self.chunk;
        let mut recent = (0..formulas.len()).rev().take(RECENT);
        let number = recent.find(|&at| Arc::ptr_eq(&formulas[at], &formula)).unwrap_or_else(|| {
            formulas.push(formula);
            formulas.len() - 1
        });
        self.pending.push((words.len() as u32, labels, is_flipped));
        words.extend([number as u32, (record.own.unwrap_or(f64::NAN) as f32).to_bits(), line]);
        words.extend_from_slice(&record.inputs);
        if words.len() >= CHUNK_WORDS {
            self.seal();
        }
    }

    fn seal(&mut self) {
        // The chunk gets an exact copy, and the buffer is reused.
        let Chunk { formulas, words, origin } = &mut self.chunk;
        let (formulas, origin) = (std::mem::take(formulas), origin.clone());
        let chunk = Arc::new(Chunk { formulas, words: words.clone(), origin });
        words.clear();
        let recorded =
            |(at, labels, is_flipped)| Recorded { chunk: chunk.clone(), at, labels, is_flipped };
        self.stored.extend(self.pending.drain(..).map(recorded));
    }

    pub fn finish(mut self) -> Vec<Recorded> {
        self.seal();
        self.stored
    }
}

impl Recorded {
    #[inline]
    pub(in crate::engine) fn recording<'a>(&'a self, spec: &'a EngineSpec) -> Recording<'a> {
        let words = &self.chunk.words[self.at as usize..];
        let formula = &self.chunk.formulas[words[0] as usize].formula;
        Recording { spec, formula, inputs: &words[3..], is_flipped: self.is_flipped }
    }

    pub(in crate::engine) fn own(&self) -> Option<f64> {
        let own = f32::from_bits(self.chunk.words[self.at as usize + 1]);
        (!own.is_nan()).then_some(own.into())
    }

    /// Its file and line.
    pub(in crate::engine) fn place(&self) -> String {
        let line = u64::from(self.chunk.words[self.at as usize + 2]);
        match &self.chunk.origin {
            Some((path, before)) => format!("{}, line {}", escaped(&**path), before + line),
            None => "a position of the program's".into(),
        }
    }
}

impl Labelled for Recorded {
    fn labels(&self) -> Labels {
        self.labels
    }
}

impl std::fmt::Debug for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Recorded").field(&self.place()).field(&self.labels).finish()
    }
}

impl TermsModel {
    /// For reading and writing its weights.
    pub fn schema(&self) -> Schema {
        self.0.schema()
    }
}

impl Model for TermsModel {
    type Sample = Recorded;

    fn parameters(&self) -> &Parameters {
        &self.0.parameters
    }

    fn predict<M: Mode>(&self, weights: Weights<'_, M>, position: &Recorded) -> Real<M> {
        position.recording(&self.0).predict(weights)
    }
}
