//! Going through a value in the order of a layout.

use std::cell::OnceCell;

use super::layout::Layout;
use super::{Context, Slot, Written};
use crate::weights::source::Language;
use crate::weights::source::error::{Flaw, FlawAt, MAX_FAULTS};
use crate::weights::source::implicit::Pattern;
use crate::weights::source::limits::Limits;
use crate::weights::source::literal::Literal;
use crate::weights::source::program::Id;
use crate::weights::source::types::DeclaredType;
use crate::weights::source::value::{Form, Value};

/// A value at *level* n is what n indices select.
pub struct Walk<'a, 'b> {
    pub context: Context<'a>,
    pub layout: &'b Layout,
    pub language: Language,
    pub declared: DeclaredType<'a>,
    pub frame: Frame,
    /// How the table writes an entry with a call, if it does.
    pub sample: Option<Pattern>,
    /// What makes a pair in the sources, once that is asked.
    pub pair_constructor: OnceCell<Option<String>>,
    pub slots: Vec<Slot<'a>>,
    /// How many of the layout's numbers lie behind.
    pub done: usize,
    /// The flaws of the frozen parts that were passed over.
    pub passed: Vec<FlawAt>,
    /// The unknown macros that were seen around zeros, which show nothing of what they do.
    pub unproven: Vec<(&'a [u8], FlawAt)>,
    /// The unknown macros that were seen to leave a number other than zero unchanged.
    pub proven: Vec<&'a [u8]>,
    flaws: Vec<FlawAt>,
}

/// What the calls, casts and names around a value make of it.
#[derive(Clone, Copy)]
pub struct Frame {
    /// The definition that the value stands in.
    pub holder: Id,
    /// How many names led here.
    pub depth: usize,
    pub sign: f64,
    /// The limits of casts and constants, which hold beside the table's.
    pub limits: Option<Limits>,
    /// Whether it is half of a packed score, whatever the type of the whole.
    pub is_packed: bool,
    /// Whether only its numbers are wanted, since it will be replaced as a whole.
    pub is_read: bool,
}

impl Frame {
    pub fn narrowed(self, limits: Option<Limits>) -> Self {
        Self { limits: self.limits.into_iter().chain(limits).reduce(Limits::within), ..self }
    }
}

impl<'a, 'b> Walk<'a, 'b> {
    /// A wrong shape ends the walk, and any other flaw only that of its part.
    pub fn run(
        context: Context<'a>,
        layout: &'b Layout,
        holder: Id,
        declared: &DeclaredType<'a>,
        value: &Value<'a>,
    ) -> Result<Vec<Slot<'a>>, Vec<FlawAt>> {
        let mut walk = Self {
            context,
            layout,
            language: context.program.files[holder.file].language,
            declared: declared.clone(),
            frame: Frame {
                holder,
                depth: 0,
                sign: 1.0,
                limits: None,
                is_packed: false,
                is_read: false,
            },
            sample: None,
            pair_constructor: OnceCell::new(),
            slots: Vec::new(),
            done: 0,
            passed: Vec::new(),
            unproven: Vec::new(),
            proven: Vec::new(),
            flaws: Vec::new(),
        };
        walk.sample = walk.sample_in(value);
        let end = walk.value(value, 0);
        let mut unproven = std::mem::take(&mut walk.unproven);
        unproven.retain(|(name, _)| !walk.proven.contains(name));
        unproven.into_iter().for_each(|(_, flaw_at)| walk.refuse(flaw_at));
        walk.flaws.extend(end.err());
        if walk.flaws.is_empty() { Ok(walk.slots) } else { Err(walk.flaws) }
    }

    pub fn value(&mut self, value: &Value<'a>, level: usize) -> Result<(), FlawAt> {
        let (slots, done) = (self.slots.len(), self.done);
        match self.by_form(value, level) {
            Err(flaw_at) if !matches!(flaw_at.1, Flaw::Shape(_)) && !self.frame.is_read => {
                self.slots.truncate(slots);
                self.done = done;
                self.pass_over(self.layout.size(level), flaw_at);
                Ok(())
            }
            result => result,
        }
    }

    /// Goes past numbers that cannot be written, which is no fault if they are frozen.
    pub fn pass_over(&mut self, count: usize, flaw_at: FlawAt) {
        let weights = &self.layout.weights[self.done..][..count];
        self.done += count;
        match weights.iter().all(|&weight| self.context.parameters.is_frozen(weight)) {
            true => self.passed.push(flaw_at),
            false => self.refuse(flaw_at),
        }
    }

    fn refuse(&mut self, flaw_at: FlawAt) {
        let is_new = self.flaws.iter().all(|(_, flaw)| *flaw != flaw_at.1);
        self.flaws.extend((is_new && self.flaws.len() < MAX_FAULTS).then_some(flaw_at));
    }

    fn by_form(&mut self, value: &Value<'a>, level: usize) -> Result<(), FlawAt> {
        let Layout { dims, rank, .. } = self.layout;
        let is_pair = level == *rank && level < dims.len();
        let is_declared = level < self.declared.dims.len();
        match (&value.form, dims.get(level)) {
            (Form::Other, _) => Err(self.quoting(value, Flaw::NotPlain)),
            (&Form::Name { path, is_negated }, _) => self.name(value, path, is_negated, level),
            (Form::Wrapped(wrapper, inner), _) => self.wrapped(value, wrapper, inner, level),
            (Form::List(_), _) if self.is_zero_filled(value, level) => self.zeros(value, level),
            (Form::Repeat(item, count), Some(&dim)) if count.unwrap_or(dim) == dim => {
                self.repeat(value, item, level)
            }
            (Form::List(items), _)
                if self.is_cpp()
                    && items.len() == 1
                    && level >= *rank
                    && items[0].designators.is_empty()
                    && !(is_declared && self.level_of(&items[0], 0) == Some(dims.len())) =>
            {
                self.value(&items[0], level)
            }
            (Form::Call(name, items), _) if is_pair && items.len() == 2 => {
                let is_packed = !name.is_empty() && !name.ends_with(b"pair");
                self.within(Frame { is_packed, ..self.frame }, |walk| walk.numbers(items))
            }
            // The arguments of a constructor.
            (Form::Call(name, items), Some(_))
                if level == 0
                    && !is_declared
                    && (name.is_empty() || self.is_type(name))
                    && items.len() == self.layout.size(0) =>
            {
                self.numbers(items)
            }
            // Such as `Score::default()`.
            (Form::Call(_, items), _) if items.len() != 2 => {
                Err(self.quoting(value, Flaw::NotPlain))
            }
            (Form::List(items), Some(_)) => self.list(value, items, level),
            (Form::Number(literal), None) => {
                self.number(literal.clone());
                Ok(())
            }
            (Form::Number(_), _) if is_pair && !is_declared && value.is_zero() => {
                self.zeros(value, level)
            }
            _ => Err(mismatch(value)),
        }
    }

    fn numbers(&mut self, items: &[Value<'a>]) -> Result<(), FlawAt> {
        items.iter().try_for_each(|item| self.value(item, self.layout.dims.len()))
    }

    pub fn number(&mut self, literal: Literal) {
        let limits = literal.limits.map_or(self.limits(), |own| own.within(self.limits()));
        self.push(Written::Number(literal), limits);
    }

    pub fn push(&mut self, written: Written, limits: Limits) {
        let Frame { holder, sign, .. } = self.frame;
        let weights = self.layout.weights[self.done..][..written.values().len()].to_vec();
        self.done += weights.len();
        let region = self.context.program[holder].region;
        self.slots.push(Slot { weights, written, limits, sign, holder, region });
    }

    pub fn within<T>(&mut self, frame: Frame, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = walk(self);
        self.frame = outer;
        result
    }

    /// Reads the numbers that `walk` finds, and their limits, without consuming them.
    pub fn read(
        &mut self,
        walk: impl FnOnce(&mut Self) -> Result<(), FlawAt>,
    ) -> Result<(Vec<f64>, Limits), FlawAt> {
        let (first, done, sign) = (self.slots.len(), self.done, self.frame.sign);
        let result = self.within(Frame { is_read: true, ..self.frame }, walk);
        let slots = self.slots.split_off(first);
        self.done = done;
        let limits = slots.iter().map(|slot| slot.limits).reduce(Limits::within);
        let values = slots.iter().flat_map(Slot::numbers).map(|(_, number)| sign * number);
        result.map(|()| (values.collect(), limits.unwrap_or(Limits::INT)))
    }

    /// The limits of a number here. A type that no source defines is taken for a packed score, or
    /// else an `int`.
    pub fn limits(&self) -> Limits {
        let is_score = self.layout.rank < self.layout.dims.len() || self.is_type(b"Score");
        let unknown = if is_score { Limits::HALF } else { Limits::INT };
        let own = if self.frame.is_packed {
            Limits::HALF
        } else {
            self.declared.limits.unwrap_or(unknown)
        };
        self.frame.limits.map_or(own, |limits| limits.within(own))
    }

    pub fn is_type(&self, name: &[u8]) -> bool {
        self.declared.words.contains(&name)
    }

    pub fn is_cpp(&self) -> bool {
        self.language == Language::Cpp
    }

    pub fn quoting(&self, value: &Value<'_>, flaw: fn(String) -> Flaw) -> FlawAt {
        value.flaw_at(flaw, self.context.program)
    }
}

pub fn mismatch(value: &Value<'_>) -> FlawAt {
    let found = match &value.form {
        Form::Call(_, items) if items.len() == 2 => "is a pair".into(),
        Form::Repeat(_, Some(count)) => format!("is a list of {count}"),
        Form::Repeat(_, None) => "is a list".into(),
        Form::List(items) | Form::Call(_, items) => format!("is a list of {}", items.len()),
        _ => "is a single number".into(),
    };
    (value.at(), Flaw::Shape(found))
}
