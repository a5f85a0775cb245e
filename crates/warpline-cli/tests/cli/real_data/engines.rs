//! Engines that are built from source and tuned, as their authors would. These need `gcc`, `g++`,
//! `python3` and cargo as well as the positions.

mod c_header;
mod examples;
mod guides;
mod header;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::folder::{Folder, finish};

/// What the check says of a recording that is not the integer evaluation.
const MISMATCH: &str = "the recording is not the engine's own evaluation";

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder whose `games.book` has the first positions of the public book.
fn folder_with(positions: usize) -> Folder {
    let book = super::positions::path("byteknight-lichess-test.book");
    let book = std::fs::read_to_string(book).unwrap();
    let folder = Folder::new();
    folder.write("games.book", book.split_inclusive('\n').take(positions).collect::<String>());
    folder
}

/// Runs a program in a folder, with words that are separated by spaces.
fn command(folder: &Folder, program: impl AsRef<OsStr>, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(line.split_whitespace()).current_dir(folder.path("."));
    command
}

/// The compiler that `CXX` names, or `g++`, with every warning an error.
fn cxx(folder: &Folder, line: &str) -> Command {
    let compiler = std::env::var_os("CXX").unwrap_or("g++".into());
    let mut command = command(folder, compiler, line);
    command.args("-std=c++17 -Wall -Wextra -Wpedantic -Wconversion -Werror -I".split(' '));
    command.arg(repository().join("include"));
    command
}

/// The compiler that `CC` names, or `gcc`, with every warning an error.
fn cc(folder: &Folder, line: &str) -> Command {
    let mut command = command(folder, std::env::var_os("CC").unwrap_or("gcc".into()), line);
    command.args("-std=c99 -Wall -Wextra -pedantic -Wconversion -Werror -I".split(' '));
    command.arg(repository().join("include"));
    command
}

/// What follows these keywords.
fn lines<'a>(terms: &'a str, keywords: &[&str]) -> Vec<&'a str> {
    let lines = terms.lines().filter_map(|line| line.split_once(' '));
    lines.filter(|(keyword, _)| keywords.contains(keyword)).map(|(_, rest)| rest).collect()
}

/// Gives a program `games.book` as its input.
fn feed(folder: &Folder, command: Command) -> std::process::Output {
    let mut command = assert_cmd::Command::from_std(command);
    command.timeout(crate::patience::patience());
    command.write_stdin(folder.bytes("games.book")).output().unwrap()
}

/// What a command that must fail says on both of its streams.
#[track_caller]
fn complaint(command: Command) -> String {
    let output = finish(command);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    said
}
