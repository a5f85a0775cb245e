//! Engines that are programs, played by shell scripts.

use std::time::Duration;

use warpline_chess::{
    Check, EngineError, Position, Program, ProgramEngine, ProgramError, ProgramFault,
};
use warpline_fit::predict;

use crate::games::{positions, runtime};

const HEAD: &str = "printf 'warpline-terms 1\\nview mover\\nnumbers w 2\\n'";
/// The evaluation is the weight times the length of the board.
const ANSWER: &str = r#"board=${fen%% *}; n=${#board}
    printf 'position %s\nsum score w:%d\neval %d\nend\n' "$fen" $n $((2 * n))"#;

fn shell(script: &str) -> Program {
    Program::new("sh").arguments(["-c", script])
}

/// `trouble` runs before the answer to this position.
fn script(position: &Position, trouble: &str) -> String {
    let fen = position.fen();
    format!(
        "{HEAD}; while read -r fen; do if [ \"$fen\" = '{fen}' ]; then {trouble}; fi; {ANSWER}; done"
    )
}

fn failure(program: Program, positions: &[Position]) -> ProgramError {
    let record = |served: ProgramEngine| served.record(&runtime("cpu", 2), positions, |_, _| ());
    match ProgramEngine::new(program).and_then(record) {
        Err(EngineError::Program(failure)) => *failure,
        other => panic!("{other:?}"),
    }
}

#[test]
fn answers_keep_their_order_and_come_from_one_copy_for_each_thread() {
    let (folder, positions) = (tempfile::tempdir().unwrap(), positions(1500, 7));
    let log = folder.path().join("starts");
    let served = ProgramEngine::new(shell(&format!(
        "echo >>'{}'; {}",
        log.display(),
        script(&positions[0], ":")
    )))
    .unwrap();
    let recorded = served.record(&runtime("cpu", 3), &positions, |_, _| ()).unwrap();
    assert_eq!((recorded.len(), std::fs::read(log).unwrap().len()), (1500, 1 + 3));
    for (recorded, position) in recorded.iter().zip(&positions) {
        let sign = if position.fen().contains(" w ") { 1.0 } else { -1.0 };
        let expected = sign * position.fen().find(' ').unwrap() as f64;
        assert_eq!(predict(&served.model(), &[1.0], recorded).unwrap(), expected);
    }
}

#[test]
fn a_program_may_hold_its_output_back_and_flood_its_stderr() {
    let positions = positions(600, 7);
    let script =
        format!("all=$({}); echo \"$all\"", script(&positions[9], "yes | head -n 500000 >&2"));
    let recorded = ProgramEngine::new(shell(&script)).unwrap().record(
        &runtime("cpu", 1),
        &positions,
        |_, _| (),
    );
    assert_eq!(recorded.unwrap().len(), 600);
}

#[test]
fn a_crash_has_the_stderr_and_the_position_even_if_earlier_answers_were_lost() {
    let positions = positions(600, 7);
    let plain = script(&positions[437], "echo 'bad \x1b[0mrook' >&2; exit 3");
    for script in [format!("all=$({plain}) && echo \"$all\""), plain] {
        let failure = failure(shell(&script), &positions);
        assert!(matches!(failure.cause, ProgramFault::Failed(status) if status.code() == Some(3)));
        assert_eq!((&failure.fen, failure.is_located), (&Some(positions[437].fen()), true));
        assert_eq!(failure.stderr, "bad \u{fffd}[0mrook");
    }
}

#[test]
fn a_crash_in_the_middle_of_a_line_is_a_crash() {
    let positions = positions(20, 7);
    let failure =
        failure(shell(&script(&positions[5], "printf 'posi'; kill -SEGV $$")), &positions);
    assert!(
        failure.to_string().contains("SIGSEGV") && failure.fen == Some(positions[5].fen()),
        "{failure}"
    );
}

/// `run` gets a command that never ends. Returns once none of those is left.
fn with_sleeper(run: impl FnOnce(String)) {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let holder = std::fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let reader = std::fs::File::open(&pipe).unwrap();
    run(format!("exec 3>'{}'; sleep 1000 >&3", pipe.display()));
    drop(holder);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "");
}

#[test]
fn a_hang_is_ended_with_all_that_the_program_started() {
    let positions = positions(20, 7);
    with_sleeper(|sleep| {
        let program = shell(&script(&positions[11], &format!("echo thinking >&2; {sleep}")));
        let failure = failure(program.timeout(Duration::from_secs(3)), &positions);
        assert!(matches!(failure.cause, ProgramFault::Hung(_)), "{failure}");
        assert_eq!((failure.fen, failure.stderr), (Some(positions[11].fen()), "thinking".into()));
    });
}

#[test]
fn what_a_sound_program_leaves_behind_is_ended() {
    let positions = positions(20, 7);
    with_sleeper(|sleep| {
        let served =
            ProgramEngine::new(shell(&script(&positions[11], &format!("{sleep} & :")))).unwrap();
        assert_eq!(served.record(&runtime("cpu", 1), &positions, |_, _| ()).unwrap().len(), 20);
    });
}

#[test]
fn nonsense_has_its_line_and_its_position() {
    let positions = positions(20, 7);
    for (trouble, words) in [
        ("echo 'info string hello'", "line 16 of the program's output: expected `position`"),
        ("yes", "found `y`"),
        ("yes | tr -d '\\n'", "longer than 16 MiB"),
        ("continue", "the FEN that it was sent"),
        ("exit", "ended without an answer"),
    ] {
        let failure = failure(shell(&script(&positions[3], trouble)), &positions);
        assert!(failure.to_string().contains(words), "{failure}");
        assert_eq!(failure.fen, Some(positions[3].fen()), "{trouble}");
    }
}

#[test]
fn a_failure_before_or_after_the_positions_names_none() {
    let positions = positions(4, 7);
    let sound = script(&positions[0], "seen=1");
    for (program, words) in [
        (Program::new("./no-such-engine"), "./no-such-engine: cannot start"),
        (shell("echo oh no >&2"), "`warpline-terms 1`\n  its stderr:\n    oh no"),
        (shell("echo 'Engine 1.0'"), "is `Engine 1.0`"),
        (shell("yes '# thinking'").timeout(Duration::from_millis(300)), "hangs"),
        (shell(&format!("{sound}; [ -z $seen ] || exit 9")), "exit status: 9"),
        (
            shell(&format!("{sound}; [ -z $seen ] || printf 'position\\nsum score\\nend'")),
            "more records",
        ),
    ] {
        let failure = failure(program, &positions);
        assert!(failure.to_string().contains(words) && failure.fen.is_none(), "{failure}");
    }
}

#[test]
fn a_players_numbers_replace_the_programs_own() {
    let (rt, positions) = (runtime("cpu", 2), positions(300, 7));
    let served = ProgramEngine::new(shell(&script(&positions[0], ":"))).unwrap();
    let mismatches = |answer: &str| {
        let player =
            shell(&format!("while read -r fen; do board=${{fen%% *}}; echo {answer}; done"));
        Check::new()
            .player(player)
            .engine(&rt, &served, &positions, |_, _| ())
            .map(|found| found.mismatches)
    };
    assert_eq!(mismatches("$((2 * ${#board}))").unwrap(), 0);
    assert_eq!(mismatches("$((4 * ${#board}))").unwrap(), 300);
    assert!(
        mismatches("cp 12").unwrap_err().to_string().contains("a finite number, and found `cp 12`")
    );
}
