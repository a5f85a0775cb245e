//! The manual's shell blocks, run page by page in a folder of sample files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use warpline_manual::{Block, Page, manual, repository};

use crate::fit::with_positions;
use crate::folder::{Folder, binary, finish};
use crate::matrices::Rows;

#[test]
fn commands_that_need_only_warpline_run() {
    run_pages(|page| !builds_an_engine(page));
}

#[test]
#[ignore = "needs cc, g++ and python3"]
fn commands_that_build_an_engine_run() {
    run_pages(builds_an_engine);
}

fn builds_an_engine(page: &Page) -> bool {
    let is_source = |block: &Block| block.language != "toml" && block.file_name().is_some();
    page.blocks().iter().any(is_source)
}

fn run_pages(is_wanted: impl Fn(&Page) -> bool) {
    let (metadata, book) = (cargo_metadata(), with_positions().bytes("a.txt"));
    let pages = Vec::from_iter(manual().into_iter().filter(is_wanted));
    assert!(!pages.is_empty());
    for page in pages {
        let shell = Shell::new(&page.name, &metadata, &book);
        for block in page.blocks() {
            match (&*block.language, block.file_name()) {
                ("sh", _) => shell.succeeds(&block.code),
                ("console", _) => shell.follows(&block.code),
                (_, Some(name)) => shell.save(name, &block.code),
                _ => {}
            }
        }
    }
}

fn cargo_metadata() -> Vec<u8> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    finish(cargo).stdout
}

/// A reader's folder, `work`, beside the checkout, `warpline`.
struct Shell<'a> {
    page: &'a str,
    root: Folder,
}

impl<'a> Shell<'a> {
    /// Has the files that the manual's commands take for granted.
    fn new(page: &'a str, metadata: &[u8], book: &[u8]) -> Self {
        let shell = Self { page, root: Folder::new() };
        shell.root.write("metadata.json", metadata);
        shell.save("games.book", book);
        for name in ["match.pgn", "match-1.pgn", "match-2.pgn"] {
            shell.save(name, MATCH);
        }
        // A file's contents decide its format, so text serves under any name.
        for name in ["A.npy", "A0.npy", "B.npy", "1138_bus.mtx"] {
            shell.save(name, Rows::definite(8).market());
        }
        for n in [10, 13] {
            let hilbert = Rows::new(n, n, |i, j| 1.0 / (i + j + 1) as f64);
            shell.save(&format!("hilbert-{n}.mtx"), hilbert.market());
        }
        let length = (GPT2_HEADER.len() as u64).to_le_bytes();
        shell.save("gpt2/model.safetensors", [&length, GPT2_HEADER.as_bytes(), &[0; 8]].concat());
        shell.save("eval.rs", "const MATERIAL: [Score; 5] = [S(0, 0); 5];");

        symlink(repository(), shell.root.path("warpline")).unwrap();
        symlink(repository().join("examples"), shell.root.path("work/examples")).unwrap();
        // The benchmarks take minutes, and the tools have nothing of ours among their arguments.
        for script in [
            "python/bench.py",
            "python/vectors.py",
            "peers/cudastf",
            "peers/run",
            "languages/run",
            "scalapack/run",
        ] {
            let script = format!("crates/warpline-bench/{script}");
            assert!(repository().join(&script).is_file(), "there is no {script}");
            shell.save_empty_program(&script);
        }
        for tool in ["apt-get", "compute-sanitizer", "fastchess"] {
            shell.save_empty_program(&format!("bin/{tool}"));
        }
        // `.ci/c` builds the programs of these pages.
        if page.starts_with("docs/languages/") {
            assert!(repository().join("crates/warpline-c/install").is_file());
            for program in
                ["crates/warpline-c/install", "bin/cc", "bin/c++", "bin/go", "bin/pkg-config"]
            {
                shell.save_empty_program(program);
            }
        }
        shell
    }

    fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.path("work").join(name);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn save_empty_program(&self, name: &str) {
        self.save(name, "#!/bin/sh\n");
        let executable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(self.root.path("work").join(name), executable).unwrap();
    }

    /// Whether the script succeeded, and its stderr.
    fn run(&self, script: &str) -> (bool, String) {
        let mut sh = Command::new("sh");
        sh.arg("-c").arg([include_str!("stand_ins.sh"), script].concat());
        sh.env("REPOSITORY", repository()).env("WARPLINE", binary());
        sh.env("METADATA", self.root.path("metadata.json")).current_dir(self.root.path("work"));
        let output = finish(sh);
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into())
    }

    fn succeeds(&self, script: &str) {
        let (has_succeeded, stderr) = self.run(script);
        assert!(has_succeeded, "{}:\n{script}\n{stderr}", self.page);
    }

    /// Runs each command after a `$`. If an error is shown below it, it must fail with that
    /// error, apart from the digits.
    fn follows(&self, transcript: &str) {
        let words = |text: &str| text.trim().replace(|c: char| c.is_ascii_digit(), "");
        assert!(transcript.starts_with("$ "), "{}: no command in\n{transcript}", self.page);
        for step in transcript[2..].split("\n$ ") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            if shown.starts_with("error: ") {
                let (has_succeeded, stderr) = self.run(command);
                assert!(!has_succeeded, "{}: {command} succeeded", self.page);
                assert_eq!(words(&stderr), words(shown), "{}: {command}", self.page);
            } else {
                self.succeeds(command);
            }
        }
    }
}

const MATCH: &str = "\
    [Result \"1-0\"]\n\n1. e4 {+0.30/9} e5 {-0.20/9} 2. Nf3 {+0.90/9} Nc6 {-0.80/9} 1-0\n\n\
    [Result \"0-1\"]\n\n1. f3 {-0.30/9} d5 {+0.40/9} 2. h4 {-0.90/9} e5 {+1.10/9} 0-1\n";

const GPT2_HEADER: &str = r#"{
    "wte.weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4]},
    "ln_f.bias": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}}"#;
