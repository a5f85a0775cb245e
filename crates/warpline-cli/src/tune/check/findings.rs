//! What a check found, for people and as JSON.

use serde_json::{Value, json};
use warpline_chess::{Asymmetry, Comparison, Findings};

pub const NOTHING_COMPARED: &str =
    "no record has an `eval` line, so nothing was compared with the engine's own evaluation";
/// The unused weights that the table names.
const NAMED: usize = 40;
const PER_LINE: usize = 4;

/// In a sentence, if there is any.
pub fn mismatch(findings: &Findings) -> Option<String> {
    let Findings { mismatches, positions, worst, .. } = findings;
    let worst = compare(worst.first().filter(|_| *mismatches > 0)?);
    Some(format!(
        "the recording is not the engine's own evaluation in {mismatches} of {positions} \
         positions; the worst is {worst}"
    ))
}

/// The same.
pub fn asymmetry(findings: &Findings) -> Option<String> {
    let (count, positions) = (findings.asymmetric?, findings.positions);
    let worst = contrast(findings.least_symmetric.first()?);
    Some(format!(
        "{count} of {positions} positions do not score the opposite of their mirror image; the \
         worst is {worst}"
    ))
}

fn compare(
    Comparison { position, own, recorded, allowed: [low, high], .. }: &Comparison,
) -> String {
    if !recorded.is_finite() {
        return format!("{position}: recorded {recorded}");
    }
    let [own, recorded, low, high] = [own, recorded, low, high].map(|&value| brief(value));
    format!("{position}: own {own}, recorded {recorded}, allowed {low} to {high}")
}

fn contrast(asymmetry: &Asymmetry) -> String {
    let ([value, mirrored], position) = (asymmetry.evaluations.map(brief), &asymmetry.position);
    match asymmetry.is_latent() {
        true => format!("{position}: symmetric only until the weights change"),
        false => format!("{position}: {value} for White, and mirrored {mirrored}"),
    }
}

/// To two places, and never `-0`.
fn brief(value: f64) -> f64 {
    (value * 100.0).round() / 100.0 + 0.0
}

/// Joins neighbours in a table, as in `squares[0][56 to 63]`.
fn with_ranges(names: &[String]) -> Vec<String> {
    fn split(name: &str) -> Option<(&str, usize, &str)> {
        let (row, rest) = name.rsplit_once('[')?;
        let (index, half) = rest.split_once(']')?;
        Some((row, index.parse().ok()?, half))
    }
    let follows = |a: &String, b: &String| {
        split(a).is_some_and(|(row, index, half)| split(b) == Some((row, index + 1, half)))
    };
    let range = |run: &[String]| match (split(&run[0]), run.len() - 1) {
        (Some((row, first, half)), more @ 1..) => {
            format!("{row}[{first} to {}]{half}", first + more)
        }
        _ => run[0].clone(),
    };
    names.chunk_by(follows).map(range).collect()
}

pub fn table(findings: &Findings, skipped: u64) -> Vec<(&'static str, String)> {
    let Findings { positions, compared, mismatches, unused, unused_weights, k, loss, .. } =
        findings;
    let below = |lines: Vec<String>| {
        String::from_iter(lines.iter().map(|line| format!("\n{:12}{line}", "")))
    };
    let skipped = if skipped > 0 { format!("; {skipped} skipped") } else { String::new() };
    let allowance = brief(findings.widest_allowance);
    let worst = findings.worst.iter().filter(|it| it.is_mismatch()).map(compare);
    let differing = match (compared, mismatches) {
        (0, 0) => "unknown, without `eval` lines".into(),
        (_, 0) => format!("0 of {compared}: all agree, allowing at most {allowance}"),
        _ => format!(
            "{mismatches} of {compared}, allowing at most {allowance}; these differ most:{}",
            below(worst.collect())
        ),
    };
    let symmetry = match findings.asymmetric {
        None => "not checked, since a file has no mirror images".into(),
        Some(0) => "every mirror image scores the opposite".into(),
        Some(count) => {
            let worst = below(findings.least_symmetric.iter().map(contrast).collect());
            format!("{count} mirror images do not score the opposite:{worst}")
        }
    };
    let unused = with_ranges(unused);
    let mut names = Vec::from_iter(
        unused.chunks(PER_LINE).take(NAMED / PER_LINE).map(|names| names.join(", ")),
    );
    names.extend((unused.len() > NAMED).then(|| "and more, which --json lists".into()));
    let unused = match unused_weights {
        0 => "none".into(),
        count => format!("{count} weights:{}", below(names)),
    };
    vec![
        ("positions", format!("{positions}{skipped}")),
        ("mismatch", differing),
        ("symmetry", symmetry),
        ("unused", unused),
        ("loss", format!("{loss:.8}, with K = {k}")),
    ]
}

pub fn json(findings: &Findings, skipped: u64) -> Value {
    let comparison = |it: &Comparison| {
        json!({
            "position": it.position,
            "own": it.own,
            "recorded": it.recorded,
            "allowed": it.allowed,
        })
    };
    let asymmetry =
        |it: &Asymmetry| json!({"position": it.position, "evaluations": it.evaluations});
    json!({
        "positions": findings.positions,
        "skipped": skipped,
        "compared": findings.compared,
        "mismatches": findings.mismatches,
        "widest_allowance": findings.widest_allowance,
        "worst": Vec::from_iter(findings.worst.iter().map(comparison)),
        "asymmetric": findings.asymmetric,
        "least_symmetric": Vec::from_iter(findings.least_symmetric.iter().map(asymmetry)),
        "unused_weights": findings.unused_weights,
        "unused": findings.unused,
        "k": findings.k,
        "loss": findings.loss,
    })
}
