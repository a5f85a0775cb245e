//! Seeded random kernels, each beside a plain Rust function with the same body.
//!
//! The kernels that [`generate`] writes and `runner.rs` become one program, `random_kernels` in cargo's folder for
//! the files of tests. Its argument is `host` or `cuda`.

mod generate;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const KERNELS: u64 = 256;

fn build() -> PathBuf {
    let (folder, tests) =
        (env!("CARGO_TARGET_TMPDIR"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/for_each"));
    let cases: String = (0..KERNELS)
        .map(|seed| format!("(case_{seed}::kernel::run, case_{seed}::plain::run), "))
        .collect();
    let mut program = format!(
        "#![allow(warnings, arithmetic_overflow, unconditional_panic)]\n\
         #[path = \"{tests}/host.rs\"] mod host;\n\
         #[path = \"{tests}/random/runner.rs\"] mod runner;\n\
         fn main() {{ runner::run(&[{cases}]) }}\n"
    );
    program.extend((0..KERNELS).map(generate::case));
    let source = Path::new(folder).join("random_kernels.rs");
    fs::write(&source, program).unwrap();
    let mut rustc = crate::rustc::command(&source, Path::new(folder));
    // Without the checks, plain Rust wraps as a kernel does.
    rustc.arg("-Coverflow-checks=off").env("CARGO_TARGET_TMPDIR", folder);
    assert!(rustc.status().unwrap().success());
    source.with_extension("")
}

fn run(device: &str) {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    assert!(Command::new(PROGRAM.get_or_init(build)).arg(device).status().unwrap().success());
}

#[test]
#[ignore = "needs a C++ compiler and NVRTC"]
fn host() {
    run("host");
}

#[test]
#[ignore = "needs a GPU"]
fn cuda() {
    run("cuda");
}
