use fastrand::Rng;
use warpline_linalg::c32;
use warpline_linalg::file::Reader;

use crate::rounds::rounds;
use crate::samples::*;

/// Random bytes rarely get past the first check, so these are spliced in as well.
const PIECES: &str = "0|1|9|-|+|.|e|D|%|,| |\n|\r|\0|é|(|)|[|{|'|\"|\\|=|#|\x1b|;|\t|j|sep=|L|True|nan|1e999|4294967296|18446744073709551615";

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    let end = bytes.len().min(at + rng.usize(..3));
    let pieces: Vec<_> = PIECES.split('|').collect();
    match rng.u8(..10) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 | 3 => bytes[at..end].fill_with(|| rng.u8(..)),
        _ => drop(bytes.splice(at..end, rng.choice(pieces).unwrap().bytes())),
    }
}

fn sample(rng: &mut Rng) -> Vec<u8> {
    let mutated = |mut bytes: Vec<u8>, rng: &mut Rng| {
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, rng));
        bytes
    };
    let (kind, body) = rng
        .choice([
            ("coordinate real symmetric", "3 3 3\n1 1 2.5\n3 1 -1e3\n3 3 4\n"),
            ("coordinate pattern general", "2 3 2\n1 3\n2 1\n"),
            ("array integer skew-symmetric", "3 3\n1\n2\n3\n"),
            ("coordinate complex hermitian", "2 2 2\n1 1 2 0\n2 1 1 -1\n"),
            ("array real symmetric", "2 2\n1\n2\n3\n"),
        ])
        .unwrap();
    let text = |source: &str, rng: &mut Rng| {
        String::from_utf8_lossy(&mutated(source.into(), rng)).into_owned()
    };
    match rng.u8(..8) {
        0 => mutated(market(kind, body), rng),
        1 => mutated(gzip(&market(kind, body)), rng),
        2 => mutated(
            utf16(
                &format!("\u{feff}{}", str::from_utf8(&market(kind, body)).unwrap()),
                u16::to_le_bytes,
            ),
            rng,
        ),
        3 => mutated(npy("'<f8'", "(2, 1)", &doubles(&[1., 2.])), rng),
        4 => npy(&text("'>i2'", rng), "(2, 3)", &[7; 12]),
        5 => npy("'<f4'", &text("(2, 3)", rng), &[7; 24]),
        _ => market(kind, &text(body, rng)),
    }
}

fn delimited_sample(rng: &mut Rng) -> Vec<u8> {
    let text = rng.choice([
        "# a b\n1.5e+00 -2\n3 4\n",
        ",0,1\n0,1.5,2.0\n1,3.0,4.0\n",
        "0,1,2\n1.5,2.0,3.0\n",
        "\"\",\"V1\"\n\"1\",1+2i\n\"2\",3-4i\n",
        "\"a\" \"b\"\n\"1\" 1 2\n",
        "sep=;\r\na;b\r\n1,5;2;\r\n;;\r\n",
        "b\n1,5\n2\n3,05",
        " (1.0+2.0j)\t (3.0-4.0j)\n",
    ]);
    let mut bytes = text.unwrap().into();
    (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, rng));
    bytes
}

#[test]
fn a_mutated_file_gives_its_declared_shape_or_a_one_line_error() {
    assert_shape_or_error(sample);
}

#[test]
fn mutated_delimited_text_gives_its_shape_or_a_one_line_error() {
    assert_shape_or_error(delimited_sample);
}

fn assert_shape_or_error(sample: fn(&mut Rng) -> Vec<u8>) {
    let mut rng = Rng::with_seed(7);
    let (rounds, mut accepted) = (rounds(20_000), 0);
    for _ in 0..rounds {
        let file = saved(&sample(&mut rng));
        let outcome = Reader::open(&file).and_then(|reader| {
            let declared = (reader.rows(), reader.cols());
            let shape = if reader.is_complex() {
                reader.read::<c32>(|_, _| {}).map(|a| (a.rows(), a.cols()))
            } else {
                reader.read::<f32>(|_, _| {}).map(|a| (a.rows(), a.cols()))
            };
            assert_eq!(shape?, declared);
            Ok(())
        });
        match outcome {
            Ok(()) => accepted += 1,
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
        }
    }
    assert!((rounds / 100..rounds / 2).contains(&accepted), "{accepted} were accepted");
}
