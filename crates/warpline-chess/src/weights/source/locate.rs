//! Finding all of a model's tables in the sources, and all that keeps them from being written.

use std::collections::{BTreeMap, HashMap};

use warpline_fit::{Parameters, Table};

use super::error::Location;
use super::outline::Outline;
use super::program::{Id, Program};
use super::slots::{self, Context, Slot};
use super::{Source, SourceError, SourceFault, about_all, lex, matching};

/// A table that the sources define.
pub struct Located<'a> {
    pub table: &'a Table,
    pub at: Location,
    /// Frozen weights that are not plain have none.
    pub slots: Vec<Slot<'a>>,
}

impl Located<'_> {
    /// The numbers that it has, each after the index of its weight.
    pub fn numbers(&self) -> impl Iterator<Item = (usize, f64)> {
        self.slots.iter().flat_map(Slot::numbers)
    }
}

#[derive(Default)]
pub struct Tables<'a> {
    pub tuned: Vec<Located<'a>>,
    /// As far as they can be read.
    pub frozen: Vec<Located<'a>>,
    /// Those that take tuned numbers, and that other code uses too.
    pub constants: Vec<String>,
    pub errors: Vec<SourceError>,
}

/// Calls `then` with what is found. `known` are the engine's values.
pub fn with_tables<T>(
    sources: &[Source],
    parameters: &Parameters,
    known: &[f64],
    then: impl FnOnce(Tables<'_>) -> Result<T, SourceError>,
) -> Result<T, SourceError> {
    let (mut lexed, mut errors) = (Vec::new(), Vec::new());
    for source in sources {
        match lex::tokens(source.text(), source.language) {
            Ok(tokens) => lexed.push(tokens),
            Err(fault) => errors.push(source.error(fault)),
        }
    }
    SourceError::all(errors)?;
    let outlines = sources.iter().zip(&lexed).map(|(source, lexed)| Outline::new(source, lexed));
    let program = &Program::new(outlines.collect());

    let names = Vec::from_iter(parameters.tables().iter().map(|table| &*table.name));
    let tables = parameters.tables().iter().filter(|table| !table.range.is_empty());
    let chosen = Vec::from_iter(tables.map(|it| (it, matching::definitions(it, &names, program))));
    let is_frozen = |table: &Table| table.range.clone().all(|index| parameters.is_frozen(index));
    let mut owners = BTreeMap::new();
    for (table, parts) in chosen.iter().filter(|(table, _)| !is_frozen(table)) {
        parts.iter().for_each(|part| _ = owners.entry(part[0]).or_insert(*table));
    }
    let reached = &program.dependencies(chosen.iter().flat_map(|(_, parts)| parts.concat()));
    let context = Context { program, parameters, known, reached };
    let locator = Locator { sources, context, owners };

    let (mut found, mut missing) = (Tables::default(), Vec::new());
    for (table, parts) in &chosen {
        found.errors.extend(locator.dependence(table, parts));
        match (parts.is_empty(), is_frozen(table)) {
            (true, true) => {}
            (true, false) => missing.push(table.name.clone()),
            (false, true) => found.frozen.extend(locator.locate(table, parts).ok()),
            (false, false) => match locator.locate(table, parts) {
                Ok(located) => found.tuned.push(located),
                Err(errors) => found.errors.extend(errors),
            },
        }
    }
    if !missing.is_empty() {
        found.errors.push(about_all(sources, SourceFault::Missing { tables: missing }));
    }
    found.constants = locator.used_elsewhere(&found.tuned, &lexed);
    then(found)
}

struct Locator<'a> {
    sources: &'a [Source],
    context: Context<'a>,
    /// The definitions of the tables that are tuned.
    owners: BTreeMap<Id, &'a Table>,
}

impl<'a> Locator<'a> {
    /// `parts` are the candidates for the table, or for each of its halves.
    fn locate(&self, table: &'a Table, parts: &[Vec<Id>]) -> Result<Located<'a>, Vec<SourceError>> {
        let (program, name) = (self.context.program, || table.name.clone());
        let (mut slots, mut errors) = (Vec::new(), Vec::new());
        for (half, candidates) in parts.iter().enumerate() {
            let id = candidates[0];
            if let Some(&other) = candidates.get(1) {
                let source = &self.sources[other.file];
                let (line, other) = (source.line(program[other].name.at), source.path.clone());
                errors.push(self.error(id, SourceFault::Ambiguous { table: name(), other, line }));
            } else if program[id].is_followed() {
                errors.push(self.error(id, SourceFault::Followed { table: name() }));
            } else {
                match slots::find(table, (parts.len() > 1).then_some(half), id, self.context) {
                    Ok(more) => slots.extend(more),
                    Err(flaws) => {
                        errors.extend(flaws.into_iter().map(|(at, flaw)| {
                            self.sources[at.file].error((at.byte, flaw.of(table)))
                        }))
                    }
                }
            }
        }
        let at = Location { file: parts[0][0].file, byte: program[parts[0][0]].name.at };
        if errors.is_empty() { Ok(Located { table, at, slots }) } else { Err(errors) }
    }

    /// An error if writing another table would change this one, even if it is frozen.
    fn dependence(&self, table: &Table, parts: &[Vec<Id>]) -> Option<SourceError> {
        let own = parts.concat();
        let reached = self.context.program.dependencies(own.iter().copied());
        let mut owned = reached.keys().filter_map(|id| Some((id, *self.owners.get(id)?)));
        let (id, other) = owned.find(|&(_, other)| other != table)?;
        let (table, other) = (table.name.clone(), other.name.clone());
        Some(match own.contains(id) {
            true => self.error(*id, SourceFault::Shared { first: other, second: table }),
            false => self.error(own[0], SourceFault::Derived { table, other }),
        })
    }

    /// The constants that hold tuned numbers, and are named beyond their definition and their table.
    fn used_elsewhere(&self, tuned: &[Located<'_>], lexed: &[lex::Lexed<'_>]) -> Vec<String> {
        let program = self.context.program;
        let holders = tuned.iter().flat_map(|table| &table.slots).map(|slot| slot.holder);
        let mut holders = Vec::from_iter(holders.filter(|id| !self.owners.contains_key(id)));
        holders.dedup();
        let mut uses: HashMap<_, _> =
            holders.iter().map(|&id| (program[id].name.text, 0)).collect();
        for token in lexed.iter().flat_map(|file| file.macros.iter().flatten().chain(&file.code)) {
            uses.entry(token.text).and_modify(|count| *count += 1);
        }
        let names = holders.iter().map(|&id| program[id].name.text);
        let names = names.filter(|name| uses.remove(name).is_some_and(|count| count > 2));
        names.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
    }

    fn error(&self, id: Id, fault: SourceFault) -> SourceError {
        self.sources[id.file].error((self.context.program[id].name.at, fault))
    }
}
