//! Tokens, and the trees that brackets make of them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// A string, a character or a lifetime.
    Quoted,
    /// Stands for a whole line of the preprocessor's.
    Directive,
    Punct,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    /// Its first byte in the file.
    pub at: usize,
    /// How many tokens its tree has: more than one for a bracket that opens. One that is never
    /// closed reaches beyond the end.
    pub tree_len: usize,
}

pub type Tokens<'a> = &'a [Token<'a>];

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_word(&self) -> bool {
        self.kind == Kind::Word
    }

    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }
}

pub fn closer_of(opener: &[u8]) -> Option<&'static str> {
    match opener {
        b"(" => Some(")"),
        b"[" => Some("]"),
        b"{" => Some("}"),
        _ => None,
    }
}

/// Sets each opening bracket's `tree_len`.
pub fn pair_brackets(tokens: &mut [Token<'_>]) {
    let mut open = Vec::new();
    for index in 0..tokens.len() {
        if let Some(closer) = closer_of(tokens[index].text) {
            tokens[index].tree_len = tokens.len() + 1;
            open.push((index, closer));
        } else if let Some((first, _)) = open.pop_if(|(_, closer)| tokens[index].is(closer)) {
            tokens[first].tree_len = index + 1 - first;
        }
    }
}

/// The first token of each tree, with its index.
pub fn roots<'a>(tokens: Tokens<'a>) -> impl Iterator<Item = (usize, &'a Token<'a>)> {
    let at = move |index| Some((index, tokens.get(index)?));
    std::iter::successors(at(0), move |&(index, token): &(usize, &Token<'_>)| {
        at(index + token.tree_len)
    })
}

/// The same without what lies between `<` and `>` after a name, and without those two.
pub fn outside_angles<'a>(tokens: Tokens<'a>) -> impl Iterator<Item = (usize, &'a Token<'a>)> {
    let mut depth = 0usize;
    roots(tokens).filter(move |&(index, token)| {
        let is_name =
            |before: &Token<'_>| before.is("::") || (before.is_word() && !before.is("operator"));
        let was_outside = depth == 0;
        if token.is("<") && tokens[..index].last().is_some_and(is_name) {
            depth += 1;
        } else if token.is(">") {
            depth = depth.saturating_sub(1);
        }
        was_outside && depth == 0
    })
}

/// What lies between the bracket that `tokens` start with and its partner.
pub fn inside(tokens: Tokens<'_>) -> Tokens<'_> {
    &tokens[1..(tokens[0].tree_len - 1).clamp(1, tokens.len())]
}

/// Splits at each `mark` that is in no brackets.
pub fn split<'a>(tokens: Tokens<'a>, mark: &str) -> Vec<Tokens<'a>> {
    let (mut parts, mut first) = (Vec::new(), 0);
    for (index, _) in outside_angles(tokens).filter(|(_, token)| token.is(mark)) {
        parts.push(&tokens[first..index]);
        first = index + 1;
    }
    parts.push(&tokens[first..]);
    parts
}

/// The bytes of tokens, of which there must be some.
pub fn span(tokens: Tokens<'_>) -> Range<usize> {
    tokens[0].at..tokens[tokens.len() - 1].end()
}
