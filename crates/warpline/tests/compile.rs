//! Misuse that must not compile. Each case differs from its twin, which runs, by that misuse alone.

use std::env::{current_exe, var_os};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The library that cargo built for these tests. It is up to date, and so is any newer one.
fn newest_library(folder: &Path) -> PathBuf {
    let is_library = |name: &str| name.starts_with("libwarpline-") && name.ends_with(".rlib");
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let libraries = entries.filter(|entry| is_library(&entry.file_name().to_string_lossy()));
    libraries.max_by_key(|entry| entry.metadata().unwrap().modified().unwrap()).unwrap().path()
}

/// Calls `rustc` itself, since cargo would build all dependencies again for another package.
fn assert_refused(case: &str) {
    let source = PathBuf::from(format!("tests/compile/{case}_refused.rs"));
    let (test, scratch) = (current_exe().unwrap(), tempfile::tempdir().unwrap());
    let libraries = test.parent().unwrap();
    let output = Command::new(var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--emit=metadata", "--verbose"])
        .arg(format!("--out-dir={}", scratch.path().display()))
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!("--extern=warpline={}", newest_library(libraries).display()))
        .arg(&source)
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let (errors, _) = report.split_once("\nerror: aborting").expect("the misuse was accepted");
    // Positions in the library change with every edit.
    let errors =
        Vec::from_iter(errors.split('\n').filter(|line| !line.contains("--> crates/"))).join("\n");
    let expected = fs::read_to_string(source.with_extension("stderr")).unwrap();
    assert!(errors == expected, "expected:\n{expected}\nfound:\n{errors}");
}

macro_rules! cases {
    ($($case:ident),*) => {$(
        mod $case {
            include!(concat!("compile/", stringify!($case), "_accepted.rs"));

            #[test]
            fn is_refused() {
                super::assert_refused(stringify!($case));
            }

            #[test]
            fn is_accepted_once_mended() {
                main().unwrap();
            }
        }
    )*};
}

cases!(writing, escaping_view, escaping_data, short_borrow, outcome, unsubmitted);
