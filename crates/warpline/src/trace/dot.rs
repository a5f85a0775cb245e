//! Writing a task graph in Graphviz's DOT language.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use crate::Place;

/// Graphviz may refuse a string of 16 KiB, but joins shorter ones. No character takes more than
/// seven bytes once it is escaped.
const MAX_CHARS: usize = 2000;

#[derive(Clone)]
pub(crate) struct DotNode<'a> {
    pub id: u64,
    pub name: Cow<'a, str>,
    pub place: Place,
}

/// Each edge goes from the id of a task to that of one which follows it.
pub(crate) fn write_dot<'a>(
    out: impl Write,
    nodes: impl IntoIterator<Item = DotNode<'a>>,
    edges: impl IntoIterator<Item = (u64, u64)>,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    writeln!(out, "digraph tasks {{\n  node [shape=box, style=filled];")?;
    for DotNode { id, name, place } in nodes {
        let colour = if place == Place::Cpu { "lightblue" } else { "palegreen" };
        write!(out, "  {id} [label=")?;
        write_text(&mut out, &name)?;
        writeln!(out, r#", tooltip="task {id} on {place}", fillcolor={colour}];"#)?;
    }
    for (from, to) in edges {
        writeln!(out, "  {from} -> {to};")?;
    }
    writeln!(out, "}}")?;
    out.flush()
}

/// Even in quotes, Graphviz expands `\N` and the like, and HTML's entities.
fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    write!(out, "\"")?;
    for (index, letter) in text.chars().enumerate() {
        if index > 0 && index % MAX_CHARS == 0 {
            write!(out, "\" + \"")?;
        }
        match letter {
            '"' | '\\' => write!(out, "\\{letter}"),
            '\n' => write!(out, "\\n"),
            '&' => write!(out, "&amp;"),
            // These would end a C string or spoil an SVG, so they are escaped.
            _ if letter.is_control() => write!(out, "\\{}", letter.escape_default()),
            _ => write!(out, "{letter}"),
        }?;
    }
    write!(out, "\"")
}
