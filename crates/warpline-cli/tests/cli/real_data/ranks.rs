//! The references, on several ranks.

use super::{Answer, REFERENCES, matrices, positions};
use crate::folder::{Folder, finish, number, result, succeeded};
use crate::ranks::Ranks;

fn check_matrices(ranks: usize, device: &str) {
    let folder = Folder::new();
    for (name, answer) in REFERENCES {
        let tile = answer.small_tile();
        let mut command =
            Ranks(&folder, ranks).command(&format!("solve --json --tile {tile} --device {device}"));
        command.arg(matrices().join(name));
        match answer {
            Answer::Refused(_, words) => _ = folder.refuses(command, 1, &[name, words]),
            Answer::Solved(n, method, sign, logdet) => {
                let result = result(&succeeded(finish(command)));
                assert!(
                    (number(&result["logdet"]) - logdet).abs() <= 1e-11 * logdet.abs(),
                    "{result}"
                );
                assert!(result["method"] == method && result["sign"] == sign, "{name}: {result}");
                assert!(number(&result["residual"]) < 1e-14, "{name}: {result}");
                assert!(result["n"] == n && result["ranks"] == ranks && result["device"] == device);
            }
        }
    }
}

fn check_losses(flags: &str) {
    let folder = Folder::new();
    for (run, expected, tolerance) in
        [("--lr 1 --batch all --epochs 100", 0.12294002, 1e-7), ("", 0.08287337, 1e-6)]
    {
        let line =
            format!("tune fit --json --k 2.5 --init zero --holdout 0 --ridge 0 {flags} {run}");
        let mut command = Ranks(&folder, 3).command(&line);
        command.arg(positions::path("byteknight-lichess-test.book"));
        let result = result(&succeeded(finish(command)));
        assert!(
            (number(&result["loss"]) - expected).abs() < tolerance,
            "{run}: {}",
            result["loss"]
        );
        assert!(result["ranks"] == 3 && result["positions"] == 64_000);
    }
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn every_matrix_gives_its_reference() {
    check_matrices(4, "cpu");
    check_matrices(3, "sim:1");
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn psqt_has_the_reference_losses_on_three_ranks() {
    ["--device cpu", "--device sim:1", "--mode tape"].into_iter().for_each(check_losses);
}

#[test]
#[ignore = "needs a GPU and WARPLINE_DATA"]
fn ranks_that_share_a_gpu_give_the_references_on_cuda() {
    check_matrices(2, "cuda:0");
    check_losses("--device cuda:0");
}
