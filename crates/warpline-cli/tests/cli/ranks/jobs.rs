//! Ranks share one job, or each has its own. They never blend two.

use super::{Ranks, mpirun};
use crate::folder::{Folder, binary, finish, number, succeeded};
use crate::matrices::Rows;
use crate::numbers::{hilbert, singular};

/// Each rank works in a folder that stands for its machine's own disk.
const ON_OWN_DISK: &str = r#"cd $rank && exec "$@""#;

const POSITION: &str = "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1";

/// Disks with the same files, but that the last has `stale` under this name.
fn disks(name: &str, fresh: &[u8], stale: &[u8]) -> Folder {
    let folder = Folder::new();
    for (rank, contents) in [fresh, fresh, stale].into_iter().enumerate() {
        std::fs::create_dir(folder.path(&rank.to_string())).unwrap();
        folder.write(&format!("{rank}/{name}"), contents);
    }
    folder
}

fn identity(by: f64) -> Vec<u8> {
    Rows::new(300, 300, |i, j| by * f64::from(i == j)).npy()
}

#[test]
fn a_stale_copy_of_an_input_is_refused_by_every_command() {
    let book = |result| format!("{POSITION} [{result}]\n").repeat(50).into_bytes();
    let game = |first| format!("[Result \"1-0\"]\n\n1. {first} e5 1-0\n").into_bytes();
    for (name, fresh, stale, lines) in [
        (
            "a.npy",
            identity(2.0),
            identity(5.0),
            &["solve a.npy --tile 64", "inv a.npy -o x.npy", "matmul a.npy a.npy -o c.npy"][..],
        ),
        ("a.book", book("1.0"), book("0.0"), &["tune fit a.book", "tune inspect a.book"]),
        ("a.pgn", game("e4"), game("d4"), &["tune extract a.pgn -o a.book"]),
    ] {
        let folder = disks(name, &fresh, &stale);
        for line in lines {
            let words = format!("ranks 0 and 2 diverge in the contents of {name}");
            let message =
                folder.refuses(Ranks(&folder, 3).scripted(ON_OWN_DISK, line), 1, &[&words]);
            assert_eq!(message.lines().count(), 1, "{message}");
        }
    }
}

#[test]
fn equal_copies_serve_under_any_names_and_on_any_devices() {
    let folder = disks("a.npy", &identity(2.0), &identity(2.0));
    let script = r#"exec "$@" $rank/a.npy --threads 1$rank --device $([ $rank = 1 ] && echo sim:1 || echo cpu)"#;
    let stdout = succeeded(finish(Ranks(&folder, 3).scripted(script, "solve --tile 64 --json")));
    let logdet = number(&crate::folder::result(&stdout)["logdet"]);
    assert!((logdet - 300.0 * 2f64.ln()).abs() < 1e-10, "{logdet}");
}

#[test]
fn options_that_differ_are_refused_by_name() {
    let folder = Folder::new();
    folder.write("a.book", format!("{POSITION} [1.0]\n"));
    for (line, own, what) in [
        ("solve --random 9", "-o x$rank.npy", "--output"),
        ("solve --random 9", "$([ $rank = 1 ] && echo --allow-singular)", "--allow-singular"),
        ("inv --random 9 -o x.npy", "$([ $rank = 1 ] && echo --assume general)", "--assume"),
        ("tune fit a.book", "--k 1.$rank", "--k"),
        ("", "$([ $rank = 1 ] && echo devices || echo solve --random 9)", "the command"),
        ("devices", "--trace $rank.json", "--trace"),
    ] {
        let command = Ranks(&folder, 2).scripted(&format!(r#"exec "$@" {own}"#), line);
        folder.refuses(command, 1, &[&format!("diverge in {what};"), "--independent"]);
    }
}

#[test]
fn engines_that_have_loaded_other_weights_are_refused() {
    let folder = crate::fit::engines::with_engine();
    folder.write("by-rank", r#"exec sh -c "$(sed "s/spare 1/spare 1$rank/" engine)""#);
    let line = "tune fit a.txt --engine sh --engine-arg by-rank";
    let command = Ranks(&folder, 2).scripted(r#"export rank; exec "$@""#, line);
    folder.refuses(command, 1, &["diverge in the evaluation's weights"]);
}

#[test]
fn independent_ranks_each_do_their_own_job() {
    let folder = disks("a.npy", &identity(2.0), &identity(5.0));
    let line = "solve a.npy --independent --factor l.npy --json";
    let stdout = succeeded(finish(Ranks(&folder, 3).scripted(ON_OWN_DISK, line)));
    assert!(stdout.matches("logdet\"").count() == 3 && !stdout.contains("ranks"), "{stdout}");
    for (rank, diagonal) in [2f64, 2.0, 5.0].into_iter().enumerate() {
        let factor = Rows::read(&folder, &format!("{rank}/l.npy"));
        factor
            .assert_within(1e-15, &Rows::new(300, 300, |i, j| diagonal.sqrt() * f64::from(i == j)));
    }
}

#[test]
fn ranks_that_leave_the_work_to_the_first_share_its_failure() {
    let folder = Folder::new();
    folder.write("bad.book", "no position\n");
    let script = r#""$@"; echo $? >status-$rank"#;
    let output = finish(Ranks(&folder, 3).scripted(script, "tune inspect bad.book"));
    assert_eq!(String::from_utf8(output.stderr).unwrap().matches("error: ").count(), 1);
    assert!((0..3).all(|rank| folder.bytes(&format!("status-{rank}")) == b"1\n"));
}

#[test]
fn a_launcher_that_counts_other_ranks_than_mpi_is_refused() {
    let folder = Folder::new();
    for rank in ["0", "1"] {
        // To MPI this is a job of one rank, as under a launcher that it cannot talk to.
        let mut command = mpirun::mpirun(1, "env");
        command.args(["-u", "OMPI_COMM_WORLD_RANK", "PMI_SIZE=2", &format!("PMI_RANK={rank}")]);
        command.arg(binary()).args(["solve", "--random", "9", "-o", "x.npy"]);
        command.env("OMPI_MCA_orte_execute_quiet", "1").current_dir(folder.path("."));
        folder.refuses(
            command,
            1,
            &[&format!("as rank {rank} of 2, but to MPI it is rank 0 of 1")],
        );
    }
}

#[test]
fn ranks_refuse_the_numbers_that_one_process_does() {
    let (folder, bit) = (Folder::new(), 2f64.powi(-23));
    let ranks = Ranks(&folder, 3);
    folder.write("singular.npy", singular().npy()).write("hilbert.npy", hilbert(10).npy());
    folder.write("tiny.npy", Rows::new(9, 9, |i, j| f64::from(i == j)).with(7, 7, 1e-50).npy());
    folder.write("large.npy", Rows::new(9, 9, |_, _| 4e7).npy_as("<i4", false, 1));
    let skew = Rows(vec![vec![1.0, 1.0 + 8.0 * bit], vec![1.0, 1.0 + 64.0 * bit]]);
    folder.write("skew.npy", skew.npy_as("<f4", false, 1));
    for (line, words) in [
        ("solve singular.npy --tile 1", "singular to working precision"),
        ("solve skew.npy --tile 1 --assume pos", "not symmetric"),
        ("solve tiny.npy --precision f32 --tile 2", "column 7 are too small for f32"),
        ("matmul large.npy large.npy -o c.npy --tile 2", "2^53"),
    ] {
        ranks.fails(line, 1, &[words]);
    }
    assert!(number(&ranks.json("solve singular.npy --tile 1 --allow-singular")["rcond"]) < 1e-16);
    assert_eq!(ranks.json("solve skew.npy --tile 1")["method"], "lu");
    let rcond = number(&ranks.json("solve hilbert.npy --tile 3")["rcond"]);
    assert!((rcond / 1.68e-13 - 1.0).abs() < 0.05, "{rcond:e}");
}

#[test]
fn a_long_sum_keeps_its_digits_across_ranks() {
    let (folder, depth) = (Folder::new(), 20_000);
    let column = Rows::new(depth, 1, |_, _| f64::from(0.1f32));
    folder.write("row.npy", column.t().npy()).write("column.npy", column.npy());
    Ranks(&folder, 2).json("matmul row.npy column.npy -o c.npy --precision f32 --tile 8");
    Rows::read(&folder, "c.npy").assert_within(4e-4, &column.t().times(&column));
}
