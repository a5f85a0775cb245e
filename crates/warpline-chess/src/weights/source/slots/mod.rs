//! Holding a definition against a table's shape, to learn where each weight is written.

use warpline_fit::Table;

use super::Language;
use super::blank::{Blank, Pattern};
use super::declared::{self, Declared};
use super::error::Flaw;
use super::limits::Limits;
use super::literal::{Literal, Spelling};
use super::outline::{Definition, Outline};
use super::token::{Token, span};
use super::value::{Form, Value, not_plain};

/// Those that a C++ file is searched for, to write pairs where a table shows none.
const MAKERS: [&str; 2] = ["S", "make_score"];

/// Where the next weights of a table are written.
#[derive(Debug)]
pub enum Slot {
    Number(Literal, Limits),
    Blank(Blank),
}

/// In the order of the table's weights.
pub fn find<'a>(
    table: &Table,
    definition: &Definition<'a>,
    file: &Outline<'a>,
) -> Result<Vec<Slot>, Flaw> {
    let at = definition.name.at;
    if definition.value.is_empty() {
        return Err(Flaw::Unwritten { at });
    }
    let (value, declared) = (Value::parse(definition.value, file)?, Declared::of(definition, file));
    let mut flaw = None;
    for shape in readings(&table.shape) {
        let sides = &[&shape[..], if table.has_pairs { &[2] } else { &[] }].concat();
        let agrees =
            |(side, &wanted): (&declared::Side, _)| side.length.unwrap_or(wanted) == wanted;
        if declared.sides.len() > sides.len() || !declared.sides.iter().zip(sides).all(agrees) {
            continue;
        }
        let (declared, rank, slots) = (&declared, shape.len(), Vec::new());
        let mut walk = Walk { file, declared, sides, rank, slots, pattern: None };
        match walk.value(&value, 0) {
            Ok(()) => return Ok(walk.slots),
            Err(found @ Flaw::Shape { .. }) => flaw = flaw.or(Some(found)),
            Err(found) => return Err(found),
        }
    }
    let side = |side: &declared::Side| side.length.map_or("[..]".into(), |len| format!("[{len}]"));
    let sides: String = declared.sides.iter().map(side).collect();
    Err(flaw.unwrap_or(Flaw::Shape { at, found: format!("it is declared as {sides}") }))
}

/// A board may be written as 64 or as 8 x 8, whichever the model has.
fn readings(shape: &[usize]) -> [Vec<usize>; 3] {
    let split = shape.iter().flat_map(|&side| if side == 64 { vec![8, 8] } else { vec![side] });
    let mut joined = shape.to_vec();
    if let Some(at) = shape.windows(2).rposition(|sides| sides == [8, 8]) {
        joined.splice(at..at + 2, [64]);
    }
    [shape.to_vec(), split.collect(), joined]
}

/// A value at *level* n is what n indices select.
struct Walk<'a, 'b> {
    file: &'b Outline<'a>,
    declared: &'b Declared<'a>,
    /// With a last one of 2 for pairs.
    sides: &'b [usize],
    /// The level of the entries.
    rank: usize,
    slots: Vec<Slot>,
    /// How the latest repeat's entries are written.
    pattern: Option<Pattern>,
}

impl Walk<'_, '_> {
    fn value(&mut self, value: &Value<'_>, level: usize) -> Result<(), Flaw> {
        let is_pair = level == self.rank && level < self.sides.len();
        match (&value.form, self.sides.get(level)) {
            (Form::List(_), _) if self.is_blank(value, level) => self.zeros(value, level),
            (Form::Repeat(item, count), Some(&side)) if count.unwrap_or(side) == side => {
                self.repeat(value, item, level)
            }
            (Form::Call(b"", items), _) if items.len() == 1 => self.value(&items[0], level),
            (Form::Call(name, items), None) if items.len() == 1 && self.is_type(name) => {
                self.value(&items[0], level)
            }
            (Form::Call(_, items), _) if items.len() == 1 => {
                Err(not_plain(value.tokens, self.file))
            }
            (Form::List(items), _) if self.is_cpp() && items.len() == 1 && level >= self.rank => {
                self.value(&items[0], level)
            }
            (Form::Call(name, items), _) if is_pair && items.len() == 2 => {
                // A maker of scores packs them, whatever the type of the result.
                let is_tuple = name.is_empty() || name.ends_with(b"pair");
                self.numbers(items, if is_tuple { self.limits() } else { Limits::HALF })
            }
            (Form::List(items), Some(_)) => self.list(value, items, level),
            _ if level == self.sides.len() => self.numbers([value], self.limits()),
            _ => Err(mismatch(value)),
        }
    }

    fn list(&mut self, value: &Value<'_>, items: &[Value<'_>], level: usize) -> Result<(), Flaw> {
        let side = self.declared.sides.get(level);
        let may_double = self.is_cpp() && side.is_none_or(|s| s.form == declared::Form::Wrapped);
        let (value, items) = match items {
            [only @ Value { form: Form::List(inner), .. }]
                if may_double && (self.sides[level] > 1 || inner.len() == 1) =>
            {
                (only, &inner[..])
            }
            _ => (value, items),
        };
        // C++ lets the braces of the declared levels be left out.
        let flat = match items.first().map(|item| &item.form) {
            Some(Form::Number(_)) => self.sides.len(),
            Some(Form::Call(..)) => self.rank,
            _ => 0,
        };
        let is_flat = self.is_cpp() && flat > level && flat <= self.declared.sides.len();
        let inner = if is_flat { flat } else { level + 1 };
        if items.len() != self.sides[level..inner].iter().product::<usize>() {
            return Err(mismatch(value));
        }
        items.iter().try_for_each(|item| self.value(item, inner))
    }

    fn numbers<'v, 't: 'v>(
        &mut self,
        items: impl IntoIterator<Item = &'v Value<'t>>,
        limits: Limits,
    ) -> Result<(), Flaw> {
        for item in items {
            let Form::Number(literal) = &item.form else { return Err(mismatch(item)) };
            let limits = literal.limits.map_or(limits, |own| own.within(limits));
            self.slots.push(Slot::Number(literal.clone(), limits));
        }
        Ok(())
    }

    /// Of the declared type. One from another file is taken for a packed score, or else an `int`.
    fn limits(&self) -> Limits {
        let is_score = self.rank < self.sides.len() || self.is_type(b"Score");
        self.declared.limits.unwrap_or(if is_score { Limits::HALF } else { Limits::INT })
    }

    fn is_type(&self, name: &[u8]) -> bool {
        self.declared.words.contains(&name)
    }

    fn is_cpp(&self) -> bool {
        self.file.language == Language::Cpp
    }
}

/// For lists whose numbers are not written out.
impl Walk<'_, '_> {
    /// Whether C++ fills this list with zeros: it has at most one entry, which is zero.
    fn is_blank(&self, value: &Value<'_>, level: usize) -> bool {
        let is_open =
            self.declared.sides.get(level).is_some_and(|side| side.form == declared::Form::Open);
        self.is_cpp() && !is_open && value.items().len() <= 1 && {
            let literals = value.literals();
            literals.len() <= self.width()
                && literals.len() < self.sides[level..].iter().product()
                && literals.iter().all(|literal| literal.value == 0.0)
        }
    }

    fn zeros(&mut self, value: &Value<'_>, level: usize) -> Result<(), Flaw> {
        let known = self.declared.sides.len();
        let (open, close, limits) = match self.maker() {
            _ if known < self.rank => return Err(Flaw::Unwritten { at: value.at() }),
            _ if self.width() == 1 && level < self.rank => (String::new(), "", self.limits()),
            _ if level > self.rank => return Err(Flaw::Unwritten { at: value.at() }),
            _ if known == self.sides.len() => ("{".into(), "}", self.limits()),
            // `Score tempo{}` needs its braces.
            Some(name) if self.rank == 0 => (format!("{{{name}("), ")}", Limits::HALF),
            Some(name) => (format!("{name}("), ")", Limits::HALF),
            None if self.declared.limits.is_none() => ("{".into(), "}", Limits::HALF),
            None => return Err(Flaw::Unwritten { at: value.at() }),
        };
        self.pattern = Some(Pattern::new(&open, close, self.width(), &Spelling::default()));
        self.blank(value, level, &[0.0], limits)
    }

    /// How the file calls one of [`MAKERS`], with its namespace.
    fn maker(&self) -> Option<String> {
        let tokens = self.file.tokens;
        let call = |name| tokens.windows(2).rposition(|two| two[0].is(name) && two[1].is("("));
        let last = MAKERS.into_iter().find_map(call)?;
        let is_scope = |two: &&[Token<'_>]| two[0].is_word() && two[1].is("::");
        let scopes = tokens[..last].rchunks_exact(2).take_while(is_scope).count();
        let path = tokens[last - 2 * scopes..=last].iter();
        Some(path.map(|token| String::from_utf8_lossy(token.text)).collect())
    }

    fn repeat(&mut self, all: &Value<'_>, item: &Value<'_>, level: usize) -> Result<(), Flaw> {
        let first = self.slots.len();
        self.pattern = None;
        self.value(item, level + 1)?;
        let (mut values, mut limits) = (Vec::new(), None::<Limits>);
        for slot in self.slots.drain(first..) {
            let (more, own) = match slot {
                Slot::Number(literal, limits) => (vec![literal.value], limits),
                Slot::Blank(blank) => (blank.values, blank.limits),
            };
            values.extend(more);
            limits = Some(limits.map_or(own, |limits| limits.within(own)));
        }
        if self.pattern.is_none() {
            let entry = (level + 1..self.rank).try_fold(item, |list, _| list.items().first());
            self.pattern = entry.map(|entry| match &entry.form {
                Form::Number(half) if level == self.rank => {
                    Pattern::new("[", "]", 2, &half.spelling)
                }
                _ => Pattern::of(entry, self.file.text),
            });
        }
        self.blank(all, level, &values, limits.unwrap_or(Limits::INT))
    }

    /// The numbers in an entry.
    fn width(&self) -> usize {
        self.sides[self.rank..].iter().product()
    }

    fn blank(
        &mut self,
        value: &Value<'_>,
        level: usize,
        period: &[f64],
        limits: Limits,
    ) -> Result<(), Flaw> {
        let pattern = self.pattern.clone().filter(|pattern| pattern.width() == self.width());
        let pattern = pattern.ok_or(Flaw::Unwritten { at: value.at() })?;
        let brackets = |level: usize| match self.declared.sides.get(level) {
            _ if !self.is_cpp() => ["[", "]"],
            Some(side) if side.form == declared::Form::Wrapped => ["{{", "}}"],
            _ => ["{", "}"],
        };
        let gaps = value.tokens.windows(2).map(|two| &self.file.text[two[0].end()..two[1].at]);
        let count = self.sides[level..].iter().product();
        self.slots.push(Slot::Blank(Blank {
            span: span(value.tokens),
            values: period.iter().copied().cycle().take(count).collect(),
            limits,
            shape: self.sides[level..self.rank].into(),
            brackets: (level..self.rank).map(brackets).collect(),
            pattern,
            comments: gaps.flat_map(<[u8]>::trim_ascii_start).copied().collect(),
        }));
        Ok(())
    }
}

fn mismatch(value: &Value<'_>) -> Flaw {
    let found = match &value.form {
        Form::Number(_) => "is a single number".into(),
        Form::Call(_, items) if items.len() == 2 => "is a pair".into(),
        Form::Repeat(_, Some(count)) => format!("is a list of {count}"),
        Form::Repeat(_, None) => "is a list".into(),
        Form::List(items) | Form::Call(_, items) => format!("is a list of {}", items.len()),
    };
    Flaw::Shape { at: value.at(), found }
}
