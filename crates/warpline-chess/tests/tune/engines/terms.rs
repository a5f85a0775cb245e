//! Files of terms, as people save them.

use warpline_chess::{Check, EngineError};
use warpline_eval::Engine;
use warpline_fit::Model;

use super::toy::{HEAD, Toy, record, terms};
use super::{evaluations, read, read_files};
use crate::games::{positions, runtime};

fn text(count: usize) -> String {
    terms(&positions(count, 4), Toy::<false>::play)
}

#[test]
fn the_examples_of_the_manual_pass_their_check() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tuning/terms.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let examples = Vec::from_iter(
        manual.split("```text").skip(1).map(|rest| rest.split("```").next().unwrap()),
    );
    assert_eq!(examples.len(), 2);
    for example in examples {
        let (model, terms) = read(example).unwrap();
        let findings = Check::new().terms(&runtime("cpu", 1), &model, &terms.positions).unwrap();
        assert_eq!((findings.compared, findings.mismatches), (1, 0), "{findings:?}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    // Several blocks long.
    let clean = text(9000);
    let utf16 =
        Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    let expected = evaluations(&read(&clean).unwrap());
    assert_eq!(expected.len(), 9000);
    for (how, saved) in [
        ("CR LF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("a mark and no last newline", format!("\u{feff}{}", clean.trim_end()).into()),
        ("comments", format!("# é\n\n{}", clean.replace('\n', " # end\n\n")).into()),
        ("tabs", clean.replace("\nsum ", "\n  sum\t").replace(" ranks[", " \t ranks[").into()),
        ("UTF-16", utf16),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
    ] {
        assert!(evaluations(&read(saved).unwrap()) == expected, "{how}");
    }
}

#[test]
fn a_group_has_the_tables_that_follow_each_of_its_lines() {
    let head = "warpline-terms 1\nnumbers a\ngroup king\npairs b\nnumbers c\ngroup pawns # d\n\
        numbers d\ngroup\nnumbers e\ngroup king\nnumbers f\n";
    let (model, _) = read(format!("{head}position\nresult 1\nformula a\nend")).unwrap();
    let found = ["king", "pawns"].map(|group| model.parameters().find(group).unwrap());
    assert_eq!(found, [vec![1, 2, 3, 6], vec![4]]);
}

#[test]
fn files_may_be_several_or_joined() {
    let (one, expected) = (text(40), evaluations(&read(text(40)).unwrap()).repeat(2));
    assert_eq!(evaluations(&read_files(&[one.as_bytes(); 2], false).unwrap()), expected);
    assert_eq!(evaluations(&read(format!("{one}\u{feff}{one}")).unwrap()), expected);
}

#[test]
fn another_head_is_refused_even_when_skipping() {
    let one = text(3);
    for other in [
        one.replace("view mover\n", ""),
        one.replace("cost 150", "cost 151"),
        one.replacen("position", "numbers more\nposition", 1),
        one.replacen("position", "formula 1\nposition", 1),
        one.replace(HEAD, ""),
    ] {
        let error = read_files(&[one.as_bytes(), other.as_bytes()], true).unwrap_err().to_string();
        assert!(
            error.contains("1.terms, line") && error.contains("not the same as the first"),
            "{error}"
        );
    }
}

#[test]
fn bad_records_are_counted_and_their_neighbours_kept() {
    let records = Vec::from_iter(positions(6, 4).iter().map(|at| record(at, Toy::<false>::play)));
    let damaged = [
        HEAD,
        &records[0],
        &records[1].replace("sum ours", "sum ours ?"),
        &records[2].replace("end\n", ""),
        &records[3],
        &records[4].replace("const phase", "# const phase"),
        &records[5],
    ];
    let kept = read_files(&[damaged.concat().as_bytes()], true).unwrap();
    let clean = read([HEAD, &records[0], &records[3], &records[5]].concat()).unwrap();
    assert_eq!((evaluations(&kept), kept.1.skipped), (evaluations(&clean), 3));
}

#[test]
fn an_error_far_into_a_file_has_its_line() {
    let clean = text(9000);
    let error = read(format!("{clean}position\nsum ours 99\nend\n{clean}")).unwrap_err();
    let expected = clean.lines().count() as u64 + 2;
    assert!(matches!(error, EngineError::Terms { line, .. } if line == expected), "{error}");
}

#[test]
fn random_damage_is_an_error_or_is_read_and_never_a_panic() {
    let (clean, mut random, mut refused) = (text(2).into_bytes(), fastrand::Rng::with_seed(6), 0);
    let rounds = crate::rounds::rounds(1500);
    for round in 0..rounds {
        let mut bytes = clean.clone();
        for _ in 0..=round % 3 {
            let at = random.usize(..bytes.len() - 8);
            match random.u8(..3) {
                0 => bytes[at] = random.choice(*b"[]():;,.=-/#09e \n\xff").unwrap(),
                1 => drop(bytes.drain(at..at + random.usize(..8))),
                _ => drop(bytes.splice(at..at, *b"99999999999999999999")),
            }
        }
        match read_files(&[&bytes], round % 2 == 0) {
            Ok(read) => assert!(!evaluations(&read).is_empty()),
            Err(error) => refused += usize::from(error.to_string().contains("0.terms")),
        }
    }
    assert!((rounds * 7 / 15..rounds).contains(&refused), "{refused}");
}
