//! Lists, which in C and C++ may leave out braces and entries, and name the places of the others.

use super::walk::{Walk, mismatch};
use crate::weights::source::error::{Flaw, FlawAt, Location};
use crate::weights::source::program::MAX_NAME_CHAIN;
use crate::weights::source::types;
use crate::weights::source::value::{Form, Value, quote};

impl<'a> Walk<'a, '_> {
    pub fn list(
        &mut self,
        value: &Value<'a>,
        items: &[Value<'a>],
        level: usize,
    ) -> Result<(), FlawAt> {
        let (dims, dim) = (&self.layout.dims, self.declared.dims.get(level).copied());
        let may_double = self.is_cpp() && dim.is_none_or(|s| s.form == types::Form::Wrapped);
        let (value, items) = match items {
            [only @ Value { form: Form::List(inner), designators, .. }]
                if may_double
                    && designators.is_empty()
                    && (dims[level] > 1 || inner.len() == 1) =>
            {
                (only, &inner[..])
            }
            _ => (value, items),
        };
        let indices = items.iter().map(|item| item.designators.len()).max().unwrap_or(0);
        let inner = if indices > 0 { level + indices } else { self.level_of_items(items, level) };
        if inner > dims.len() {
            return Err(mismatch(value));
        }
        // Room to spare would lie between the rows of a flat list.
        self.require_no_spare(value, level + 1..inner)?;
        let cells = self.place(value, items, &dims[level..inner])?;
        let is_short = items.len() < cells.len();
        let is_open = dim.is_none_or(|dim| dim.form == types::Form::Open);
        let ends_early = is_open && cells.last().is_some_and(Option::is_none);
        let is_filled = self.is_cpp() && inner <= self.declared.dims.len() && !ends_early;
        if is_short && (!is_filled || items.is_empty()) {
            return Err(mismatch(value));
        }

        let mut first = 0;
        for run in cells.chunk_by(|a, b| a.is_none() && b.is_none()) {
            if let Some(item) = run[0] {
                let passed = self.passed.len();
                self.value(item, inner)?;
                // What cannot be read may be a macro for several entries.
                if is_short && item.items().is_empty() && self.passed.len() > passed {
                    return Err(self.passed.swap_remove(passed));
                }
            } else {
                let label = |cell| designator(cell, &dims[level..level + indices]);
                let labels = (first..first + run.len()).map(label).collect();
                self.left_out(&items[items.len() - 1], inner, labels);
            }
            first += run.len();
        }
        Ok(())
    }

    pub fn require_no_spare(
        &self,
        value: &Value<'_>,
        levels: std::ops::Range<usize>,
    ) -> Result<(), FlawAt> {
        let dims = self.declared.dims.iter().zip(&self.layout.dims);
        let mut dims = dims.take(levels.end).skip(levels.start);
        match dims.any(|(dim, &wanted)| dim.length.is_some_and(|length| length != wanted)) {
            true => Err((value.at(), super::as_declared(&self.declared))),
            false => Ok(()),
        }
    }

    /// C++ lets the braces of the declared levels be left out.
    fn level_of_items(&self, items: &[Value<'a>], level: usize) -> usize {
        let known = self.declared.dims.len();
        let shown = items.iter().find_map(|item| self.level_of(item, 0)).filter(|_| self.is_cpp());
        // Where the type hides the halves, a number is a zero for a pair.
        let flat = shown.map(|flat| if flat > known { flat.min(self.layout.rank) } else { flat });
        flat.filter(|&flat| flat > level && flat <= known).unwrap_or(level + 1)
    }

    /// The level of a number or a pair, 0 for a list, and `None` for what cannot be read.
    pub fn level_of(&self, value: &Value<'a>, depth: usize) -> Option<usize> {
        match &value.form {
            _ if depth > MAX_NAME_CHAIN => None,
            Form::Number(_) => Some(self.layout.dims.len()),
            Form::Call(..) => Some(self.layout.rank),
            Form::List(_) | Form::Repeat(..) => Some(0),
            Form::Wrapped(_, inner) => self.level_of(inner, depth + 1),
            Form::Name { path, .. } => self.level_of(&self.resolve(value, path).ok()?.1, depth + 1),
            Form::Other => None,
        }
    }

    /// The item in each cell of an array with these dimensions.
    fn place<'v>(
        &self,
        list: &Value<'a>,
        items: &'v [Value<'a>],
        dims: &[usize],
    ) -> Result<Vec<Option<&'v Value<'a>>>, FlawAt> {
        let (mut cells, mut next) = (vec![None; dims.iter().product()], 0);
        for item in items {
            if !item.designators.is_empty() {
                next = self.designated(item, dims)?;
            }
            match cells.get_mut(next) {
                Some(cell @ None) => *cell = Some(item),
                Some(_) => return Err((item.at(), Flaw::Shape("an entry is given twice".into()))),
                None => return Err(mismatch(list)),
            }
            next += 1;
        }
        Ok(cells)
    }

    fn designated(&self, item: &Value<'a>, dims: &[usize]) -> Result<usize, FlawAt> {
        let program = self.context.program;
        let misplaced = || (item.at(), Flaw::Shape("an index does not fit it".into()));
        if item.designators.len() != dims.len() {
            return Err(misplaced());
        }
        item.designators.iter().zip(dims).try_fold(0, |cell, (&tokens, &dim)| {
            let first = tokens.first().ok_or_else(misplaced)?;
            let unknown = || {
                let found = quote(tokens, program.files[item.site.file].text);
                let is_undefined =
                    tokens.len() == 1 && program.lookup(tokens, item.site).is_empty();
                let flaw =
                    if is_undefined { Flaw::Undefined(found) } else { Flaw::NotPlain(found) };
                (Location { byte: first.at, ..item.at() }, flaw)
            };
            let index = program.length(tokens, item.site).ok_or_else(unknown)?;
            (index < dim).then(|| cell * dim + index).ok_or_else(misplaced)
        })
    }
}

/// `[1][2] = `, or nothing if there are no dimensions.
fn designator(mut cell: usize, dims: &[usize]) -> String {
    let mut text = String::from(if dims.is_empty() { "" } else { " = " });
    for dim in dims.iter().rev() {
        text.insert_str(0, &format!("[{}]", cell % dim));
        cell /= dim;
    }
    text
}
