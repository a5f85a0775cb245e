//! Hands the manual's Rust code to rustdoc, so that no page can be forgotten.

#[path = "src/pages.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod pages;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../../README.md");
    println!("cargo::rerun-if-changed=../../docs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut modules = String::new();
    for page in pages::manual() {
        let blocks = page.blocks();
        if blocks.iter().any(pages::Block::is_doctest) {
            let name = page.name.to_lowercase().replace(['/', '-', '.'], "_");
            modules += &format!("#[doc = include_str!({:?})] mod {name} {{}}\n", page.path());
        }
        for block in blocks.iter().filter(|block| block.language == "rust,ignore") {
            if let Some(file) = block.file_name().map(|name| out.join(name)) {
                fs::create_dir_all(file.with_file_name(""))?;
                fs::write(file, &block.code)?;
            }
        }
    }
    fs::write(out.join("doctests.rs"), modules)
}
