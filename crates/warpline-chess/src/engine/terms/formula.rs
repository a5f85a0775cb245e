//! Reading a formula, by recursive descent.

use rustc_hash::FxHashMap;

use super::tables::{Tables, half};
use super::{TermsFlaw, words};
use crate::engine::recording::{Formula, Op, Operand, Part};
use crate::read::excerpt;

const MAX_STEPS: usize = 1 << 16;
const MAX_DEPTH: usize = 128;

pub struct ParsedFormula {
    pub formula: Formula,
    /// Each input's name, and whether the formula takes its halves.
    pub inputs: Vec<(Vec<u8>, bool)>,
    numbers: FxHashMap<Vec<u8>, usize>,
}

struct Parser<'a> {
    rest: &'a [u8],
    tables: &'a Tables,
    definitions: FxHashMap<&'a [u8], Operand>,
    depth: usize,
    parsed: ParsedFormula,
}

type Result<T = Operand> = std::result::Result<T, TermsFlaw>;

impl ParsedFormula {
    pub fn new(text: &[u8], tables: &Tables) -> Result<Self> {
        let (formula, inputs, numbers) = Default::default();
        let (parsed, definitions) = (Self { formula, inputs, numbers }, FxHashMap::default());
        let mut parser = Parser { rest: text, tables, definitions, depth: 0, parsed };
        let output = parser.whole()?;
        let mut parsed = parser.parsed;
        (parsed.formula.output, parsed.formula.inputs) = (output, parsed.inputs.len());
        Ok(parsed)
    }

    /// The number of the input of this name.
    pub fn input(&self, name: &[u8]) -> Option<usize> {
        self.numbers.get(name).copied()
    }
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Result {
        while let Ok((name, rest)) = words::name(self.rest.trim_ascii_start())
            && let Some(rest) = rest.trim_ascii_start().strip_prefix(b"=")
        {
            self.rest = rest;
            let value = self.sum()?;
            self.expect(b';', "an operator or `;`")?;
            self.definitions.insert(name, value);
            self.check_size()?;
        }
        let output = self.sum()?;
        self.take(b";");
        match self.rest.trim_ascii_start() {
            [] => Ok(output),
            rest => Err(TermsFlaw::expected("an operator or the end of the formula", rest)),
        }
    }

    fn sum(&mut self) -> Result {
        let mut sum = self.product()?;
        while let Some(sign) = self.take(b"+-") {
            let term = self.product()?;
            sum = self.push(if sign == b'+' { Op::Add } else { Op::Sub }, [sum, term]);
        }
        Ok(sum)
    }

    fn product(&mut self) -> Result {
        let mut product = self.factor()?;
        while let Some(sign) = self.take(b"*/") {
            let factor = self.factor()?;
            product = self.push(if sign == b'*' { Op::Mul } else { Op::Div }, [product, factor]);
        }
        Ok(product)
    }

    fn factor(&mut self) -> Result {
        self.depth += 1;
        self.check_size()?;
        let factor = match self.take(b"+-(") {
            Some(b'+') => self.factor()?,
            Some(b'-') => match self.factor()? {
                Operand::Constant(value) => Operand::Constant(-value),
                factor => self.push(Op::Mul, [factor, Operand::Constant(-1.0)]),
            },
            Some(_) => {
                let inner = self.sum()?;
                self.expect(b')', "an operator or `)`")?;
                inner
            }
            None if matches!(self.rest, [b'0'..=b'9' | b'.', ..]) => self.literal()?,
            None => self.named()?,
        };
        self.depth -= 1;
        Ok(factor)
    }

    fn literal(&mut self) -> Result {
        let (_, mut rest) =
            words::split_while(self.rest, |byte| matches!(byte, b'0'..=b'9' | b'.'));
        if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
            rest = words::digits(exponent).map_or(rest, |(_, rest)| rest);
        }
        let value = words::number(&self.rest[..self.rest.len() - rest.len()])?;
        self.rest = rest;
        Ok(Operand::Constant(value as f32))
    }

    fn named(&mut self) -> Result {
        let text = self.rest;
        let neither = |_| TermsFlaw::expected("a number, a name or `(`", text);
        let name;
        (name, self.rest) = words::name(text).map_err(neither)?;
        let (is_indexed, (part, after_half)) = (self.rest.starts_with(b"["), half(self.rest));
        if self.take(b"(").is_some() {
            return self.call(name);
        }
        let (whole, part) = match self.definitions.get(name).filter(|_| !is_indexed) {
            Some(&value) if part == Part::Whole => return Ok(value),
            Some(_) => return Err(TermsFlaw::NotAPair(excerpt(name))),
            None if is_indexed || self.tables.is_single(name) => {
                let weight;
                (weight, self.rest) = self.tables.weight(text)?;
                if weight.is_pair {
                    return Err(TermsFlaw::NeedsHalf(excerpt(
                        &text[..text.len() - self.rest.len()],
                    )));
                }
                (Operand::Entry(weight.entry), weight.part)
            }
            None => {
                self.rest = after_half;
                (self.input(name, part != Part::Whole)?, part)
            }
        };
        Ok(match part {
            Part::Whole => whole,
            Part::Mg => self.push(Op::Mg, [whole]),
            Part::Eg => self.push(Op::Eg, [whole]),
        })
    }

    fn input(&mut self, name: &[u8], is_pair: bool) -> Result {
        let ParsedFormula { inputs, numbers, .. } = &mut self.parsed;
        let number = *numbers.entry(name.into()).or_insert_with(|| {
            inputs.push((name.into(), is_pair));
            inputs.len() - 1
        });
        let is_as_before = inputs[number].1 == is_pair;
        let input = is_as_before.then_some(Operand::Input(number as u32));
        input.ok_or_else(|| TermsFlaw::NeedsHalf(excerpt(name)))
    }

    fn call(&mut self, name: &[u8]) -> Result {
        let mut arguments = vec![self.sum()?];
        while self.take(b",").is_some() {
            arguments.push(self.sum()?);
        }
        self.expect(b')', "an operator, `,` or `)`")?;
        Ok(match (name, &arguments[..]) {
            (b"min", &[a, b]) => self.push(Op::Min, [a, b]),
            (b"max", &[a, b]) => self.push(Op::Max, [a, b]),
            (b"pow", &[a, b]) => self.push(Op::Pow, [a, b]),
            (b"abs", &[a]) => self.push(Op::Abs, [a]),
            (b"sign", &[a]) => self.push(Op::Sign, [a]),
            (b"exp", &[a]) => self.push(Op::Exp, [a]),
            (b"ln", &[a]) => self.push(Op::Ln, [a]),
            (b"sigmoid", &[a]) => self.push(Op::Sigmoid, [a, Operand::Constant(1.0)]),
            (b"sigmoid", &[a, width]) => self.push(Op::Sigmoid, [a, width]),
            (b"select", &[condition, a, b]) => self.push(Op::Select, [condition, a, b]),
            (b"clamp", &[a, low, high]) => {
                let raised = self.push(Op::Max, [a, low]);
                self.push(Op::Min, [raised, high])
            }
            _ => {
                let (name, count) = (excerpt(name), arguments.len());
                return Err(TermsFlaw::UnknownFunction { name, count });
            }
        })
    }

    fn push<const N: usize>(&mut self, op: Op, operands: [Operand; N]) -> Operand {
        self.parsed.formula.push(op, operands)
    }

    fn check_size(&self) -> Result<()> {
        let counts =
            [self.parsed.formula.steps.len(), self.parsed.inputs.len(), self.definitions.len()];
        let is_too_large = self.depth > MAX_DEPTH || counts.iter().any(|&count| count > MAX_STEPS);
        if is_too_large { Err(TermsFlaw::VastFormula) } else { Ok(()) }
    }

    /// Passes any spaces, and then the next byte if it is one of these.
    fn take(&mut self, wanted: &[u8]) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        let (&next, rest) = self.rest.split_first().filter(|(next, _)| wanted.contains(next))?;
        self.rest = rest;
        Some(next)
    }

    fn expect(&mut self, byte: u8, expected: &'static str) -> Result<()> {
        self.take(&[byte]).map(drop).ok_or_else(|| TermsFlaw::expected(expected, self.rest))
    }
}
