//! Output files appear whole or not at all.

#[cfg(target_os = "linux")]
mod failures;
#[cfg(unix)]
mod names;
mod rule;
#[cfg(unix)]
mod streams;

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
    folder.write("x.npy", Rows::definite(40).npy()).text("solve --random 4 -o x.npy");
    assert_eq!(Rows::read(&folder, "x.npy").shape(), (4, 1));
    assert_eq!(folder.names(), ["x.npy"]);
}

/// The matrix is not positive definite, which only the work would show.
#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_work() {
    let folder = Folder::new();
    folder
        .write("a.npy", Rows::definite(3).with(1, 1, -1.0).npy())
        .write("old.npy", Rows::definite(2).npy());
    std::fs::create_dir(folder.path("folder.npy")).unwrap();
    for (path, cause) in [
        ("absent/x.npy", "no folder absent"),
        ("a.npy/x.npy", "no folder a.npy"),
        ("folder.npy", "a folder"),
        ("x.json", "must end in .npy"),
    ] {
        folder.fails(&format!("solve a.npy -o {path} --factor old.npy"), &[path, cause]);
        folder.fails(&format!("solve a.npy -o old.npy --factor {path}"), &[path, cause]);
        folder.fails(&format!("inv a.npy -o {path} --assume pos"), &[path, cause]);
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
    fn running_out_of_room_for_the_second_file_leaves_its_old_one_and_costs_not_the_first() {
        let (folder, earlier) = (Folder::new(), Rows::definite(2).npy());
        folder.write("x.npy", &earlier).write("l.npy", &earlier);
        let mut command = Command::new("sh");
        let script = r#"ulimit -f 16 && exec "$0" solve --random 100 -o x.npy --factor l.npy"#;
        command.args(["-c", script]).arg(binary()).current_dir(folder.path(""));
        let output = crate::folder::finish(command);
        assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"error: l.npy: "));
        assert!(folder.bytes("l.npy") == earlier && folder.names() == ["l.npy", "x.npy"]);
        Rows::read(&folder, "x.npy").assert_within(1e-9, &Rows::new(100, 1, |_, _| 1.0));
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
            assert!(output.status.success() || output.stderr.starts_with(b"error: interrupted"));
            if output.status.success() || !is_empty() {
                assert_eq!(folder.names(), ["l.mtx"], "{signal}");
                assert_eq!(Rows::read(&folder, "l.mtx").shape(), (700, 700));
            }
        }
    }

    #[test]
    fn a_signal_ends_a_command_whose_stderr_nobody_reads() {
        use std::io::Read;

        let (mut reader, writer) = std::io::pipe().unwrap();
        let folder = Folder::new();
        let mut command = folder.command("solve --random 400 --factor -");
        let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        reader.read_exact(&mut [0]).unwrap();
        let kill = format!("sleep 0.2; kill -s TERM {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let (ended, end) = std::sync::mpsc::channel();
        std::thread::spawn(move || ended.send(child.wait().unwrap()));
        assert_eq!(end.recv_timeout(crate::patience::patience()).unwrap().code(), Some(1));
    }

    #[test]
    fn ctrl_c_ends_an_extraction_from_a_stalled_pipe_and_leaves_no_file() {
        use std::io::Write;

        for signal in ["INT", "TERM"] {
            let folder = Folder::new();
            let mut command = folder.command("tune extract /dev/stdin -o a.book");
            let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let mut stalled = child.stdin.take().unwrap();
            // This is more than a pipe holds, so the command is reading when it returns.
            stalled.write_all(super::rule::GAME.repeat(10_000).as_bytes()).unwrap();
            let kill = format!("kill -s {signal} {}", child.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            let (ended, end) = std::sync::mpsc::channel();
            std::thread::spawn(move || ended.send(child.wait_with_output().unwrap()));
            let output = end.recv_timeout(crate::patience::patience()).unwrap();
            assert!(output.stderr.starts_with(b"error: interrupted"), "{output:?}");
            assert_eq!((output.status.code(), folder.names()), (Some(1), vec![]));
        }
    }
}
