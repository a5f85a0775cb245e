//! `--engine`, `--terms` and `tune check`, with an engine that counts rooks and pawns.

use std::os::unix::fs::PermissionsExt;

use super::with_positions;
use crate::folder::{Folder, finish, number, result};

/// The recording and the engine's own evaluation each count White's pawns as often as an argument says.
const ENGINE: &str = r#"#!/bin/sh
exec awk -v recorded="${1:-1}" -v own="${2:-1}" '
function count(letter,  board) { board = $1; return gsub(letter, "", board) }
BEGIN {
    print "warpline-terms 1\nname ../rooks & pawns\nnumbers men[2] 100 500\nnumbers spare 1"
    print "formula material + max(material, 0) / 8 + min(material, 0) / 8"
}
{
    rooks = count("R") - count("r")
    print "position", $0, "\nsum material men[0]:" (recorded * count("P") - count("p")), "men[1]:" rooks
    material = 100 * (own * count("P") - count("p")) + 500 * rooks
    print "eval", material + int(material / 8), "\nend"
}'
"#;
pub const TWICE_IN_PLAY: &str = "--engine-arg 1 --engine-arg 2";
const TWICE_FOR_WHITE: &str = "--engine-arg 2 --engine-arg 2";

/// Also has `engine`, and `a.terms`, which it made of `a.txt`.
pub fn with_engine() -> Folder {
    let folder = with_positions();
    program(&folder, "engine", ENGINE);
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "sh engine <a.txt >a.terms"]).current_dir(folder.path("."));
    assert!(finish(command).status.success());
    folder
}

/// `cp` makes it, since a file that this process has open for writing may not be run.
fn program(folder: &Folder, name: &str, text: &str) {
    let source = folder.write("source", text).path("source");
    std::fs::set_permissions(&source, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert!(
        std::process::Command::new("cp")
            .arg(source)
            .arg(folder.path(name))
            .status()
            .unwrap()
            .success()
    );
}

test_on_each_device!(a_program_and_its_file_of_terms_tune_alike);

fn a_program_and_its_file_of_terms_tune_alike(device: &str) {
    let folder = with_engine();
    let fit = |inputs| {
        folder.json(&format!("tune fit {inputs} --blend 0.5 --epochs 20 --lr 4 --device {device}"))
    };
    let (served, filed) = (fit("a.txt --engine engine"), fit("--terms a.terms"));
    assert!(number(&served["loss"]) < number(&served["start_loss"]) - 1e-3, "{served}");
    assert_eq!((&served["positions"], &served["parameters"]), (&2000.into(), &3.into()));
    for key in ["loss", "holdout_loss", "k", "weights", "positions"] {
        assert_eq!(served[key], filed[key], "{key}");
    }
}

#[test]
fn an_engines_name_is_no_path() {
    let folder = with_engine();
    assert!(folder.text("tune fit --terms a.terms").contains("../rooks & pawns, 3 weights"));
    let start = folder.json("tune fit a.txt --engine ./engine --init rooks-pawns.json --epochs 0");
    assert_eq!(start["k_source"], "init");
}

#[test]
fn a_sound_engine_passes_its_check() {
    let folder = with_engine();
    for (inputs, asymmetric) in
        [("a.txt --engine engine", 0.into()), ("--terms a.terms", serde_json::Value::Null)]
    {
        let found = folder.json(&format!("tune check {inputs}"));
        assert_eq!((&found["mismatches"], &found["compared"]), (&0.into(), &2000.into()));
        assert_eq!((&found["asymmetric"], &found["unused"]), (&asymmetric, &vec!["spare"].into()));
        let fit = folder.json(&format!("tune fit {inputs} --holdout 0 --epochs 0"));
        assert!(
            (number(&found["loss"]) - number(&fit["loss"])).abs() < 1e-7 && found["k"] == fit["k"]
        );
        assert!(folder.text(&format!("tune check {inputs}")).contains("0 of 2000"));
    }
}

#[test]
fn a_check_that_passes_lists_no_position_and_joins_unused_neighbours() {
    let folder = Folder::new();
    let head = "warpline-terms 1\nnumbers a[2][5]\nnumbers b\nformula a[0][3] + a[1][1]";
    folder.write("a.terms", format!("{head}\nposition\nresult 1\neval 0\nend"));
    let text = folder.text("tune check --terms a.terms --k 1");
    assert!(text.contains("0 of 1: all agree") && !text.contains("recorded"), "{text}");
    assert!(text.contains("a[0][0 to 2], a[0][4], a[1][0], a[1][2 to 4]\n"), "{text}");
}

#[test]
fn a_group_is_frozen_and_bounded_by_its_name() {
    let folder = with_engine();
    let terms = String::from_utf8(folder.bytes("a.terms")).unwrap();
    let terms = terms.replace("numbers men", "group pieces\nnumbers men");
    folder.write("a.terms", terms.replace("numbers spare", "group rest\nnumbers spare"));
    let fit = |flags| folder.json(&format!("tune fit --terms a.terms --holdout 0 --k 1 {flags}"));
    let men = |flags| fit(flags)["weights"]["tables"]["men"].clone();
    assert_ne!(men("--freeze rest"), serde_json::json!([100.0, 500.0]));
    assert_eq!(men("--freeze pieces"), serde_json::json!([100.0, 500.0]));
    assert_eq!(men("--bound pieces=200..300 --epochs 0"), serde_json::json!([200.0, 300.0]));
}

#[track_caller]
fn failed_check(folder: &Folder, flags: &str, words: &str) -> serde_json::Value {
    let output = finish(folder.command(&format!("tune check {flags} --json")));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && stderr.starts_with("error: ") && stderr.contains(words),
        "{stderr}"
    );
    result(&String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_mismatch_fails_the_check_and_stops_a_fit_unless_it_is_allowed() {
    let (folder, flags) = (with_engine(), format!("a.txt --engine engine {TWICE_IN_PLAY}"));
    let found = failed_check(&folder, &flags, "is not the engine's own evaluation");
    assert!(number(&found["mismatches"]) > 1500.0 && found["worst"][0]["position"].is_string());
    let fit = format!("tune fit {flags} -o w.json");
    folder.refuses(folder.command(&fit), 1, &["a.txt: ", " 0 1: own ", "--no-check"]);
    folder.text(&format!("{fit} --no-check"));
    folder.text(&format!("{fit} --tolerance 1000"));
}

#[test]
fn a_player_is_what_the_recording_is_held_against() {
    let folder = with_engine();
    program(&folder, "player", "#!/bin/sh\n./engine 1 2 | sed -n 's/^eval//p'");
    failed_check(&folder, "a.txt --engine engine --player player", "is not the engine's own");
    folder.refuses(folder.command("tune fit a.txt --engine engine --player player"), 1, &["own "]);
}

#[test]
fn asymmetry_and_having_nothing_to_compare_fail_the_check_and_warn_a_fit() {
    let folder = with_engine();
    let terms = String::from_utf8(folder.bytes("a.terms")).unwrap();
    folder.write("bare.terms", terms.replace("eval", "# eval"));
    let lopsided = format!("a.txt --engine engine {TWICE_FOR_WHITE}");
    for (flags, words) in
        [(&*lopsided, "their mirror image"), ("--terms bare.terms", "nothing was compared")]
    {
        assert_eq!(failed_check(&folder, flags, words)["mismatches"], 0);
        let output = finish(folder.command(&format!("tune fit {flags} --epochs 1 --json")));
        assert!(output.status.success() && output.stderr.starts_with(b"warning: "));
        let fit = result(&String::from_utf8(output.stdout).unwrap());
        assert!(fit["warnings"][0].as_str().unwrap().contains(words));
    }
}

#[test]
fn a_broken_engine_changes_no_file() {
    let folder = with_engine();
    program(&folder, "short", "#!/bin/sh\nhead -n 7 | ./engine; echo tired >&2");
    program(&folder, "stuck", "#!/bin/sh\necho loading >&2; sleep 1000");
    let eighth =
        String::from_utf8(folder.bytes("a.txt")).unwrap().lines().nth(7).unwrap()[..20].to_owned();
    for (flags, words) in [
        ("short --threads 1 --no-check", ["short: ", &eighth, "tired"]),
        ("stuck --engine-timeout 1", ["stuck: ", "hangs", "loading"]),
        ("a.txt", ["a.txt: ", "cannot start", "denied"]),
    ] {
        folder.refuses(
            folder.command(&format!("tune fit a.txt -o w.json --engine {flags}")),
            1,
            &words,
        );
    }
    folder.fails("tune fit --terms a.terms --terms missing.terms", &["missing.terms"]);
    folder.fails("tune fit --terms a.txt", &["a.txt, line 1", "warpline-terms 1"]);
}

#[test]
fn a_source_is_held_against_the_engines_own_numbers() {
    let (folder, fit) =
        (with_engine(), "tune fit --terms a.terms --epochs 1 --holdout 0 --write w.h");
    let with_men = |men| folder.write("w.h", format!("int spare = 1;\nint men[2] = {{{men}}};"));
    assert_eq!(with_men("100, 500").json(fit)["warnings"], serde_json::json!([]));
    with_men("500, 100").fails(fit, &["w.h, line 2: ", "men", "in another order"]);
    let output = finish(with_men("90, 500").command(fit));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && stderr.contains("than the engine in men:"), "{stderr}");
}

#[test]
fn flags_that_do_not_go_together_are_wrong_usage() {
    let folder = with_engine();
    for (line, word) in [
        ("check a.txt", "--engine"),
        ("fit --engine engine", "FILE"),
        ("fit a.txt --terms a.terms", "--terms"),
        ("fit a.txt --engine engine --model psqt", "--model"),
        ("fit a.txt --player engine", "--player"),
        ("fit a.txt --engine engine --freeze rooks", "the tables are men, spare"),
        ("fit a.txt --engine engine --checkpoint engine", "same file"),
        ("fit --terms a.terms --trace a.terms", "same file"),
    ] {
        folder.is_misused(&format!("tune {line}"), &[word]);
    }
}
