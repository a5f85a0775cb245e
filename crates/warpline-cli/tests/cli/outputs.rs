//! Output files appear whole or not at all.

use crate::folder::Folder;
use crate::matrices::Rows;

#[test]
fn without_an_output_no_file_is_made() {
    let folder = Folder::new();
    folder.text("solve --random 4");
    assert!(folder.names().is_empty());
}

#[test]
fn an_earlier_file_is_replaced_whole() {
    let folder = Folder::new();
    folder.write("x.npy", vec![b'x'; 10_000]).text("solve --random 4 -o x.npy");
    assert_eq!(Rows::read(&folder, "x.npy").shape(), (4, 1));
    assert_eq!(folder.names(), ["x.npy"]);
}

/// The matrix is not positive definite, which only the work would show.
#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_work() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(3).with(1, 1, -1.0).npy()).write("old.npy", "earlier");
    std::fs::create_dir(folder.path("folder.npy")).unwrap();
    for (path, cause) in [
        ("absent/x.npy", "no folder absent"),
        ("a.npy/x.npy", "no folder a.npy"),
        ("folder.npy", "a folder"),
        ("x.csv", ".npy or .mtx"),
    ] {
        folder.fails(&format!("solve a.npy -o {path} --factor old.npy"), &[path, cause]);
        folder.fails(&format!("solve a.npy -o old.npy --factor {path}"), &[path, cause]);
        folder.fails(&format!("matmul a.npy a.npy -o {path}"), &[path, cause]);
    }
}

#[test]
fn the_solution_and_the_factor_cannot_share_a_file() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("inner")).unwrap();
    for other in ["x.npy", "./x.npy", "inner/../x.npy"] {
        folder.is_misused(&format!("solve --random 4 -o x.npy --factor {other}"), &["same file"]);
    }
}

#[test]
fn names_may_hold_spaces_and_any_letters() {
    let folder = Folder::new();
    folder.write("größe 1.npy", Rows::definite(3).npy());
    let mut command = folder.command("solve");
    command.args(["größe 1.npy", "-o", "解 x.npy"]);
    crate::folder::succeeded(crate::folder::finish(command));
    assert_eq!(folder.names(), ["größe 1.npy", "解 x.npy"]);
}

#[cfg(unix)]
mod unix {
    use std::process::{Command, Stdio};

    use super::{Folder, Rows};
    use crate::folder::binary;

    #[test]
    fn a_link_does_not_hide_that_two_outputs_share_a_file() {
        let folder = Folder::new();
        std::os::unix::fs::symlink("x.npy", folder.path("link.npy")).unwrap();
        let line = "solve --random 4 -o x.npy --factor link.npy";
        folder.is_misused(line, &["same file"]);
        folder.write("x.npy", "earlier").is_misused(line, &["same file"]);
    }

    /// The solution fits the limit on a file's size, and the factor does not.
    #[test]
    fn running_out_of_room_for_the_second_file_changes_neither() {
        let folder = Folder::new();
        folder.write("x.npy", "earlier");
        let mut command = Command::new("sh");
        let script = r#"ulimit -f 16 && exec "$0" solve --random 100 -o x.npy --factor l.npy"#;
        command.args(["-c", script]).arg(binary()).current_dir(folder.path(""));
        folder.refuses(command, 1, &["l.npy"]);
    }

    #[test]
    fn a_signal_while_writing_leaves_the_whole_file_or_none() {
        for signal in ["INT", "TERM", "HUP"] {
            let folder = Folder::new();
            let mut command = folder.command("solve --random 700 --factor l.mtx");
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            // The first file to appear is the temporary one.
            let is_empty = || folder.path("").read_dir().unwrap().next().is_none();
            while is_empty() {
                assert!(child.try_wait().unwrap().is_none() || !is_empty(), "no file was written");
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            if child.try_wait().unwrap().is_none() {
                let kill = format!("kill -s {signal} {}", child.id());
                assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            }
            let output = child.wait_with_output().unwrap();
            if output.status.success() {
                assert_eq!(folder.names(), ["l.mtx"]);
                assert_eq!(Rows::read(&folder, "l.mtx").shape(), (700, 700));
            } else {
                assert!(folder.names().is_empty(), "{signal} left {:?}", folder.names());
                assert!(output.stderr.starts_with(b"error: interrupted"), "{output:?}");
            }
        }
    }
}
