//! Command lines that are wrong, and the help that puts them right.

use crate::folder::{Folder, finish};

#[test]
fn missing_and_surplus_arguments_are_wrong_usage() {
    for (line, word) in [
        ("factor a.npy", "factor"),
        ("solve", "<A>"),
        ("solve a.npy b.npy c.npy", "c.npy"),
        ("solve a.npy b.npy --random 4", "--random"),
        ("solve a.npy --tiles 4", "--tile"),
        ("solve a.npy -o", "--output"),
        ("solve a.npy --assume symmetric", "auto, pos, general"),
        ("inv a.npy", "--output"),
        ("inv -o x.npy", "<A>"),
        ("inv a.npy b.npy -o x.npy", "b.npy"),
        ("inv a.npy --random 4 -o x.npy", "--random"),
        ("inv a.npy -o x.npy --precision mixed", "f64, f32"),
        ("matmul a.npy b.npy", "--output"),
        ("matmul a.npy -o c.npy", "<B>"),
        ("lstsq a.npy b.npy", "--output"),
        ("lstsq a.npy -o x.npy", "<B>"),
        ("eigh a.npy b.npy", "b.npy"),
        ("eigh a.npy --precision mixed", "f64, f32"),
        ("svd -o s.npy", "<A>"),
        ("devices all", "all"),
        ("load", "<PATH>"),
        ("load a.safetensors --tensor", "--tensor"),
    ] {
        Folder::new().is_misused(line, &[word]);
    }
}

#[test]
fn a_bad_value_is_wrong_usage_and_names_its_flag() {
    let folder = Folder::new();
    for (flag, values) in [
        ("device", &["gpu", "cuda:", "cuda:x", "cuda:0,0", "sim:0", "sim:1000", ""][..]),
        ("threads", &["0", "-1", "two", "1000000"]),
        ("device-memory", &["lots", "-1GiB", "4XB", "1e30"]),
        ("tile", &["0", "-8", "1.5"]),
        ("precision", &["f16"]),
    ] {
        for command in ["solve --random 4 -o x.npy", "matmul a.npy b.npy -o c.npy"] {
            for value in values {
                folder.is_misused(&format!("{command} --json --{flag}={value}"), &[flag]);
            }
        }
    }
    folder.is_misused("solve --random many", &["--random"]);
}

#[test]
fn no_arguments_show_the_commands() {
    let output = finish(Folder::new().command(""));
    let help = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(
        ["devices", "solve", "inv", "matmul", "lstsq", "eigh", "svd", "load"]
            .iter()
            .all(|command| help.contains(command)),
        "{help}"
    );
}

#[test]
fn help_names_every_flag() {
    let shared = ["--device ", "--threads", "--device-memory", "--trace", "--json"];
    for (command, own) in [
        ("devices", &[][..]),
        ("solve", &["--output", "--factor", "--tile", "--precision", "--random", "--assume"]),
        ("inv", &["--output", "--tile", "--precision", "--assume", "--allow-singular"]),
        ("matmul", &["--output", "--tile", "--precision"]),
        ("lstsq", &["--output", "--rcond", "--precision"]),
        ("eigh", &["--output", "--vectors", "--precision"]),
        ("svd", &["--output", "--u ", "--vt", "--rcond", "--precision"]),
        ("load", &["--tensor", "--verify"]),
        ("tune fit", &["--model", "--output", "--init", "--k ", "--checkpoint", "--resume"]),
    ] {
        let help = Folder::new().text(&format!("{command} --help"));
        assert!(shared.iter().chain(own).all(|flag| help.contains(flag)), "{help}");
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(
        Folder::new().text("--version"),
        concat!("warpline ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = Folder::new().text(&format!("completions {shell}"));
        let words = ["inv", "lstsq", "vectors", "extract", "assume", "device-memory", "skip-bad"];
        assert!(words.iter().all(|word| script.contains(word)));
    }
    Folder::new().is_misused("completions cmd", &["bash"]);
}
