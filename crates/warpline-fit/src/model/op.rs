//! The operations that are not linear, and what they mean. `cpu` and `device` follow this.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    /// `b` where `a` is positive, and 0 elsewhere.
    Then,
    /// `b` where `a` is not positive, and 0 elsewhere.
    Else,
    Exp,
    Ln,
    Sigmoid,
    Abs,
    Sign,
}

impl Op {
    pub fn is_unary(self) -> bool {
        matches!(self, Self::Exp | Self::Ln | Self::Sigmoid | Self::Abs | Self::Sign)
    }

    /// The value, and its derivatives by `a` and by `b`. At a tie, `a` gets the derivative.
    #[inline(always)]
    pub fn evaluate(self, a: f64, b: f64) -> (f64, [f64; 2]) {
        let first_if = |is_first| if is_first { (a, [1.0, 0.0]) } else { (b, [0.0, 1.0]) };
        let second_if = |is_open| if is_open { (b, [0.0, 1.0]) } else { (0.0, [0.0, 0.0]) };
        let sign = f64::from(i8::from(a > 0.0) - i8::from(a < 0.0));
        match self {
            Self::Add => (a + b, [1.0, 1.0]),
            Self::Sub => (a - b, [1.0, -1.0]),
            Self::Mul => (a * b, [b, a]),
            Self::Div => (a / b, [1.0 / b, -a / b / b]),
            Self::Pow => {
                let power = a.powf(b);
                let by_base = if b == 0.0 { 0.0 } else { b * a.powf(b - 1.0) };
                (power, [by_base, if a > 0.0 { power * a.ln() } else { 0.0 }])
            }
            Self::Min => first_if(a <= b || a.is_nan()),
            Self::Max => first_if(a >= b || a.is_nan()),
            Self::Then => second_if(a > 0.0),
            Self::Else => second_if(a <= 0.0 || a.is_nan()),
            Self::Exp => (a.exp(), [a.exp(), 0.0]),
            Self::Ln => (a.ln(), [1.0 / a, 0.0]),
            Self::Sigmoid => (sigmoid(a), [sigmoid(a) * (1.0 - sigmoid(a)), 0.0]),
            Self::Abs => (a.abs(), [sign, 0.0]),
            Self::Sign => (sign, [0.0, 0.0]),
        }
    }
}

#[inline]
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
