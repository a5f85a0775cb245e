//! An evaluation as a list of steps.

#[derive(Clone, Debug, Default)]
pub struct Formula {
    /// How many sums and constants a position gives it.
    pub inputs: usize,
    /// Each uses only earlier ones.
    pub steps: Vec<Step>,
    pub output: Operand,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub op: Op,
    /// Those that the operation has no use for are the default.
    pub operands: [Operand; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// An empty sum. Unlike a constant, it folds into the same program as a sum with terms.
    EmptySum,
    EmptyPairSum,
    Constant(f32),
    Entry(u32),
    Input(u32),
    Step(u32),
}

impl Default for Operand {
    fn default() -> Self {
        Self::Constant(0.0)
    }
}

/// Only the first four take pairs, and then as their first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Pow,
    Abs,
    Sign,
    Exp,
    Ln,
    /// Of the first operand over the second.
    Sigmoid,
    Select,
    Join,
    Mg,
    Eg,
}

impl Formula {
    #[inline]
    pub fn push<const N: usize>(&mut self, op: Op, used: [Operand; N]) -> Operand {
        let mut operands = [Operand::default(); 3];
        operands[..N].copy_from_slice(&used);
        self.steps.push(Step { op, operands });
        Operand::Step(self.steps.len() as u32 - 1)
    }
}

impl Op {
    /// What it makes of numbers.
    #[inline]
    pub fn evaluate(self, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Pow => a.powf(b),
            Self::Abs => a.abs(),
            Self::Sign => f64::from(i8::from(a > 0.0) - i8::from(a < 0.0)),
            Self::Exp => a.exp(),
            Self::Ln => a.ln(),
            Self::Sigmoid => 1.0 / (1.0 + (-a / b).exp()),
            Self::Select if a > 0.0 => b,
            Self::Select => c,
            Self::Join | Self::Mg | Self::Eg => a,
        }
    }
}
