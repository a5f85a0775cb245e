//! Finding the numbers that are not written out, and how they would be written.

use super::Written;
use super::walk::Walk;
use crate::weights::source::error::{Flaw, FlawAt};
use crate::weights::source::implicit::{Implicit, Pattern};
use crate::weights::source::limits::Limits;
use crate::weights::source::literal::Spelling;
use crate::weights::source::outline::Origin;
use crate::weights::source::program::{MAX_NAME_CHAIN, Site};
use crate::weights::source::token::{Token, span};
use crate::weights::source::types;
use crate::weights::source::value::{Form, Value};

/// The usual names of a pair's constructor. The sources are searched for them if a table shows
/// none.
const PAIR_CONSTRUCTORS: [&str; 4] = ["S", "make_score", "MakeScore", "makeScore"];

impl<'a> Walk<'a, '_> {
    /// Whether C++ fills this list with zeros: it has at most one entry, which is zero.
    pub fn is_zero_filled(&self, value: &Value<'_>, level: usize) -> bool {
        let is_open =
            self.declared.dims.get(level).is_some_and(|dim| dim.form == types::Form::Open);
        self.is_cpp() && !is_open && value.items().len() <= 1 && {
            let leaves = value.leaves();
            leaves.len() <= self.width(level)
                && leaves.len() < self.layout.size(level)
                && leaves.iter().all(|leaf| leaf.is_zero())
        }
    }

    /// A list that is filled with zeros, or a `0` for a pair.
    pub fn zeros(&mut self, value: &Value<'a>, level: usize) -> Result<(), FlawAt> {
        if level == 0 {
            self.require_no_spare(value, 0..self.layout.rank)?;
        }
        let (pattern, limits) = self.new_entry(value, level).unzip();
        // `Score tempo{}` needs its braces.
        let is_entry = matches!(value.form, Form::List(_)) && level >= self.layout.rank;
        let keeps_braces = is_entry && (level == 0 || self.width(level) == 1);
        let pattern = if keeps_braces { pattern.map(Pattern::braced) } else { pattern };
        let implicit = self.implicit(value, level, &[0.0], pattern)?;
        self.push(Written::Implicit(implicit.into()), limits.unwrap_or(Limits::HALF));
        Ok(())
    }

    /// Items at `level` that a list leaves out, one for each designator. They would follow `last`.
    pub fn left_out(&mut self, last: &Value<'a>, level: usize, designators: Vec<String>) {
        let (pattern, limits) = self.new_entry(last, level).unzip();
        let (count, end) = (designators.len() * self.layout.size(level), span(last.tokens).end);
        match self.implicit(last, level, &[0.0], pattern) {
            Ok(item) => {
                let (values, designators) = (vec![0.0; count], Some(designators));
                let implicit =
                    Implicit { span: end..end, values, comments: Vec::new(), designators, ..item };
                self.push(Written::Implicit(implicit.into()), limits.unwrap_or(Limits::HALF));
            }
            Err(flaw_at) => self.pass_over(count, flaw_at),
        }
    }

    pub fn repeat(
        &mut self,
        all: &Value<'a>,
        item: &Value<'a>,
        level: usize,
    ) -> Result<(), FlawAt> {
        let (values, limits) = self.read(|walk| walk.value(item, level + 1))?;
        let pattern =
            self.pattern_of(all, level, 0).or_else(|| Some(self.new_entry(all, level)?.0));
        let implicit = self.implicit(all, level, &values, pattern)?;
        self.push(Written::Implicit(implicit.into()), limits);
        Ok(())
    }

    /// What would replace a value whose numbers repeat those of `period`.
    pub fn implicit(
        &self,
        value: &Value<'_>,
        level: usize,
        period: &[f64],
        pattern: Option<Pattern>,
    ) -> Result<Implicit, FlawAt> {
        let width = self.width(level);
        let unused = || self.frame.is_read.then(|| plain("", "", width));
        let pattern = pattern.filter(|pattern| pattern.width() == width).or_else(unused);
        let brackets = |level: usize| match self.declared.dims.get(level) {
            _ if !self.is_cpp() => ["[", "]"],
            Some(dim) if dim.form == types::Form::Wrapped => ["{{", "}}"],
            _ => ["{", "}"],
        };
        let (text, levels) = (self.text(value), level..self.layout.rank.max(level));
        let gaps = value.tokens.windows(2).map(|two| &text[two[0].end()..two[1].at]);
        Ok(Implicit {
            span: span(value.tokens),
            values: period.iter().copied().cycle().take(self.layout.size(level)).collect(),
            shape: self.layout.dims[levels.clone()].into(),
            brackets: levels.map(brackets).collect(),
            pattern: pattern.ok_or((value.at(), Flaw::Unwritten))?,
            comments: gaps.flat_map(<[u8]>::trim_ascii_start).copied().collect(),
            designators: None,
            is_in_macro: self.context.program[self.frame.holder].origin == Origin::Macro,
        })
    }

    /// How an entry is written where there is none, in or beside a value at `level`, and its limits.
    pub fn new_entry(&self, beside: &Value<'_>, level: usize) -> Option<(Pattern, Limits)> {
        let (known, rank, width) = (self.declared.dims.len(), self.layout.rank, self.width(level));
        // A type that takes a zero for a pair is no struct.
        let is_bare = !matches!(beside.form, Form::List(_))
            && matches!(beside.leaves()[..], [only] if only.is_zero());
        let packed = |pattern| Some((pattern, Limits::HALF));
        match self.sample.clone().filter(|sample| sample.width() == width) {
            _ if self.is_cpp() && level < rank && known < rank => None,
            sample if width == 1 => Some((sample.unwrap_or(plain("", "", 1)), self.limits())),
            Some(sample) => packed(sample),
            None if self.is_cpp() && known > rank => Some((plain("{", "}", 2), self.limits())),
            None => match self.pair_constructor(beside.site) {
                Some(name) => packed(plain(&format!("{name}("), ")", 2)),
                None if !self.is_cpp() || self.declared.limits.is_some() || is_bare => None,
                None => packed(plain("{", "}", 2)),
            },
        }
    }

    /// How the sources call one of [`PAIR_CONSTRUCTORS`], with its namespace.
    fn pair_constructor(&self, site: Site) -> Option<String> {
        let program = self.context.program;
        let call = |file: usize| {
            let tokens = program.files[file].tokens;
            let call = |name| tokens.windows(2).rposition(|two| two[0].is(name) && two[1].is("("));
            let last = PAIR_CONSTRUCTORS.into_iter().find_map(call)?;
            let is_scope = |two: &&[Token<'_>]| two[0].is_word() && two[1].is("::");
            let scopes = tokens[..last].rchunks_exact(2).take_while(is_scope).count();
            let path = tokens[last - 2 * scopes..=last].iter();
            Some(path.map(|token| String::from_utf8_lossy(token.text)).collect())
        };
        let defined = || PAIR_CONSTRUCTORS.into_iter().find(|name| program.has_macro(name, site));
        let find = || {
            call(site.file)
                .or_else(|| defined().map(String::from))
                .or_else(|| program.files_from(site).find_map(call))
        };
        self.pair_constructor.get_or_init(find).clone()
    }

    /// The first entry that is a call of its numbers.
    pub fn sample_in(&self, value: &Value<'_>) -> Option<Pattern> {
        let width = self.width(0);
        let is_call = match &value.form {
            Form::List(items) => return items.iter().find_map(|item| self.sample_in(item)),
            Form::Call(name, _) => width == 2 && !name.is_empty() && !name.ends_with(b"pair"),
            Form::Wrapped(name, inner) => !name.is_empty() && !matches!(inner.form, Form::List(_)),
            _ => false,
        };
        let has_comment = || self.text(value)[span(value.tokens)].contains(&b'/');
        let pattern =
            (is_call && !has_comment()).then(|| Pattern::of(value, self.text(value)))??;
        (pattern.width() == width).then(|| pattern.unpadded())
    }

    /// How the first entry of a value is written, if it can be so in another place.
    pub fn pattern_of(&self, value: &Value<'a>, level: usize, depth: usize) -> Option<Pattern> {
        let (width, is_list) = (self.width(0), level < self.layout.rank);
        match &value.form {
            _ if depth > MAX_NAME_CHAIN || value.tokens[0].is("Self") => None,
            Form::Name { path, .. } => {
                self.pattern_of(&self.resolve(value, path).ok()?.1, level, depth + 1)
            }
            Form::Wrapped(name, inner) if is_list || name.is_empty() => {
                self.pattern_of(inner, level, depth + 1)
            }
            _ if is_list => self.pattern_of(value.items().first()?, level + 1, depth),
            Form::Repeat(half, _) => Some(Pattern::new("[", "]", 2, &half.spelling())),
            // In `Score a(1, 2)` and `Score a{1, 2}`, the type is no part of the value.
            Form::Call(b"", _) | Form::List(_) if self.is_cpp() => None,
            _ => Pattern::of(value, self.text(value)).filter(|pattern| pattern.width() == width),
        }
    }

    /// The numbers in an entry, or in a part of one at `level`.
    fn width(&self, level: usize) -> usize {
        self.layout.size(self.layout.rank.max(level))
    }

    fn text(&self, value: &Value<'_>) -> &'a [u8] {
        self.context.program.files[value.site.file].text
    }
}

fn plain(open: &str, close: &str, width: usize) -> Pattern {
    Pattern::new(open, close, width, &Spelling::default())
}
