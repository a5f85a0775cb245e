//! All the sources together, and what a name in one of them stands for.

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;

use super::Language;
use super::literal::Literal;
use super::outline::{Definition, Origin, Outline};
use super::token::{Token, Tokens, inside, split};

/// Ends cycles of names.
pub const MAX_NAME_CHAIN: usize = 32;

/// A definition that has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub file: usize,
    index: usize,
}

/// Where a name is used.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub file: usize,
    /// Whether the constants of functions may be meant.
    pub is_inner: bool,
}

pub struct Program<'a> {
    pub files: Vec<Outline<'a>>,
    by_name: HashMap<&'a [u8], Vec<Id>>,
}

impl<'a> Index<Id> for Program<'a> {
    type Output = Definition<'a>;

    fn index(&self, id: Id) -> &Definition<'a> {
        &self.files[id.file].values[id.index]
    }
}

impl<'a> Program<'a> {
    pub fn new(files: Vec<Outline<'a>>) -> Self {
        let (program, mut by_name) =
            (Self { files, by_name: HashMap::new() }, HashMap::<_, Vec<_>>::new());
        program.ids().for_each(|id| by_name.entry(program[id].name.text).or_default().push(id));
        Self { by_name, ..program }
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        let counts = self.files.iter().map(|file| file.values.len()).enumerate();
        counts.flat_map(|(file, count)| (0..count).map(move |index| Id { file, index }))
    }

    pub fn site(&self, id: Id) -> Site {
        Site { file: id.file, is_inner: self[id].is_inner }
    }

    /// The indices of the files in its language, its own first.
    pub fn files_from(&self, site: Site) -> impl Iterator<Item = usize> {
        let is_other = move |&file: &usize| {
            file != site.file && self.files[file].language == self.files[site.file].language
        };
        [site.file].into_iter().chain((0..self.files.len()).filter(is_other))
    }

    /// Those that it can see, each with its file.
    pub fn aliases(&self, site: Site) -> impl Iterator<Item = (usize, &Definition<'a>)> {
        let files = self.files_from(site);
        let files = files.filter(move |&file| file == site.file || !self.files[file].is_unit);
        files.flat_map(|file| self.files[file].aliases.iter().map(move |alias| (file, alias)))
    }

    /// What `A` or `scope::A` may stand for.
    pub fn lookup(&self, path: Tokens<'_>, site: Site) -> Vec<Id> {
        let (scope, name) = match path {
            [.., scope, _, name] => (Some(scope), name),
            [.., name] => (None, name),
            [] => return Vec::new(),
        };
        let is_meant = |&id: &Id| {
            self.is_visible(id, site)
                && scope.is_none_or(|scope| self.files[id.file].encloses(scope, &self[id]))
        };
        let all = self.by_name.get(name.text).into_iter().flatten().copied();
        let mut found = Vec::from_iter(all.filter(is_meant));
        // Each file of Rust is a module, whose own names come first.
        let is_own = |id: &Id| id.file == site.file;
        if self.files[site.file].language == Language::Rust && found.iter().any(is_own) {
            found.retain(is_own);
        }
        found
    }

    /// Whether it can call a macro of this name.
    pub fn has_macro(&self, name: &str, site: Site) -> bool {
        let mut all = self.by_name.get(name.as_bytes()).into_iter().flatten();
        all.any(|&id| self[id].origin == Origin::Function && self.is_visible(id, site))
    }

    fn is_visible(&self, id: Id, site: Site) -> bool {
        let (definition, file) = (&self[id], &self.files[id.file]);
        if id.file == site.file {
            return site.is_inner || !definition.is_inner;
        }
        let is_linked = definition.origin == Origin::Variable
            && !definition.declared.iter().any(|token| token.is_any(&["static", "constexpr"]));
        file.language == self.files[site.file].language
            && !definition.is_inner
            && (is_linked || !file.is_unit)
    }

    /// A product of numbers, and of constants that are defined once, as numbers.
    pub fn length(&self, tokens: Tokens<'_>, site: Site) -> Option<usize> {
        let times = |product: usize, factor| product.checked_mul(self.count(factor, site, 0)?);
        split(tokens, "*").into_iter().try_fold(1, times)
    }

    fn count(&self, tokens: Tokens<'_>, site: Site, depth: usize) -> Option<usize> {
        let whole = |value: f64| (value >= 0.0).then_some(value as usize);
        match tokens {
            _ if depth > MAX_NAME_CHAIN => None,
            [open, ..] if open.is("(") && open.tree_len == tokens.len() => {
                self.count(inside(tokens), site, depth + 1)
            }
            _ if is_path(tokens) => {
                let [id] = self.lookup(tokens, site)[..] else { return None };
                match self[id].origin {
                    Origin::Enumerator { counted: Some(value), .. } => whole(value),
                    _ => self.count(self[id].value, self.site(id), depth + 1),
                }
            }
            _ => {
                let file = &self.files[site.file];
                whole(Literal::parse(tokens, file.text, file.language)?.value)
            }
        }
    }

    /// These definitions and all that they are made from, with whether each is reached twice or more.
    pub fn dependencies(&self, from: impl IntoIterator<Item = Id>) -> BTreeMap<Id, bool> {
        let (mut reached, mut waiting) = (BTreeMap::new(), Vec::from_iter(from));
        while let Some(id) = waiting.pop() {
            let before = reached.get(&id).copied();
            reached.insert(id, before.is_some());
            if before == Some(true) {
                continue;
            }
            for &tokens in self[id].lengths.iter().chain([&self[id].value]) {
                waiting.extend(paths(tokens).flat_map(|path| self.lookup(path, self.site(id))));
            }
        }
        reached
    }
}

/// Whether they are `A`, `::A` or `a::b::A`.
pub fn is_path(tokens: Tokens<'_>) -> bool {
    let fits = |(index, token): (usize, &Token<'_>)| match index % 2 {
        0 => token.is_word(),
        _ => token.is("::"),
    };
    !tokens.is_empty() && tokens.iter().rev().enumerate().all(fits)
}

/// The names among tokens, each with its scope. Those of fields are left out.
fn paths<'a>(tokens: Tokens<'a>) -> impl Iterator<Item = Tokens<'a>> {
    (0..tokens.len()).filter_map(move |index| match &tokens[..=index] {
        [.., name] if !name.is_word() => None,
        [.., dot, _] if dot.is(".") => None,
        [.., scope, colons, _] if scope.is_word() && colons.is("::") => {
            Some(&tokens[index - 2..=index])
        }
        _ => Some(&tokens[index..=index]),
    })
}
