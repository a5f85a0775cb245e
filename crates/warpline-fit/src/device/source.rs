//! The CUDA source for a set of folded samples: the fixed kernels around a case for each program.
//! The `.cuh` files are its parts, and do not compile alone.

use crate::Loss;
use crate::fold::{FoldedSamples, LANES, Operand, Program, Term};

/// One limb keeps about 16 bits of a typical term, if there is one row and its coefficients are
/// within this factor of each other.
const SMALL_SPREAD: f32 = 16.0;

fn limbs(folded: &FoldedSamples) -> usize {
    let is_large =
        |term: &Term| term.coefficient.abs() * SMALL_SPREAD >= folded.largest_coefficient;
    let is_even = !folded.is_wide && folded.dictionary.iter().skip(LANES).all(is_large);
    if is_even && max_rows(folded) == 1 { 1 } else { 2 }
}

/// The integers in which a thread block sums its gradient.
pub fn limb_words(folded: &FoldedSamples) -> usize {
    limbs(folded) * folded.weights.next_multiple_of(2)
}

fn max_rows(folded: &FoldedSamples) -> usize {
    folded.programs.iter().map(|program| program.rows).fold(1, usize::max)
}

/// The source of one kernel. Only numbers go into it, and none of the user's names.
pub fn source(folded: &FoldedSamples, is_staged: bool, entry: &str) -> String {
    let loss = match folded.loss {
        Loss::Squared => "squared",
        Loss::SquaredSigmoid { .. } => "squared_sigmoid",
        Loss::CrossEntropy { .. } => "cross_entropy",
    };
    let settings = [
        ("ROWS", max_rows(folded)),
        ("LIMBS", limbs(folded)),
        ("WIDE", folded.is_wide.into()),
        ("STAGED", is_staged.into()),
    ];
    let settings: String =
        settings.map(|(name, value)| format!("#define {name} {value}\n")).concat();
    let cases: String = folded.programs.iter().enumerate().map(case).collect();
    format!(
        "{settings}#define LOSS {loss}\n{operations}\n{block}\n\
         template <bool JACOBIAN> __device__ __forceinline__ void run(\
         unsigned program, Constants constants, const float2 (&row)[ROWS], float scale, Sample& sample) {{\n\
         switch (program) {{\n{cases}}}\n}}\n{entry}",
        operations = include_str!("operations.cuh"),
        block = include_str!("block.cuh"),
    )
}

/// The program and its reverse sweep, as straight code.
fn case((number, program): (usize, &Program)) -> String {
    let half = |half: u32| format!("[{}].{}", half / 2, ["x", "y"][half as usize % 2]);
    let value = |operand| match operand {
        Operand::Row(index) => format!("row{}", half(index)),
        Operand::Constant(index) => format!("c{index}"),
        Operand::Step(index) => format!("v{index}.value"),
    };
    let adjoint = |operand| match operand {
        Operand::Row(index) => Some(format!("sample.adjoints{}", half(index))),
        Operand::Constant(_) => None,
        Operand::Step(index) => Some(format!("d{index}")),
    };
    let mut lines = vec![format!("case {number}: {{")];
    lines
        .extend((0..program.constants).map(|i| format!("const float c{i} = constants.next({i});")));
    lines[0] += &format!(" constants.begin({});", program.constants);
    for (i, step) in program.steps.iter().enumerate() {
        let [a, b] = step.operands.map(value);
        lines.push(format!("const Local v{i} = {:?}({a}, {b}); float d{i} = 0;", step.op));
    }
    let [output, target, weight] = [program.output, Program::TARGET, Program::WEIGHT].map(value);
    lines.push(format!(
        "const float seed = sample.evaluate_loss<JACOBIAN>({output}, {target}, {weight}, scale);"
    ));
    lines.extend(adjoint(program.output).map(|sum| format!("{sum} += seed;")));
    for (i, step) in program.steps.iter().enumerate().rev() {
        let sides = step.operands.into_iter().zip(["by_a", "by_b"]);
        for (operand, partial) in sides.take(if step.op.is_unary() { 1 } else { 2 }) {
            lines.extend(
                adjoint(operand).map(|sum| format!("{sum} += chain(d{i}, v{i}.{partial});")),
            );
        }
    }
    lines.join("\n") + "\nbreak; }\n"
}
