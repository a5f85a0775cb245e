//! `--write`.

use serde_json::json;

use super::with_positions;
use crate::folder::Folder;

const MATERIAL: &str = "// Mine.
const MATERIAL: [Score; 5] = [
    S(  1,   2), S(  3,   4), S(  5,   6), S(  7,   8), S(  9,   10),
];
";
const DEFAULTS: &str = "    S( 85, 110), S(320, 300), S(335, 320), S(460, 540), S(980, 1000),";

/// Has the material in `m.rs`, and empty squares in `s.h`.
fn with_sources() -> Folder {
    let folder = with_positions();
    folder.write("m.rs", MATERIAL).write("s.h", "short kSquares[6][64][2] = {};\n");
    folder
}

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.bytes(name)).unwrap()
}

#[test]
fn sources_take_the_tuned_weights_and_no_other_file_is_made() {
    let (folder, tune) = (with_sources(), "tune fit a.txt --epochs 2 --write m.rs --write s.h");
    let names = folder.names();
    let table = folder.text(tune);
    assert!(table.contains("sources   m.rs: changed 10 numbers in 1 table\n"), "{table}");
    assert_eq!(folder.names(), names);

    let result = folder.json(tune);
    assert_eq!(result["sources"][1], json!({"file": "s.h", "tables": ["squares"], "changed": 0}));
    let queen = result["weights"]["tables"]["material"][4][1].as_f64().unwrap();
    assert!(text(&folder, "m.rs").ends_with(&format!(" {queen:.0}),\n];\n")));
}

#[test]
fn saved_weights_are_written_without_training() {
    let folder = with_sources();
    folder.json("tune fit b.txt --epochs 0 -o w.json");
    folder.text("tune fit b.txt --init w.json --epochs 0 --freeze squares --write m.rs");
    assert_eq!(text(&folder, "m.rs").lines().nth(2), Some(DEFAULTS));
}

#[test]
fn a_dry_run_shows_the_diff_and_touches_nothing() {
    let folder = with_sources();
    let (before, tune) =
        (folder.contents(), "tune fit b.txt --epochs 0 --freeze squares --write m.rs --dry-run");
    let (shown, result) = (folder.text(tune), folder.json(tune));
    let diff = result["sources"][0]["diff"].as_str().unwrap();
    assert!(diff.starts_with("--- m.rs\n") && diff.contains(&format!("\n+{DEFAULTS}\n")), "{diff}");
    assert!(shown.starts_with(diff) && shown.contains("would change 10 numbers"), "{shown}");
    assert!(folder.contents() == before);
}

#[test]
fn a_source_is_checked_before_any_position_is_read() {
    let folder = with_sources();
    folder.write("bad.txt", "nonsense\n").write("six.h", "\nScore kMaterial[6] = {};");
    for (flags, words) in [
        ("--write m.rs", &["m.rs: ", "squares"][..]),
        ("--write s.h --write six.h", &["six.h, line 2: ", "[5] pairs", "[6]"]),
        ("--write s.h --write six.h --write m.rs", &["six.h, line 2: ", "m.rs, line 2"]),
        ("--write missing.rs", &["missing.rs"]),
    ] {
        folder.fails(&format!("tune fit bad.txt {flags}"), words);
    }
    folder.is_misused("tune fit b.txt --write engine.py", &["--write", "Rust or C++"]);
    folder.is_misused("tune fit b.txt --dry-run", &["--write"]);
    for other in ["--write ./m.rs", "-o m.rs", "--trace m.rs"] {
        folder.is_misused(&format!("tune fit b.txt --write m.rs {other}"), &["the same file"]);
    }
}

#[test]
fn a_refusal_at_the_end_changes_no_source_and_saves_the_weights() {
    let folder = with_sources();
    let tune = "tune fit b.txt --write s.h --write m.rs --bound material[4]=4e4..";
    folder.fails(&format!("{tune} --epochs 0"), &["m.rs, line 3: ", "material[4].mg", "32767"]);
    for (flags, saved) in [("", "psqt.json"), ("-o w.h", "psqt-2.json"), ("-o w.json", "w.json")] {
        let before = folder.contents();
        let output = crate::folder::finish(folder.command(&format!("{tune} --epochs 1 {flags}")));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && message.ends_with(&format!(" {saved}\n")));
        assert!(before.iter().all(|(name, bytes)| folder.contents()[name] == *bytes));
        folder.json(&format!("tune fit b.txt --epochs 0 --init {saved}"));
    }
}

#[cfg(unix)]
#[test]
fn a_source_keeps_its_link_and_permissions_and_edits_made_during_the_tune() {
    use std::fs::{self, File, Permissions};
    use std::io::Write;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = with_sources();
    symlink("m.rs", folder.path("link.rs")).unwrap();
    fs::set_permissions(folder.path("m.rs"), Permissions::from_mode(0o640)).unwrap();
    let made = std::process::Command::new("mkfifo").arg(folder.path("pipe")).status();
    assert!(made.unwrap().success());
    let (pipe, source, positions) =
        (folder.path("pipe"), folder.path("m.rs"), folder.bytes("b.txt"));
    // The pipe opens once the sources have been checked.
    std::thread::spawn(move || {
        let mut pipe = File::options().write(true).open(pipe).unwrap();
        fs::write(source, MATERIAL.replace("Mine", "Edited")).unwrap();
        pipe.write_all(&positions).unwrap();
    });
    folder.text("tune fit pipe --epochs 0 --freeze squares --write link.rs");
    let new = text(&folder, "m.rs");
    assert!(new.starts_with("// Edited.") && new.contains(DEFAULTS), "{new}");
    assert!(folder.path("link.rs").is_symlink());
    assert_eq!(folder.path("m.rs").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
