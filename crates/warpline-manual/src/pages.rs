//! The manual's pages, and the code blocks in them.

use std::fs;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The README and every page under `docs`.
pub fn manual() -> Vec<Page> {
    let (mut pages, mut names) = (Vec::new(), vec!["docs".to_owned(), "README.md".to_owned()]);
    while let Some(name) = names.pop() {
        if name.ends_with(".md") {
            pages.push(Page::read(&name));
        } else if let Ok(entries) = repository().join(&name).read_dir() {
            let entries = entries.map(|entry| entry.unwrap().file_name());
            names.extend(entries.map(|entry| format!("{name}/{}", entry.display())));
        }
    }
    pages.sort_by(|a, b| a.name.cmp(&b.name));
    pages
}

/// A Markdown file.
pub struct Page {
    /// Its path from the root of the checkout.
    pub name: String,
    text: String,
}

impl Page {
    /// Panics if the checkout has no such file.
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(repository().join(name));
        Self { name: name.into(), text: text.unwrap_or_else(|error| panic!("{name}: {error}")) }
    }

    /// Where the file is.
    pub fn path(&self) -> PathBuf {
        repository().join(&self.name)
    }

    /// The blocks whose fences start a line.
    pub fn blocks(&self) -> Vec<Block> {
        let block = |text: &str| {
            let (language, code) = text.split_once('\n').unwrap_or((text, ""));
            Block { language: language.into(), code: format!("{code}\n") }
        };
        self.text.split("\n```").skip(1).step_by(2).map(block).collect()
    }

    /// All that is outside those blocks.
    pub fn prose(&self) -> String {
        self.text.split("\n```").step_by(2).collect()
    }
}

/// A fenced block of code.
pub struct Block {
    /// What follows the opening fence, such as `rust,no_run`.
    pub language: String,
    /// The lines between the fences.
    pub code: String,
}

impl Block {
    /// Whether rustdoc compiles it.
    pub fn is_doctest(&self) -> bool {
        matches!(&*self.language, "rust" | "rust,no_run")
    }

    /// The name that the reader is to save it under, if it starts with one in a comment.
    pub fn file_name(&self) -> Option<&str> {
        self.first_comment().filter(|comment| comment.contains('.') && !comment.contains(' '))
    }

    /// The file that it quotes, if it starts with the comment `From PATH`.
    pub fn quoted_file(&self) -> Option<&str> {
        self.first_comment()?.strip_prefix("From ")
    }

    fn first_comment(&self) -> Option<&str> {
        let line = self.code.lines().find(|line| !line.starts_with("#!"))?;
        line.strip_prefix("// ").or(line.strip_prefix("# "))
    }
}
