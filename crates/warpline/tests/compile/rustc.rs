//! Compiling a user's program. This calls `rustc` itself, since cargo would build all dependencies again for
//! another package.

use std::env::{current_exe, var_os};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The library that cargo built for these tests. It is up to date, and so is any newer one.
fn newest_library(folder: &Path) -> PathBuf {
    let is_library = |name: &str| name.starts_with("libwarpline-") && name.ends_with(".rlib");
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let libraries = entries.filter(|entry| is_library(&entry.file_name().to_string_lossy()));
    libraries.max_by_key(|entry| entry.metadata().unwrap().modified().unwrap()).unwrap().path()
}

pub fn command(source: &Path, into: &Path) -> Command {
    let (test, mut command) =
        (current_exe().unwrap(), Command::new(var_os("RUSTC").unwrap_or("rustc".into())));
    let libraries = test.parent().unwrap();
    command
        .arg("--edition=2024")
        .arg(format!("--out-dir={}", into.display()))
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!("--extern=warpline={}", newest_library(libraries).display()))
        .arg(source);
    command
}
