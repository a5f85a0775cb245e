//! Misuse that must not compile. Each case differs from its twin, which runs, by that misuse alone.

#[path = "compile/rustc.rs"]
mod rustc;

use std::fs;
use std::path::PathBuf;

fn assert_refused(case: &str) {
    let source = PathBuf::from(format!("tests/compile/{case}_refused.rs"));
    let scratch = tempfile::tempdir().unwrap();
    let output = rustc::command(&source, scratch.path())
        .args(["--emit=metadata", "--verbose"])
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let (errors, _) = report.split_once("\nerror: aborting").expect("the misuse was accepted");
    // Positions in the library change with every edit.
    let errors =
        Vec::from_iter(errors.split('\n').filter(|line| !line.contains(" crates/"))).join("\n");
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
cases!(kernel_signature, kernel_syntax, kernel_types);
