//! Which files an output may replace.

use crate::fit::with_positions;
use crate::folder::Folder;
use crate::matrices::Rows;

pub const GAME: &str = "[Result \"1-0\"]\n\n1. e4 e5 2. Nf3 Nc6 1-0\n";

/// Has inputs for every command.
pub fn with_inputs() -> Folder {
    let folder = with_positions();
    folder.write("a.npy", Rows::definite(3).npy()).write("b.npy", Rows::integers(3, 2).npy());
    folder.write("a.pgn", GAME).write("b.pgn", GAME);
    folder
}

/// Each is followed by the name of a file with this ending.
const OUTPUTS: [(&str, &str); 18] = [
    ("solve a.npy -o", "npy"),
    ("solve a.npy --factor", "mtx"),
    ("inv a.npy -o", "npy"),
    ("inv a.npy -o", "csv"),
    ("matmul a.npy b.npy -o", "npy"),
    ("lstsq a.npy b.npy -o", "npy"),
    ("eigh a.npy -o", "txt"),
    ("eigh a.npy --vectors", "npy"),
    ("svd b.npy --vt", "mtx"),
    ("devices --device cpu --trace", "json"),
    ("tune inspect b.txt --trace", "json"),
    ("tune extract b.pgn -o", "book"),
    ("tune fit b.txt --epochs 1 -o", "json"),
    ("tune fit b.txt --epochs 1 -o", "cpp"),
    ("tune fit b.txt --epochs 1 -o", "rs"),
    ("tune fit b.txt --epochs 1 --report", "html"),
    ("tune fit b.txt --epochs 1 --checkpoint", "checkpoint"),
    ("tune fit b.txt --epochs 1 --trace", "json"),
];

#[test]
fn no_output_replaces_an_input_even_by_force() {
    let folder = with_inputs();
    let mut lines = vec![
        "solve a.npy -o a.npy",
        "solve a.npy --factor ./a.npy",
        "solve a.npy b.npy -o b.npy",
        "solve --random 3 b.npy -o b.npy",
        "inv a.npy -o a.npy",
        "matmul a.npy b.npy -o a.npy",
        "matmul a.npy b.npy -o b.npy",
        "lstsq a.npy b.npy -o a.npy",
        "lstsq a.npy b.npy -o b.npy",
        "eigh a.npy -o a.npy",
        "eigh a.npy --vectors a.npy",
        "svd a.npy --u a.npy",
        "svd a.npy --vt a.npy",
        "tune extract a.pgn b.pgn -o b.pgn",
        "tune inspect b.txt --trace b.txt",
        "tune fit a.txt b.txt --checkpoint b.txt",
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("a.npy", folder.path("soft.npy")).unwrap();
        std::fs::hard_link(folder.path("a.npy"), folder.path("hard.npy")).unwrap();
        lines.extend([
            "solve a.npy -o soft.npy",
            "solve soft.npy -o a.npy",
            "solve a.npy -o hard.npy",
        ]);
    }
    for line in lines {
        for force in ["", "--force"] {
            folder.is_misused(&format!("{line} {force}"), &["the same file as the input"]);
        }
    }
}

#[test]
fn a_file_of_another_kind_is_replaced_only_by_force_and_one_of_the_same_freely() {
    let folder = with_inputs();
    for (command, ending) in OUTPUTS {
        let (name, mine) = (format!("mine.{ending}"), "int evaluate() { return 0; }\n");
        let line = format!("{command} {name}");
        folder.write(&name, mine).is_misused(&line, &[&name, "is not", "--force"]);
        folder.json(&format!("{line} --force"));
        assert_ne!(folder.bytes(&name), mine.as_bytes());
        folder.json(&line);
        folder.write(&name, "").json(&line);
    }
}

#[test]
fn generated_code_with_additions_is_of_another_kind() {
    let folder = with_inputs();
    for (name, added) in [
        ("a.h", "const int MINE[2] = {1, 2};\n"),
        ("b.h", "#define MINE 7\n"),
        ("a.rs", "static MINE: u8 = 7;\n"),
    ] {
        let line = format!("tune fit b.txt --epochs 1 -o {name}");
        folder.json(&line);
        folder.write(name, [folder.bytes(name), added.into()].concat());
        folder.is_misused(&line, &[name, "--force"]);
    }
}

#[test]
fn a_forgotten_name_does_not_cost_the_first_input() {
    let folder = with_inputs();
    folder.is_misused("tune extract -o a.pgn b.pgn", &["a.pgn", "--force"]);
    folder.is_misused("tune fit --checkpoint a.txt b.txt", &["a.txt", "not a checkpoint"]);
}

#[test]
fn outputs_of_a_tune_are_not_taken_for_each_other() {
    let folder = with_inputs();
    let result =
        folder.text("tune fit b.txt --epochs 1 --json --checkpoint run.json --trace t.json");
    folder.write("result.json", result).json("tune fit b.txt --epochs 0 -o w.json -o w.h");
    folder.write("w.h", [folder.bytes("w.h"), "int evaluate() { return 0; }\n".into()].concat());
    for flags in ["-o run.json", "-o t.json", "-o result.json", "-o w.h", "--trace w.json"] {
        folder.is_misused(&format!("tune fit b.txt {flags}"), &["--force"]);
    }
}

#[test]
fn the_checkpoint_of_another_run_is_replaced_only_by_force() {
    let (folder, tune) = (with_inputs(), "tune fit --epochs 2 --checkpoint run");
    folder.json(&format!("{tune} b.txt --lr 1"));
    folder.is_misused(&format!("{tune} a.txt --lr 1"), &["run: ", "its samples", "--force"]);
    folder.is_misused(&format!("{tune} b.txt --lr 2"), &["run: ", "its rate", "--force"]);
    folder.json("tune fit b.txt --lr 2 --epochs 1 --checkpoint other");
    folder.is_misused(&format!("{tune} b.txt --lr 2 --resume other"), &["run: ", "its rate"]);

    folder.json(&format!("{tune} b.txt --lr 2 --force"));
    folder.json(&format!("{tune} b.txt --lr 2 --resume other"));
    let whole = folder.bytes("run");
    folder.write("run", &whole[..whole.len() / 2]);
    folder.is_misused(&format!("{tune} b.txt --lr 2"), &["not a whole checkpoint", "--force"]);
}

#[test]
fn weights_and_checkpoints_may_be_updated_in_place() {
    let folder = with_inputs();
    folder.json("tune fit b.txt --lr 1 --epochs 1 -o w.json --checkpoint run");
    let before = folder.contents();
    let again = folder.json("tune fit b.txt --lr 1 --epochs 3 --resume run --checkpoint run");
    assert_eq!(again["epochs"], 3);
    folder.json("tune fit b.txt --lr 1 --epochs 1 --init w.json -o w.json");
    assert!(
        ["run", "w.json"]
            .iter()
            .all(|&name| before[std::ffi::OsStr::new(name)] != Some(folder.bytes(name)))
    );
}

/// The owner would change, so even force does not help. The matrix would fail in the work.
#[test]
#[cfg(target_os = "linux")]
fn a_file_keeps_its_owner_or_is_refused_before_the_work() {
    use std::fs::{self, File, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    use std::os::unix::process::CommandExt;

    let folder = Folder::new();
    folder.write("bad.npy", Rows::definite(3).with(1, 1, -1.0).npy()).write("x.npy", "");
    let is_superuser = chown(folder.path("x.npy"), Some(1234), Some(5678)).is_ok();
    for (name, mode) in [("x.npy", 0o666), ("bad.npy", 0o644), ("", 0o777)] {
        fs::set_permissions(folder.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let access =
        || folder.path("x.npy").metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let before = access();
    folder.text("solve --random 3 -o x.npy");
    assert_eq!((access(), Rows::read(&folder, "x.npy").shape()), (before, (3, 1)));
    if is_superuser {
        // Another user may have no way to the binary by its path.
        let mut command = std::process::Command::new("/proc/self/fd/0");
        command
            .args(["solve", "bad.npy", "-o", "x.npy", "--assume=pos", "--force"])
            .current_dir(folder.path(""));
        command.uid(4321).gid(5678).stdin(File::open(crate::folder::binary()).unwrap());
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.starts_with("error: x.npy: ") && message.contains("owner"), "{message}");
        assert_eq!((output.status.code(), access()), (Some(1), before));
    }
}
