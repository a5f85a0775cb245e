//! Constants that stand for numbers, and the macros and casts around numbers.

use super::walk::{Frame, Walk};
use super::{Slot, Written};
use crate::weights::source::error::{Flaw, FlawAt};
use crate::weights::source::limits::Limits;
use crate::weights::source::literal::Literal;
use crate::weights::source::outline::{Definition, Origin};
use crate::weights::source::program::{Id, MAX_NAME_CHAIN};
use crate::weights::source::token::{Tokens, span};
use crate::weights::source::types::{self, DeclaredType, Dim};
use crate::weights::source::value::{Form, Value, last_name};

/// A macro with a name up to this long, such as `V`, is assumed to leave its number unchanged.
const MAX_CONVENTIONAL_NAME: usize = 2;

impl<'a> Walk<'a, '_> {
    /// The definition of a name, and its value.
    pub fn resolve(&self, name: &Value<'a>, path: Tokens<'a>) -> Result<(Id, Value<'a>), FlawAt> {
        let program = self.context.program;
        let id = match program.lookup(path, name.site)[..] {
            [id] => id,
            [] => return Err(self.quoting(name, Flaw::Undefined)),
            _ => return Err(self.quoting(name, Flaw::Redefined)),
        };
        let form = match program[id].origin {
            Origin::Enumerator { counted: Some(value), .. } => {
                Form::Number(Literal::named(span(path), value))
            }
            Origin::Function => Form::Other,
            _ if program[id].value.is_empty() => Form::Other,
            _ => return Ok((id, Value::of(id, program)?)),
        };
        Ok((id, Value { tokens: name.tokens, site: name.site, designators: Vec::new(), form }))
    }

    /// A constant that holds only these weights takes their numbers. Any other keeps its value, and
    /// numbers take the place of its name once they differ from that.
    pub fn name(
        &mut self,
        name: &Value<'a>,
        path: Tokens<'a>,
        is_negated: bool,
        level: usize,
    ) -> Result<(), FlawAt> {
        let is_number = level == self.layout.dims.len();
        if self.frame.depth > MAX_NAME_CHAIN || (is_negated && !is_number) {
            return Err(self.quoting(name, Flaw::NotPlain));
        }
        let (id, value) = self.resolve(name, path)?;
        let (definition, is_list) = (&self.context.program[id], level < self.layout.rank);
        let follow = |walk: &mut Self| walk.follow(id, &value, is_negated, level);
        let is_shared = self.context.reached.get(&id) != Some(&false);
        if self.frame.is_read || (is_list && !is_shared) {
            return follow(self);
        }
        // An expression that cannot be read is refused only in the parts that are not frozen.
        let read = self.read(follow);
        // `SCORE_ZERO` means zero wherever else it is used.
        let is_zero = read.as_ref().is_ok_and(|(values, _)| values.iter().all(|&it| it == 0.0));
        if !is_shared && !is_zero && !definition.is_followed() && !definition.value.is_empty() {
            return follow(self);
        }
        let (values, limits) = read?;
        if is_number {
            let spelling = value.leaves().first().map(|leaf| leaf.spelling()).unwrap_or_default();
            self.number(Literal { spelling, ..Literal::named(span(name.tokens), values[0]) });
            return Ok(());
        }
        // Its braces would mean something else among those of a `std::array`.
        if is_list && self.is_cpp() {
            return Err(self.quoting(name, Flaw::SharedList));
        }
        let pattern = self.sample.clone().or_else(|| self.pattern_of(&value, level, 0));
        let pattern = pattern.or_else(|| Some(self.new_entry(name, level)?.0));
        let implicit = self.implicit(name, level, &values, pattern)?;
        self.push(Written::Implicit(implicit.into()), limits);
        Ok(())
    }

    fn follow(
        &mut self,
        id: Id,
        value: &Value<'a>,
        is_negated: bool,
        level: usize,
    ) -> Result<(), FlawAt> {
        let mut frame = Frame { holder: id, depth: self.frame.depth + 1, ..self.frame };
        if is_negated {
            (frame.sign, frame.limits) = (-frame.sign, Some(self.limits().mirrored()));
        }
        let mut own = DeclaredType::of(id, self.context.program);
        if level == self.layout.dims.len() {
            return self.within(frame.narrowed(own.limits), |walk| walk.value(value, level));
        }
        if own.dims.is_empty() {
            return self.within(frame, |walk| walk.value(value, level));
        }
        let outer = Dim { length: None, form: types::Form::Array };
        own.dims.splice(..0, vec![outer; level]);
        if !self.layout.fits(&own.dims, self.language) {
            return Err(super::walk::mismatch(value));
        }
        let outer = std::mem::replace(&mut self.declared, own);
        let result = self.within(frame, |walk| walk.value(value, level));
        self.declared = outer;
        result
    }

    /// A cast leaves its number as it is. A macro must be shown to, by its definition or else by the
    /// engine's value.
    pub fn wrapped(
        &mut self,
        whole: &Value<'a>,
        wrapper: Tokens<'a>,
        inner: &Value<'a>,
        level: usize,
    ) -> Result<(), FlawAt> {
        let (program, name) = (self.context.program, last_name(wrapper));
        let limits = Limits::named(&Vec::from_iter(wrapper.iter().map(|token| token.text)));
        let is_cast = matches!(name, b"" | b"static_cast" | b"to_array" | b"Self")
            || Limits::named(&[name]).is_some()
            || self.is_type(name)
            || program.aliases(whole.site).any(|(_, alias)| alias.name.text == name);
        let mut macros = program.lookup(wrapper, whole.site);
        macros.retain(|_| wrapper.len() == 1);
        let computes = macros.iter().any(|&id| !only_converts(&program[id]));
        if computes || (!is_cast && level < self.layout.rank) {
            return Err(self.quoting(whole, Flaw::NotPlain));
        }
        let is_pair = level == self.layout.rank && level < self.layout.dims.len();
        if is_pair && is_cast && !wrapper.is_empty() && inner.is_zero() {
            return self.zeros(whole, level);
        }
        let frame = self.frame.narrowed(limits.filter(|_| level == self.layout.dims.len()));
        let first = self.slots.len();
        self.within(frame, |walk| walk.value(inner, level))?;
        if is_cast || !macros.is_empty() {
            return Ok(());
        }
        let (slots, flaw_at) = (&self.slots[first..], self.quoting(whole, Flaw::Wrapped));
        if !self.context.agrees_with(slots) {
            return Err(flaw_at);
        }
        if slots.iter().flat_map(Slot::numbers).any(|(_, number)| number != 0.0) {
            self.proven.extend((!self.proven.contains(&name)).then_some(name));
        } else if name.len() > MAX_CONVENTIONAL_NAME {
            self.unproven.push((name, flaw_at));
        }
        Ok(())
    }
}

/// Whether a macro hands its one parameter to casts and constructors, and has no arithmetic.
fn only_converts(definition: &Definition<'_>) -> bool {
    let (Origin::Function, [parameter]) = (definition.origin, definition.declared) else {
        return false;
    };
    let marks = ["(", ")", "{", "}", "<", ">", "::"];
    definition.value.iter().filter(|token| token.text == parameter.text).count() == 1
        && definition.value.iter().all(|token| token.is_word() || token.is_any(&marks))
}
