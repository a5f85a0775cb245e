//! Naming the weights that are never used, in few words.

use warpline_fit::Parameters;

/// A table, a row or a pair that is unused as a whole gets one name.
pub fn names(parameters: &Parameters, is_used: &[bool]) -> Vec<String> {
    let mut names = Vec::new();
    for table in parameters.tables() {
        let is_used = &is_used[table.range.clone()];
        let halves =
            [0, 1].map(|half| is_used.iter().skip(half).step_by(2).any(|&is_used| is_used));
        // A half that no entry uses is named once, and counts as used below.
        let mut is_covered = is_used.to_vec();
        if let (true, [true, false] | [false, true]) = (table.has_pairs, halves) {
            let half = usize::from(halves[0]);
            names.push(format!("{}{}", table.name, HALVES[half]));
            (half..is_used.len()).step_by(2).for_each(|at| is_covered[at] = is_used[at ^ 1]);
        }
        collect(&table.name, &table.shape, &is_covered, &mut names);
    }
    names
}

const HALVES: [&str; 2] = [".mg", ".eg"];

fn collect(name: &str, shape: &[usize], is_used: &[bool], names: &mut Vec<String>) {
    if !is_used.contains(&false) {
        return;
    }
    match shape.split_first() {
        _ if !is_used.contains(&true) => names.push(name.into()),
        None => names.push(format!("{name}{}", HALVES[usize::from(is_used[0])])),
        Some((side, inner)) => {
            for (index, part) in is_used.chunks(is_used.len() / side).enumerate() {
                collect(&format!("{name}[{index}]"), inner, part, names);
            }
        }
    }
}
