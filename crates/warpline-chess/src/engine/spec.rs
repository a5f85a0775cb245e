//! An engine's name, its view and its tables.

use warpline_eval::View;
use warpline_fit::{Pairs, Parameters, Scalars};

use super::TermsFlaw;
use crate::{Color, Position, Schema};

pub const MAX_ENTRIES: usize = 1 << 20;
const MAX_TABLES: usize = 4096;
const MAX_DIMS: usize = 8;
/// The group of the tables that are in none. It has a space, so that no table can have its name.
const UNGROUPED: &str = "other tables";

#[derive(Debug)]
pub struct EngineSpec {
    pub name: String,
    pub view: View,
    pub parameters: Parameters,
    /// The entries of all tables, one after the other.
    pub entries: Vec<Entry>,
    /// The group of the tables that are added next.
    group: String,
}

/// A number or a pair.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub table: Handle,
    /// Within its table.
    pub index: u32,
    /// The index of its first number among all the weights.
    pub weight: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Handle {
    Numbers(Scalars),
    Pairs(Pairs),
}

impl Entry {
    #[inline]
    pub fn is_pair(&self) -> bool {
        matches!(self.table, Handle::Pairs(_))
    }
}

impl EngineSpec {
    pub fn new(name: &str, view: View) -> Self {
        let (parameters, entries) = (Parameters::new(), Vec::new());
        Self { name: name.into(), view, parameters, entries, group: UNGROUPED.into() }
    }

    /// Puts the tables that follow into a group, or with an empty name into none.
    pub fn begin_group(&mut self, name: &str) -> Result<(), TermsFlaw> {
        if self.parameters.tables().iter().any(|table| table.name == name) {
            return Err(TermsFlaw::GroupIsTable(name.into()));
        }
        self.group = if name.is_empty() { UNGROUPED } else { name }.into();
        Ok(())
    }

    /// Without `values`, they are all zero.
    pub fn add(
        &mut self,
        name: &str,
        shape: &[usize],
        has_pairs: bool,
        values: &[f64],
    ) -> Result<(), TermsFlaw> {
        let len = shape.iter().fold(1usize, |len, &side| len.saturating_mul(side));
        let is_too_large = len > MAX_ENTRIES - self.entries.len()
            || shape.iter().any(|&side| side > MAX_ENTRIES)
            || shape.len() > MAX_DIMS
            || self.parameters.tables().len() == MAX_TABLES;
        if is_too_large {
            return Err(TermsFlaw::TooLarge(name.into()));
        }
        if self.group == name || self.parameters.tables().iter().any(|table| table.group == name) {
            return Err(TermsFlaw::GroupIsTable(name.into()));
        }
        let (first, width) = (self.parameters.len(), 1 + usize::from(has_pairs));
        if !values.is_empty() && values.len() != width * len {
            let (table, found, expected) = (name.into(), values.len(), width * len);
            return Err(TermsFlaw::ValueCount { table, found, expected });
        }
        let value = |at: usize| values.get(at).copied().unwrap_or(0.0);
        let pair = |index: usize| [value(2 * index), value(2 * index + 1)];
        let table = match has_pairs {
            true => self.parameters.pairs(&self.group, name, shape, pair).map(Handle::Pairs),
            false => self.parameters.scalars(&self.group, name, shape, value).map(Handle::Numbers),
        };
        let table = table.map_err(|_| TermsFlaw::Twice(name.into()))?;
        let entry =
            |index| Entry { table, index: index as u32, weight: (first + width * index) as u32 };
        self.entries.extend((0..len).map(entry));
        Ok(())
    }

    /// Whether the engine scores this position for Black.
    pub fn is_flipped(&self, position: &Position) -> bool {
        self.view == View::Mover && position.side_to_move() == Color::Black
    }

    pub fn schema(&self) -> Schema {
        Schema::new(&self.name, &self.parameters)
    }
}
