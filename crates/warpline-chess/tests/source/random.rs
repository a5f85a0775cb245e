//! Seeded random layouts, and random damage to them.

use fastrand::Rng;
use warpline_chess::Source;
use warpline_fit::Parameters;

use crate::parameters;

const GAPS: [&str; 10] =
    ["", "", " ", " ", "    ", "\n  ", "\r\n", "\t", "/* t = {1, \"é */", " // '2],\n"];

/// A table `t` as words, in which `@` stands for each weight.
struct Layout {
    file: &'static str,
    parameters: Parameters,
    text: String,
}

impl Layout {
    fn new(random: &mut Rng) -> Self {
        let (is_rust, has_pairs) = (random.bool(), random.bool());
        let shape = Vec::from_iter((0..random.usize(0..4)).map(|_| random.usize(1..5)));
        let sides: String = shape.iter().map(|side| format!("[{side}]")).collect();
        let mut value = match (has_pairs, is_rust, random.bool()) {
            (false, ..) => "@",
            (true, _, true) => "S ( @ , @ )",
            (true, true, _) => "( @ , @ )",
            (true, false, _) => "{ @ , @ }",
        }
        .to_owned();
        let [open, close] = if is_rust { ["[", "]"] } else { ["{", "}"] };
        for &side in shape.iter().rev() {
            let last = if random.bool() { "," } else { "" };
            value = format!("{open} {} {last} {close}", vec![value; side].join(" , "));
        }
        let words = match is_rust {
            true => format!("const~T : Table = {value} ;"),
            false => format!("Score~kT {sides} = {value} ;"),
        };
        let text = words.split(' ').flat_map(|word| [word, random.choice(GAPS).unwrap()]);
        Self {
            file: if is_rust { "a.rs" } else { "a.h" },
            parameters: parameters(&format!(
                "{} t{sides}",
                ["numbers", "pairs"][has_pairs as usize]
            )),
            text: text.collect::<String>().replace('~', " "),
        }
    }

    /// Random values, and the text with them.
    fn fill(&self, random: &mut Rng) -> (Vec<f64>, Vec<u8>) {
        let value = |_| f64::from(random.i16(..) >> random.u8(..16));
        let values = Vec::from_iter((0..self.parameters.len()).map(value));
        let put = |text: String, value: &f64| text.replacen('@', &value.to_string(), 1);
        let text = values.iter().fold(self.text.clone(), put);
        (values, text.into())
    }

    fn rewrite(&self, text: &[u8], values: &[f64]) -> Result<(Vec<u8>, usize), String> {
        let source = Source::new(self.file, text).map_err(|error| error.to_string())?;
        let rewritten = Source::rewrite(&[source], &self.parameters, values);
        let rewritten = rewritten.map_err(|error| error.to_string())?.remove(0);
        Ok((rewritten.text, rewritten.changed))
    }
}

#[test]
fn random_layouts_change_only_in_their_numbers_and_spaces() {
    let unspaced = |text: &[u8]| String::from_utf8_lossy(text).replace(' ', "");
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let layout = Layout::new(random);
        let ((old_values, old), (values, expected)) = (layout.fill(random), layout.fill(random));
        assert_eq!(layout.rewrite(&old, &old_values), Ok((old.clone(), 0)), "{}", layout.text);
        let (new, _) = layout.rewrite(&old, &values).unwrap();
        assert_eq!(unspaced(&new), unspaced(&expected));
        assert_eq!(layout.rewrite(&new, &values), Ok((new.clone(), 0)), "{}", layout.text);
    }
}

#[test]
fn a_damaged_source_is_refused_by_name_or_takes_the_values() {
    let scraps = "{ } [ ] ( ) < > , ; = : - ' \" \\ # /* // r#\" R\"( 0 0x 1e . & {} ;2 array< using \
         enum{ [1]= kT #define (int)";
    let scraps = Vec::from_iter(scraps.split(' '));
    for seed in 0..crate::rounds::rounds(20_000) as u64 {
        let random = &mut Rng::with_seed(seed);
        let mut layout = Layout::new(random);
        let ((_, mut text), (values, _)) = (layout.fill(random), layout.fill(random));
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=text.len());
            let end = text.len().min(at + (random.usize(..200) >> random.u8(..12)));
            let scrap = random.choice(&scraps).unwrap().bytes();
            text.splice(at..end, scrap.chain((random.u8(..20) == 0).then(|| random.u8(..))));
        }
        match layout.rewrite(&text, &values) {
            Ok((new, _)) => {
                // As an engine that is built from the new text has them.
                layout.parameters.set_values(&values).unwrap();
                assert_eq!(layout.rewrite(&new, &values).map(|again| again.1), Ok(0));
            }
            Err(message) => assert!(message.starts_with(layout.file), "{message}"),
        }
    }
}

#[test]
fn a_table_with_endless_sides_gets_a_short_message() {
    let text = format!("int t{} = {{1}};", "[]".repeat(100_000));
    let checked =
        Source::survey(&[Source::new("a.h", text).unwrap()], &parameters("numbers t[2]"), None);
    assert!(checked.unwrap_err().to_string().len() < 300);
}

#[test]
fn endless_nesting_and_circles_of_aliases_are_refused() {
    let parameters = parameters("numbers t[2]");
    for (file, start, again) in [
        ("a.h", "int t[2] = ", "{"),
        ("a.h", "", "namespace a { "),
        ("a.h", "using A = B[1]; using B = A[1]; A t = {1};", " "),
        ("a.rs", "const T: A = ", "["),
        ("a.rs", "", "fn a const T: "),
    ] {
        let text = [start, &again.repeat(100_000), &"}]".repeat(100_000), ";"].concat();
        assert!(Source::survey(&[Source::new(file, text).unwrap()], &parameters, None).is_err());
    }
}
