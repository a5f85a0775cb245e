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
    let (folder, tune) =
        (with_sources(), "tune fit a.txt --epochs 2 --holdout 0 --write m.rs --write s.h");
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
    let tune = "tune fit b.txt --holdout 0 --write s.h --write m.rs --bound material[4].mg=4e4..";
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

/// Has `w.terms` for the tables `Val[2]` and `Bias`, whose bounds `TUNE` moves.
fn with_terms() -> Folder {
    let record = |result| {
        format!("position\nresult {result}\nconst phase 1/2\nsum score Val[1] Bias\nend\n")
    };
    let head = "warpline-terms 1\npairs Val[2] 0 0 100 120\nnumbers Bias 7\n";
    let folder = Folder::new();
    folder.write("w.terms", head.to_owned() + &[1, 1, 0].map(record).concat());
    folder
}

const TUNE: &str =
    "tune fit --terms w.terms --no-check --k 1 --epochs 0 --bound Val[1]=130.. --bound Bias=9..";

/// What a tune that succeeds says on stderr.
fn warnings(folder: &Folder, flags: &str) -> String {
    let output = crate::folder::finish(folder.command(&format!("{TUNE} {flags}")));
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn constants_in_another_file_take_the_weights_and_their_other_uses_are_told() {
    let folder = with_terms();
    let eval =
        |bias| format!("int Val[N] = {{0, S(MG, EG)}};\nint Bias = V({bias}), margin = MG;\n");
    folder.write("eval.c", eval(7)).write("types.h", "enum { MG = 100, EG = 120, N = 2 };\n");
    let said = warnings(&folder, "--write eval.c --write types.h");
    assert!(said.contains("warning: --write changes the constants MG: "), "{said}");
    assert_eq!(text(&folder, "types.h"), "enum { MG = 130, EG = 130, N = 2 };\n");
    assert_eq!(text(&folder, "eval.c"), eval(9));
}

#[test]
fn all_that_is_refused_is_reported_at_once_and_frozen_tables_are_not() {
    let folder = with_terms();
    let source = "int Val[2] = {0, S(MG,\n2 * 60)};\nint Bias = half(14);\n";
    folder.write("eval.c", source);
    let faults = [
        "eval.c, line 1: ",
        "`MG`",
        "\neval.c, line 2: ",
        "`2 * 60`",
        "\neval.c, line 3: ",
        "`half(14)`",
    ];
    folder.refuses(folder.command(&format!("{TUNE} --write eval.c")), 1, &faults);
    folder.write("eval.c", source.replace("half(14)", "7"));
    warnings(&folder, "--only Bias --write eval.c");
    assert_eq!(text(&folder, "eval.c"), source.replace("half(14)", "9"));
}

#[test]
fn a_frozen_table_stays_and_is_named_if_the_tune_has_other_numbers_for_it() {
    let folder = with_terms();
    folder.write("eval.c", "int Val[2] = {0, S(100, 120)}, Bias = 7;");
    let said = warnings(&folder, "--only Bias --write eval.c");
    assert!(said.contains("other numbers than this tune in Val: "), "{said}");
    assert_eq!(text(&folder, "eval.c"), "int Val[2] = {0, S(100, 120)}, Bias = 9;");
}
