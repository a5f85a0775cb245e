//! Matching a definition with a table's shape, to learn where each weight is written.
//!
//! Each [layout] that the table may have is tried by a [walk] over the value, through its [lists],
//! its [names] and its [implicit] numbers.

mod implicit;
mod layout;
mod lists;
mod names;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;

use warpline_fit::{Parameters, Table};

use self::layout::Layout;
use self::walk::Walk;
use super::error::{Flaw, FlawAt, Location};
use super::implicit::Implicit;
use super::limits::Limits;
use super::literal::Literal;
use super::program::{Id, Program};
use super::token::Tokens;
use super::types::{DeclaredType, Dim};
use super::value::Value;

/// Where some weights of a table are written.
#[derive(Debug)]
pub struct Slot<'a> {
    /// Their indices, in the order of the text.
    pub weights: Vec<usize>,
    pub written: Written,
    /// The limits of the type that is written.
    pub limits: Limits,
    /// -1 if the table has the negative of what is written.
    pub sign: f64,
    /// The table's definition, or that of a constant in it.
    pub holder: Id,
    /// The tokens whose columns are kept in line with it.
    pub region: Tokens<'a>,
}

#[derive(Debug)]
pub enum Written {
    Number(Literal),
    Implicit(Box<Implicit>),
}

impl Written {
    pub fn span(&self) -> Range<usize> {
        match self {
            Self::Number(number) => number.span.clone(),
            Self::Implicit(implicit) => implicit.span.clone(),
        }
    }

    pub fn values(&self) -> &[f64] {
        match self {
            Self::Number(number) => std::slice::from_ref(&number.value),
            Self::Implicit(implicit) => &implicit.values,
        }
    }
}

impl Slot<'_> {
    /// The values that it gives its weights, each after the weight's index.
    pub fn numbers(&self) -> impl Iterator<Item = (usize, f64)> {
        let values = self.written.values().iter().map(|value| self.sign * value);
        self.weights.iter().copied().zip(values)
    }
}

/// What is the same for all tables.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub program: &'a Program<'a>,
    pub parameters: &'a Parameters,
    /// The engine's values.
    pub known: &'a [f64],
    /// The definitions that the tables are made from, with whether each is used more than once.
    pub reached: &'a BTreeMap<Id, bool>,
}

impl Context<'_> {
    fn agrees_with(&self, slots: &[Slot<'_>]) -> bool {
        slots.iter().flat_map(Slot::numbers).all(|(weight, number)| number == self.known[weight])
    }
}

/// The slots of a table, or of one `half` of its pairs, in a definition.
///
/// Of the layouts that fit, it takes one that gives the engine's values, or else the first.
pub fn find<'a>(
    table: &Table,
    half: Option<usize>,
    id: Id,
    context: Context<'a>,
) -> Result<Vec<Slot<'a>>, Vec<FlawAt>> {
    let value = Value::of(id, context.program).map_err(|flaw_at| vec![flaw_at])?;
    let declared = DeclaredType::of(id, context.program);
    let (mut fitting, mut misshapen) = (None, None);
    for layout in Layout::all(table, half) {
        if !layout.suits(&declared, &value, context.program) {
            continue;
        }
        match Walk::run(context, &layout, id, &declared, &value) {
            Ok(slots) if context.agrees_with(&slots) => return Ok(slots),
            Err(flaws) if flaws.iter().any(|(_, flaw)| matches!(flaw, Flaw::Shape(_))) => {
                misshapen = misshapen.or(Some(flaws));
            }
            result => fitting = fitting.or(Some(result)),
        }
    }
    let at = Location { file: id.file, byte: context.program[id].name.at };
    fitting.unwrap_or_else(|| Err(misshapen.unwrap_or_else(|| vec![(at, as_declared(&declared))])))
}

fn as_declared(declared: &DeclaredType<'_>) -> Flaw {
    let dim = |dim: &Dim| dim.length.map_or("[..]".into(), |len| format!("[{len}]"));
    Flaw::Shape(format!("it is declared as {}", declared.dims.iter().map(dim).collect::<String>()))
}
