//! Operators, constants, arrays, tuples and structs.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{BinOp, Expr, ExprBinary, ExprStruct, Lit, Member, Result, UnOp};

use super::{Translator, Value, bare, refusal, text};
use crate::names::{at, field, hidden, refuse, support};

/// The function for an operator, which has this name in both languages, and whether it also assigns.
pub fn operation(operator: BinOp) -> Option<(&'static str, bool)> {
    macro_rules! table {
        ($($name:literal: $plain:ident $($assigning:ident)?),*) => {
            match operator {
                $(BinOp::$plain(_) => Some(($name, false)), $(BinOp::$assigning(_) => Some(($name, true)),)?)*
                _ => None,
            }
        };
    }
    table!(
        "add": Add AddAssign, "sub": Sub SubAssign, "mul": Mul MulAssign, "div": Div DivAssign,
        "rem": Rem RemAssign, "shl": Shl ShlAssign, "shr": Shr ShrAssign, "bit_and": BitAnd BitAndAssign,
        "bit_or": BitOr BitOrAssign, "bit_xor": BitXor BitXorAssign, "eq": Eq, "ne": Ne, "lt": Lt, "le": Le,
        "gt": Gt, "ge": Ge
    )
}

/// Whether it has only literals. Rustc evaluates those as they stand, and so still reports their overflows.
fn is_literal(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Lit(it) => {
            matches!(it.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)) && is_literal(&it.expr),
        Expr::Binary(it) => is_literal(&it.left) && is_literal(&it.right),
        Expr::Cast(it) => is_literal(&it.expr),
        _ => false,
    }
}

impl Translator<'_> {
    pub(super) fn value(&mut self, expression: &Expr) -> Result<Value> {
        let (expression, span) = (bare(expression), at(bare(expression)));
        let support = support(span);
        if is_literal(expression) {
            let literal = self.hoist(span, expression);
            return Ok(self.constant(literal));
        }
        Ok(match expression {
            Expr::Path(_) if self.variable(expression).is_none() => self.constant(expression),
            Expr::Unary(it) if !matches!(it.op, UnOp::Deref(_)) => {
                let name = if let UnOp::Neg(_) = it.op { "neg" } else { "bit_not" };
                let (function, Value { rust, cuda, .. }) =
                    (Ident::new(name, span), self.value(&it.expr)?);
                self.computed(
                    quote_spanned!(span=> #support::#function(#rust)),
                    format!("op::{name}({cuda})"),
                )
            }
            Expr::Path(_) | Expr::Unary(_) | Expr::Field(_) | Expr::Index(_) => {
                let place = self.place_of_value(expression, false)?;
                self.computed(place.rust, place.cuda)
            }
            Expr::Binary(it) if operation(it.op).is_none_or(|(_, assigns)| !assigns) => {
                self.binary(it)?
            }
            Expr::Cast(it) => {
                let (Value { rust, cuda, .. }, target) = (self.value(&it.expr)?, &it.ty);
                let (probe, in_cuda) = self.probe(at(target));
                let rust = quote_spanned!(span=> #probe.pass(#support::scalar(#rust) as #target));
                self.computed(rust, format!("op::cast<{in_cuda}>({cuda})"))
            }
            Expr::Array(it) => {
                let ((rust, cuda), (probe, in_cuda)) = (self.values(&it.elems)?, self.probe(span));
                let cuda = format!("{in_cuda}{{{{{}}}}}", cuda.join(", "));
                self.computed(quote_spanned!(span=> #probe.pass([#(#rust),*])), cuda)
            }
            Expr::Repeat(it) => {
                let (Value { rust, cuda, .. }, len) = (self.value(&it.expr)?, &it.len);
                let (probe, in_cuda) = self.probe(span);
                self.computed(
                    quote_spanned!(span=> #probe.pass([#rust; #len])),
                    format!("{in_cuda}::of({cuda})"),
                )
            }
            Expr::Tuple(it) => {
                let (rust, cuda) = self.values(&it.elems)?;
                let fields = (0..).map(|index: usize| Member::from(index)).zip(cuda).collect();
                self.aggregate(quote_spanned!(span=> (#(#rust,)*)), None, fields)
            }
            Expr::Struct(it) => self.structure(it)?,
            Expr::Call(it) => self.call(it)?,
            Expr::MethodCall(it) => self.method_call(it)?,
            _ => {
                refusal::unless_control(expression)?;
                let ((probe, in_cuda), cuda) = (self.probe(span), self.fresh(""));
                self.line(format!("{in_cuda} {cuda}{{}};"));
                let rust = self.evaluate(expression, Some(&cuda))?;
                Value { rust: quote_spanned!(span=> #probe.pass(#rust)), cuda, is_constant: false }
            }
        })
    }

    pub(super) fn values<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<(Vec<TokenStream>, Vec<String>)> {
        all.into_iter().map(|each| self.value(each).map(|it| (it.rust, it.cuda))).collect()
    }

    fn constant(&mut self, value: impl ToTokens) -> Value {
        let (span, source) = (at(&value), hidden("source"));
        let cuda = self.hole(quote_spanned!(span=> #source.constant(&#value)));
        Value { rust: value.into_token_stream(), cuda, is_constant: true }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Result<Value> {
        let (left, operator) = (self.value(&binary.left)?, binary.op);
        if let Some((name, _)) = operation(operator) {
            let right = self.value(&binary.right)?;
            return Ok(self.apply((name, &operator), binary, left, right));
        }
        let (result, written) = (self.temporary(&left.cuda), self.written);
        let negation = if let BinOp::Or(_) = operator { "!" } else { "" };
        let right = self.scope(format!("if ({negation}{result})"), |body| {
            body.evaluate(&binary.right, Some(&result))
        })?;
        self.written = written;
        let left = left.rust;
        let rust = quote_spanned!(at(binary)=> ((#left) #operator (#right)));
        Ok(Value { rust, cuda: result, is_constant: false })
    }

    /// Calls the function for an operator of two operands, or for a method that divides.
    pub(super) fn apply(
        &mut self,
        (name, token): (&str, &impl ToTokens),
        whole: &impl ToTokens,
        left: Value,
        right: Value,
    ) -> Value {
        let (span, operands) = (at(token), format!("{}, {}", left.cuda, right.cuda));
        let (support, function) = (support(span), Ident::new(name, span));
        let (dividend, divisor) = (left.rust, right.rust);
        if !matches!(name, "div" | "rem" | "div_euclid" | "rem_euclid" | "div_ceil") {
            let rust = quote_spanned!(span=> #support::#function(#dividend, #divisor));
            return self.computed(rust, format!("op::{name}({operands})"));
        }
        let probe = self.hoist(span, quote_spanned!(span=> #support::Probe::new()));
        let can_happen = match right.is_constant {
            true => quote_spanned!(span=> #probe.is_integer() && #support::is_zero(#divisor)),
            false => quote_spanned!(span=> #probe.is_integer()),
        };
        let (message, code) =
            self.fault(token, format!("`{}` divides by zero", text(whole)), can_happen);
        let rust =
            quote_spanned!(span=> #support::#function(#probe.pass(#dividend), #divisor, #message));
        self.computed(rust, format!("op::{name}({operands}, fault, {code})"))
    }

    fn structure(&mut self, literal: &ExprStruct) -> Result<Value> {
        if literal.qself.is_some() {
            return refuse(&literal.path, "name a struct through a trait", "use its own name");
        }
        let (rust, cuda) = self.values(literal.fields.iter().map(|each| &each.expr))?;
        let members = Vec::from_iter(literal.fields.iter().map(|each| each.member.clone()));
        let base = literal.rest.as_ref().map(|base| self.value(base)).transpose()?;
        let rest = base.as_ref().map(|Value { rust, .. }| quote!(..#rust));
        let path = &literal.path;
        let rust = quote_spanned!(at(literal)=> #path { #(#members: #rust,)* #rest });
        Ok(self.aggregate(
            rust,
            base.map(|base| base.cuda),
            members.into_iter().zip(cuda).collect(),
        ))
    }

    /// C++ has the fields in the order of their offsets, so they are set by name.
    fn aggregate(
        &mut self,
        rust: TokenStream,
        base: Option<String>,
        fields: Vec<(Member, String)>,
    ) -> Value {
        let span = at(&rust);
        let (probe, in_cuda) = self.probe(span);
        let start = base.unwrap_or(format!("{in_cuda}{{}}"));
        let value = self.computed(quote_spanned!(span=> #probe.pass(#rust)), start);
        for (member, cuda) in fields {
            self.line(format!("{}.{} = {cuda};", value.cuda, field(&member)));
        }
        value
    }
}
