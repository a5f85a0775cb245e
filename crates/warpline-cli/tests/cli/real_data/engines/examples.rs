//! The four engines of `examples/engines`, each on a copy of its source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::{MISMATCH, cc, command, complaint, cxx, feed, folder_with, repository};
use crate::folder::{Folder, finish, number, result, succeeded};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    C,
    Cpp,
    Python,
    Rust,
}

use Language::{C, Cpp, Python, Rust};

/// A copy of an example, beside `games.book`.
struct Example {
    language: Language,
    folder: Folder,
}

impl Example {
    fn new(language: Language, positions: usize) -> Self {
        let folder = folder_with(positions);
        let source = match language {
            C => "c",
            Cpp => "cpp",
            Python => "python",
            Rust => "rust/src",
        };
        copy(&repository().join("examples/engines").join(source), &folder.path("."));
        Self { language, folder }
    }

    #[track_caller]
    fn edit(&self, file: &str, old: &str, new: &str) {
        let source = String::from_utf8(self.folder.bytes(file)).unwrap();
        assert_eq!(source.matches(old).count(), 1, "{file}: {old}");
        self.folder.write(file, source.replace(old, new));
    }

    /// Builds the `tuner` or the `player`.
    fn build(&self, program: &str) {
        let run = |command| _ = succeeded(finish(command));
        match (self.language, program) {
            (C, "tuner") => run(cc(&self.folder, "-O2 -DTUNE engine.c -o tuner")),
            (C, _) => run(cc(&self.folder, "engine.c -o player")),
            (Cpp, "tuner") => run(cxx(&self.folder, "-O1 -DWARPLINE_TUNE engine.cpp -o tuner")),
            (Cpp, _) => run(cxx(&self.folder, "engine.cpp -o player")),
            (Python, _) => {}
            (Rust, _) => {
                run(rustc(&self.folder, "lib.rs --crate-type lib --crate-name example_engine"));
                let library = "--extern example_engine=libexample_engine.rlib";
                run(rustc(&self.folder, &format!("bin/{program}.rs {library}")));
            }
        }
    }

    fn command(&self, verb: &str, flags: &str) -> Command {
        let line = format!("{verb} games.book {flags}");
        match self.language {
            C | Cpp => self.folder.command(&format!("tune {line} --engine ./tuner")),
            Python => self.folder.command(&format!("tune {line} --engine ./engine.py")),
            Rust => command(&self.folder, self.folder.path("tuner"), &line),
        }
    }

    #[track_caller]
    fn json(&self, verb: &str, flags: &str) -> Value {
        result(&succeeded(finish(self.command(verb, &format!("{flags} --json")))))
    }

    fn output(&self, program: &str) -> String {
        succeeded(feed(&self.folder, command(&self.folder, self.folder.path(program), "")))
    }
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

/// Links the libraries that cargo built for these tests. Cargo itself would build them all again
/// for a package outside the workspace.
fn rustc(folder: &Folder, line: &str) -> Command {
    static LIBRARIES: LazyLock<[(&str, PathBuf); 2]> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args("test --workspace --test cli --no-run --message-format json".split(' '));
        let output = cargo.current_dir(repository()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let messages: Vec<Value> = messages.map(Result::unwrap).collect();
        ["warpline_cli", "warpline_eval"].map(|name| {
            let artifact = messages.iter().find(|message| {
                message["reason"] == "compiler-artifact" && message["target"]["name"] == name
            });
            (name, artifact.unwrap()["filenames"][0].as_str().unwrap().into())
        })
    });
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let mut rustc = command(folder, rustc, &format!("--edition 2024 -C opt-level=1 {line}"));
    for (name, path) in &*LIBRARIES {
        rustc.arg(format!("--extern={name}={}", path.display()));
        rustc.arg("-L").arg(path.parent().unwrap());
    }
    rustc
}

#[test]
#[ignore = "needs WARPLINE_DATA, gcc, g++, python3 and cargo"]
fn the_examples_and_their_files_of_terms_reach_the_same_loss() {
    let examples = [C, Cpp, Python, Rust].map(|language| Example::new(language, 64_000));
    examples.iter().for_each(|example| example.build("tuner"));
    let [c, cpp, python, _] = &examples;
    c.folder.write("games.terms", c.output("tuner"));
    cpp.folder.write("games.terms", cpp.output("tuner"));
    python.folder.write("games.terms", python.output("engine.py"));
    for flags in ["", "--k 2.5 --holdout 0 --epochs 8", "--freeze activity --bound king=0..22"] {
        let flags = format!("--mode folded --device cpu {flags}");
        let from_file = format!("tune fit --terms games.terms {flags}");
        let mut results = Vec::from_iter(examples.iter().map(|one| one.json("fit", &flags)));
        results.extend([c, cpp, python].map(|example| example.folder.json(&from_file)));
        let losses = Vec::from_iter(results.iter().map(|result| number(&result["loss"])));
        assert!(losses.iter().all(|a| losses.iter().all(|b| a - b < 1e-6)), "{flags}: {losses:?}");
        for result in &results {
            assert!(result["positions"] == 64_000 && result["parameters"] == 813);
            // With games held out, a tune gives up part of the loss for caution.
            match result["holdout_gain"].as_f64() {
                Some(gain) => {
                    assert!(gain > 3.0 * number(&result["holdout_gain_error"]), "{flags}")
                }
                None => assert!(number(&result["loss"]) < number(&result["start_loss"]) - 0.003),
            }
        }
    }
}

#[test]
#[ignore = "needs WARPLINE_DATA, gcc, g++, python3 and cargo"]
fn the_examples_play_the_same_integers() {
    let [c, cpp, rust] = [C, Cpp, Rust].map(|language| {
        let example = Example::new(language, 10_000);
        example.build("player");
        example.output("player")
    });
    let terms = Example::new(Python, 10_000).output("engine.py");
    let python = terms.lines().filter_map(|line| line.strip_prefix("eval "));
    assert!(cpp.lines().count() == 10_000 && cpp == c && cpp == rust && cpp.lines().eq(python));
}

fn check_writing_back(language: Language, file: &str) {
    let example = Example::new(language, 64_000);
    example.build("tuner");
    let fit = example.json("fit", &format!("--k 2.5 --holdout 0 --device cpu --write {file}"));
    example.build("tuner");
    example.build("player");
    let check = example.json("check", "--k 2.5 --player ./player");
    let [start, rounded, rebuilt] =
        [&fit["start_loss"], &fit["rounded_loss"], &check["loss"]].map(number);
    assert!((rebuilt - rounded).abs() < 1e-8 && rebuilt < start - 0.003, "{rounded}, {check}");
}

#[test]
#[ignore = "needs WARPLINE_DATA and gcc"]
fn c_that_is_written_back_and_rebuilt_has_the_rounded_loss() {
    check_writing_back(C, "engine.c");
}

#[test]
#[ignore = "needs WARPLINE_DATA and g++"]
fn cpp_that_is_written_back_and_rebuilt_has_the_rounded_loss() {
    check_writing_back(Cpp, "engine.cpp");
}

#[test]
#[ignore = "needs WARPLINE_DATA and cargo"]
fn rust_that_is_written_back_and_rebuilt_has_the_rounded_loss() {
    check_writing_back(Rust, "weights.rs");
}

fn check_refusal(example: &Example, flags: &str) {
    let before = example.folder.contents();
    for verb in ["check", "fit"] {
        let message = complaint(example.command(verb, flags));
        assert!(message.contains(MISMATCH), "{verb}: {message}");
    }
    assert!(example.folder.contents() == before);
}

fn check_a_planted_player(language: Language, file: &str, term: &str) {
    let example = Example::new(language, 2000);
    example.build("tuner");
    example.edit(file, term, &format!("{term} {term}"));
    example.build("player");
    example.json("check", "");
    check_refusal(&example, "--player ./player");
}

#[test]
#[ignore = "needs WARPLINE_DATA and g++"]
fn a_term_that_cpp_plays_twice_is_caught() {
    check_a_planted_player(Cpp, "engine.cpp", "score += kMobility[kind - Knight] * count(moves);");
}

#[test]
#[ignore = "needs WARPLINE_DATA and cargo"]
fn a_term_that_rust_plays_twice_is_caught() {
    let term = "score += weights.passed[7 - relative(square) / 8];";
    check_a_planted_player(Rust, "evaluation.rs", term);
}

#[test]
#[ignore = "needs WARPLINE_DATA and gcc"]
fn a_term_that_c_does_not_trace_is_caught() {
    let example = Example::new(C, 2000);
    example.edit("engine.c", "TRACE(Passed[7 - relative / 8], us, 1);", "");
    example.build("tuner");
    check_refusal(&example, "");
}

#[test]
#[ignore = "needs WARPLINE_DATA and python3"]
fn a_term_that_python_plays_twice_is_caught() {
    let example = Example::new(Python, 2000);
    example.json("check", "");
    let term = "[PASSED[rank] for rank in side.passed]";
    example.edit("engine.py", term, &format!("{term} + {term}"));
    check_refusal(&example, "");
}
