//! The text of a random kernel.
//!
//! It has only what must give the same bits everywhere. So it never shows the sign or the payload of a NaN.

use fastrand::Rng;

type Type = &'static str;

const SIGNED: [Type; 5] = ["i8", "i16", "i32", "i64", "isize"];
const UNSIGNED: [Type; 5] = ["u8", "u16", "u32", "u64", "usize"];
const FLOATS: [Type; 2] = ["f32", "f64"];

/// Plain Rust panics if it divides the least integer by -1, so the two versions spell these differently.
const DIVISIONS: [[&str; 3]; 4] = [
    ["@quotient", " / ", ".wrapping_div"],
    ["@remainder", " % ", ".wrapping_rem"],
    ["@floor", ".div_euclid", ".wrapping_div_euclid"],
    ["@modulo", ".rem_euclid", ".wrapping_rem_euclid"],
];

/// The module `case_{seed}`, in which `kernel` and `plain` each have a function `run`.
pub fn case(seed: u64) -> String {
    let mut writer =
        Writer { rng: Rng::with_seed(seed), may_fail: seed % 5 == 3, ..Writer::default() };
    let text = writer.function() + &writer.kernel();
    let version = |column: usize| {
        DIVISIONS.iter().fold(text.clone(), |text, row| text.replace(row[0], row[column]))
    };
    let kernel = version(1)
        .replace("@function", "#[warpline::function]")
        .replace("@kernel", "#[warpline::kernel]");
    let plain = version(2).replace("@function", "").replace("@kernel", "");
    let imports = "use crate::runner::*;";
    format!(
        "mod case_{seed} {{\npub mod kernel {{ {imports}\n{kernel}}}\npub mod plain {{ {imports}\n{plain}}}\n}}\n"
    )
}

#[derive(Default)]
struct Writer {
    rng: Rng,
    may_fail: bool,
    /// What can be read and assigned here.
    places: Vec<(String, Type)>,
    /// The labels of the loops around here.
    loops: Vec<String>,
    names: usize,
    /// The types of the function's parameter and result, once it is written.
    function: Option<[Type; 2]>,
}

impl Writer {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        self.rng.choice(options).unwrap().clone()
    }

    /// Each `A` and `B` in one of these forms becomes a new expression.
    fn fill(&mut self, forms: &str, [a, b]: [Type; 2], depth: u32) -> String {
        let form = self.pick(&Vec::from_iter(forms.split("; ")));
        let expand = |letter| match letter {
            'A' => self.expression(a, depth),
            'B' => self.expression(b, depth),
            _ => letter.to_string(),
        };
        form.chars().map(expand).collect()
    }

    fn integer(&mut self) -> Type {
        self.pick(&[SIGNED, UNSIGNED].concat())
    }

    fn number(&mut self) -> Type {
        if self.rng.usize(..5) < 2 { self.pick(&FLOATS) } else { self.integer() }
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn risks(&mut self) -> bool {
        self.may_fail && self.rng.usize(..3) == 0
    }

    fn function(&mut self) -> String {
        let [input, result] = [self.number(), self.number()];
        self.places = vec![("x".into(), input), ("(*state)".into(), "u64")];
        let (early, body, last) = (
            self.fill("if A { return B }", ["bool", result], 1),
            self.statements(2, 1),
            self.expression(result, 2),
        );
        self.function = Some([input, result]);
        format!(
            "@function\nfn helper(mut x: {input}, state: &mut u64) -> {result} {{\n{early}\n{body}{last}\n}}\n"
        )
    }

    fn kernel(&mut self) -> String {
        let fields = [
            ("mixed.byte", "u8"),
            ("mixed.float", "f64"),
            ("mixed.pair.0", "i16"),
            ("mixed.pair.1", "f32"),
        ];
        self.places = fields.map(|(place, of)| (place.into(), of)).into();
        let mut body = String::from("let mut state = 0u64;\n");
        for _ in 0..4 {
            let (name, of) = (self.name(), self.number());
            let input = if FLOATS.contains(&of) { "floats" } else { "ints" };
            let offset = if self.risks() {
                self.pick(&["+ 4", "- 1", "+ 1"])
            } else {
                self.pick(&["", "+ 1", "+ 3"])
            };
            body += &format!("let mut {name} = {input}[i {offset}] as {of};\n");
            self.places.push((name, of));
        }
        body += &self.statements(5, 2);
        for (place, of) in self.places.clone() {
            let bits = match FLOATS.contains(&of) {
                true => format!("if {place}.is_nan() {{ 1 }} else {{ {place}.to_bits() as u64 }}"),
                false => format!("{place} as u64"),
            };
            body += &format!("state = state.rotate_left(9) * 31 + ({bits});\n");
        }
        let inputs =
            "i: usize, mut mixed: Mixed, ints: &[u64], floats: &[f64], output: &mut Output";
        format!("@kernel\npub fn run({inputs}) {{\n{body}output[i & 1] ^= state;\n}}\n")
    }

    fn statements(&mut self, count: usize, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth) + "\n").collect()
    }

    fn block(&mut self, depth: u32) -> String {
        let (outer, count) = (self.places.len(), self.rng.usize(1..3));
        let statements = self.statements(count, depth - 1);
        self.places.truncate(outer);
        format!("{{\n{statements}}}")
    }

    fn statement(&mut self, depth: u32) -> String {
        let (name, of, (place, own)) =
            (self.name(), self.number(), self.pick(&self.places.clone()));
        match self.rng.usize(..if depth == 0 { 6 } else { 12 }) {
            0 => {
                let value = self.expression(of, 3);
                self.places.push((name.clone(), of));
                format!("let mut {name}: {of} = {value};")
            }
            1 => {
                let (elements, index) = (self.fill("[A, A, A]; [A;3]", [of; 2], 1), self.index(3));
                self.places.extend([format!("{name}[0]"), format!("{name}[2]")].map(|it| (it, of)));
                format!("let mut {name} = {elements}; {name}[{index}] += {place} as {of};")
            }
            2 if let Some(label) = self.rng.choice(&self.loops).cloned() => {
                let jump = self.pick(&["break", "continue"]);
                format!("if {} {{ {jump} {label}; }}", self.expression("bool", 1))
            }
            3 if let Some([input, _]) = self.function => {
                format!("{place} = helper({}, &mut state) as {own};", self.expression(input, 1))
            }
            2..6 if FLOATS.contains(&own) => {
                format!("{place} {};", self.fill("= A; += A; -= A; *= A; /= A", [own; 2], 2))
            }
            2..6 => format!(
                "{place} {};",
                self.fill("= A; += A; -= A; *= A; ^= A; |= A; <<= B; >>= B", [own, "u8"], 2)
            ),
            6 => format!(
                "if {} {} else {}",
                self.expression("bool", 2),
                self.block(depth),
                self.block(depth)
            ),
            7 => {
                let subject = self.integer();
                let (subject, guard) = (self.expression(subject, 1), self.expression("bool", 1));
                let [a, b, c] = [(); 3].map(|()| self.block(depth));
                format!("match {subject} {{ 0 | 127 => {a} 1..=40 if {guard} => {b} _ => {c} }}")
            }
            8 if self.function.is_some() => format!(
                "if {} && i % 3 == 0 {{ output[0] = state; return; }}",
                self.expression("bool", 1)
            ),
            _ => self.repetition(name, (place, own), depth),
        }
    }

    fn repetition(&mut self, name: String, (place, own): (String, Type), depth: u32) -> String {
        let counter = self.integer();
        let head = match self.rng.usize(..3) {
            0 => format!(
                "let mut {name} = 0u8; '{name}: while {name} < 3 && {} {{ {name} += 1;",
                self.expression("bool", 1)
            ),
            _ => {
                let range = self.fill("(A % 3..A % 5); (A % 2..=4); (0..=A % 7).rev(); (A % 4..9).step_by(3); (A % 3..7).step_by(2).rev()", [counter; 2], 0);
                // Rust cannot reverse the steps of every type.
                let range =
                    if counter.ends_with("64") { range.replace(".step_by(2)", "") } else { range };
                format!("'{name}: for {name} in {range} {{")
            }
        };
        self.loops.push(format!("'{name}"));
        let block = self.block(depth);
        self.loops.pop();
        format!("{head} {place} += {name} as {own}; {block} }}")
    }

    fn index(&mut self, len: usize) -> String {
        format!("{} % {}", self.expression("usize", 0), len + usize::from(self.risks()))
    }

    fn variable(&mut self, of: Type) -> String {
        format!("({} as {of})", self.pick(&self.places.clone()).0)
    }

    fn expression(&mut self, of: Type, depth: u32) -> String {
        let (other, integer, below) = (self.number(), self.integer(), depth.saturating_sub(1));
        let text = match self.rng.usize(..if depth == 0 { 5 } else { 20 }) {
            _ if of == "bool" && depth == 0 => {
                format!("{} < {}", self.variable(other), self.expression(other, 0))
            }
            0..4 if of == "bool" => {
                self.fill("A && A; A || A; !A; A ^ A; A & A; A == A", [of; 2], below)
            }
            4 if of == "bool" => self.fill(
                "A.is_nan(); A.is_finite(); A.is_infinite(); B.is_power_of_two()",
                ["f32", "u16"],
                below,
            ),
            _ if of == "bool" => {
                self.fill("A < A; A <= A; A == A; A != A; A > A; A >= A", [other; 2], below)
            }
            0..4 => return self.variable(of),
            4 if FLOATS.contains(&of) => self
                .pick(&["0.1#", "-3.0#", "1e-40#", "1e30#", "#::MAX", "#::NAN", "-0.0#"])
                .replace('#', of),
            4 => self.pick(&["0#", "1#", "5#", "100#", "#::MAX", "#::MIN"]).replace('#', of),
            5 | 6 => format!("{} as {of}", self.expression(other, below)),
            7 => self.fill(
                "if B { A } else { A }; match B { true => A, false => A }",
                [of, "bool"],
                below,
            ),
            8 if self.function.is_some() => format!("floats[{}] as {of}", self.index(1000)),
            8 => format!("TABLE[{}] as {of}", self.index(4)),
            _ if FLOATS.contains(&of) => self.fill(OF_FLOATS, [of; 2], below),
            9 | 10 => {
                let (dividend, divisor) = (self.variable(of), self.expression(of, below));
                let guard = if self.risks() { "" } else { " | 1" };
                format!("{dividend}{}({divisor}{guard})", self.pick(&DIVISIONS)[0])
            }
            11 => self.fill("A << B; A >> B", [of, integer], below),
            12 | 13 => format!("({}) as {of}", self.fill(OF_BITS, [integer, "u32"], below)),
            14 if SIGNED.contains(&of) => self.fill("-A; A.abs(); A.signum()", [of; 2], below),
            14 => self.fill("A.div_ceil(A | 1); A.wrapping_neg()", [of; 2], below),
            _ => self.fill(OF_INTEGERS, [of; 2], below),
        };
        format!("({text})")
    }
}

/// Rust's `min` and `max` may give either of two zeros.
const OF_FLOATS: &str = "A + A; A - A; A * A; A / A; A * A + A; A - A * A; A % A; -A; A.abs().sqrt(); A.sqrt(); \
    A.min(A) + 0.0; A.max(A) + 0.0; A.clamp(-2.0, 1e3); A.mul_add(A, A); A.floor(); A.ceil(); A.round(); \
    A.round_ties_even(); A.trunc(); A.fract(); A.signum(); A.recip(); A.rem_euclid(A); A.div_euclid(A); \
    A.to_degrees(); A.to_radians()";
const OF_INTEGERS: &str = "A + A; A - A; A * A; A & A; A | A; A ^ A; !A; A.min(A); A.max(A); A.clamp(2, 99); \
    A.saturating_add(A); A.saturating_sub(A); A.wrapping_mul(A); A.pow(3)";
const OF_BITS: &str = "A.count_ones(); A.count_zeros(); A.leading_zeros(); A.trailing_zeros(); A.reverse_bits(); \
    A.swap_bytes(); A.rotate_left(B); A.rotate_right(B); A.wrapping_shl(B); A.abs_diff(A); A.max(1).ilog2()";
