//! Variables, their fields and their elements, and assignments to them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprBinary, ExprIndex, ExprUnary, Result, UnOp};

use super::affine::Affine;
use super::{Translator, Value, bare, text};
use crate::names::{at, field, hidden, refuse, support};
use crate::signature::Kind;

/// Something that can be borrowed. A parameter that is a reference stands for what it refers to.
pub struct Place {
    pub rust: TokenStream,
    pub cuda: String,
}

impl Translator<'_> {
    pub(super) fn place(&mut self, expression: &Expr, is_mut: bool) -> Result<Place> {
        let (expression, span) = (bare(expression), at(bare(expression)));
        if let Some((variable, name)) = self.variable(expression) {
            let (cuda, parameter) = (variable.cuda.clone(), variable.parameter);
            let rust = match variable.kind {
                Kind::Value => quote!(#name),
                _ => quote_spanned!(span=> (*#name)),
            };
            self.reads |= parameter.map_or(0, |number| 1 << number) & !self.written;
            return Ok(Place { rust, cuda });
        }
        match expression {
            Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr: reference, .. }) => {
                match self.variable(reference) {
                    Some((variable, _)) if !matches!(variable.kind, Kind::Value) => {
                        self.place(reference, is_mut)
                    }
                    _ => refuse(
                        expression,
                        "dereference this",
                        "only parameters are references, so drop the `*`",
                    ),
                }
            }
            Expr::Field(it) => {
                let (Place { rust, cuda }, member) = (self.place(&it.base, is_mut)?, &it.member);
                Ok(Place {
                    rust: quote_spanned!(span=> #rust.#member),
                    cuda: format!("{cuda}.{}", field(member)),
                })
            }
            Expr::Index(it) => self.element(it, is_mut),
            _ => {
                let Value { rust, cuda, .. } = self.value(expression)?;
                let cuda = if is_mut { self.temporary(cuda) } else { cuda };
                Ok(Place { rust: quote_spanned!(span=> (#rust)), cuda })
            }
        }
    }

    /// A [`place`](Self::place) that is copied or assigned as a whole.
    pub(super) fn place_of_value(&mut self, expression: &Expr, is_mut: bool) -> Result<Place> {
        let (named, is_dereferenced) = match bare(expression) {
            Expr::Unary(it) => (self.variable(&it.expr), true),
            other => (self.variable(other), false),
        };
        let Some((variable, name)) = named else { return self.place(expression, is_mut) };
        let instead = match variable.kind {
            Kind::Reference { .. } if !is_dereferenced => format!("write `*{name}`"),
            Kind::Value | Kind::Reference { .. } => return self.place(expression, is_mut),
            Kind::Slice { .. } | Kind::View(_) => "index it, or pass it to a function".into(),
            Kind::Total(_) => format!("write `{name}.add(value)`"),
            Kind::Histogram => format!("write `{name}.add(bin, amount)`"),
        };
        refuse(expression, format!("use `{}` as a value", text(bare(expression))), instead)
    }

    fn element(&mut self, access: &ExprIndex, is_mut: bool) -> Result<Place> {
        let (span, checks) = (at(access), hidden("CHECKS"));
        let Place { rust: base, cuda: array } = self.place(&access.expr, is_mut)?;
        let input = self.variable(&access.expr).and_then(|(variable, _)| {
            variable
                .parameter
                .filter(|_| matches!(variable.kind, Kind::Slice { .. } | Kind::View(_)))
        });
        let affine = input.filter(|_| !is_mut).zip(self.affine(&access.index));
        let (Value { rust: index, cuda: in_cuda, .. }, can_happen) =
            (self.value(&access.index)?, affine.is_none());
        let what = format!("`{}` is out of range", text(access));
        let (message, code) = self.fault(access, what, quote!(#can_happen));
        let checked = format!("{array}.at + offset({array}, {in_cuda}, fault, {code})");
        let (rust, address) = match affine {
            Some((number, coordinates)) => {
                self.streamed |= u64::from(Affine::is_near_index(&coordinates)) << number;
                let (input, support) = (hidden(number), support(span));
                self.reaches.push(quote_spanned!(span=> #support::Extended::extents(&#input), [#(#coordinates),*]));
                let rust = quote_spanned! {span=>
                    unsafe { #support::Indexed::element_if::<#checks>(&#base, #index, #message) }
                };
                (rust, format!("CHECKS ? {checked} : unchecked({array}, {in_cuda})"))
            }
            None if is_mut => (quote_spanned!(span=> #base.element_mut(#index, #message)), checked),
            None => (quote_spanned!(span=> #base.element(#index, #message)), checked),
        };
        let address = self.temporary(address);
        Ok(Place { rust: quote_spanned!(span=> (*#rust)), cuda: format!("(*{address})") })
    }

    /// Assigns a value that has been evaluated. `target` may be a tuple or an array of places.
    pub(super) fn assign(&mut self, target: &Expr, value: Value) -> Result<TokenStream> {
        let (target, span) = (bare(target), at(bare(target)));
        let Value { mut rust, cuda, .. } = value;
        let (parts, is_tuple) = match target {
            Expr::Infer(_) => return Ok(quote_spanned!(span=> _ = #rust)),
            Expr::Tuple(it) => (&it.elems, true),
            Expr::Array(it) => (&it.elems, false),
            Expr::Path(_) | Expr::Unary(_) | Expr::Field(_) | Expr::Index(_) => {
                if let Expr::Unary(it) = target
                    && let Some((variable, _)) = self.variable(&it.expr)
                {
                    self.written |= variable.parameter.map_or(0, |number| 1 << number);
                }
                if let Some(probe) = self.variable(target).and_then(|(it, _)| it.probe.as_ref()) {
                    rust = quote_spanned!(span=> #probe.pass(#rust));
                }
                let Place { rust: place, cuda: in_cuda } = self.place_of_value(target, true)?;
                self.line(format!("{in_cuda} = {cuda};"));
                return Ok(quote_spanned!(span=> #place = #rust));
            }
            _ => return refuse(target, "assign to this", "use `let`, and assign each part"),
        };
        let names = Vec::from_iter(parts.iter().map(|_| hidden(self.fresh(""))));
        let assignments = parts.iter().zip(&names).enumerate().map(|(index, (part, name))| {
            let cuda =
                if is_tuple { format!("{cuda}.f_{index}") } else { format!("{cuda}.at[{index}]") };
            self.assign(part, Value { rust: name.to_token_stream(), cuda, is_constant: false })
        });
        let assignments = assignments.collect::<Result<Vec<_>>>()?;
        let pattern = if is_tuple { quote!((#(#names,)*)) } else { quote!([#(#names),*]) };
        Ok(quote_spanned!(span=> { let #pattern = #rust; #(#assignments;)* }))
    }

    /// `+=` and the like. As for Rust's own numbers, the right side comes first.
    pub(super) fn update(&mut self, name: &str, update: &ExprBinary) -> Result<TokenStream> {
        let (span, [operand, reference]) = (at(update), ["operand", "place"].map(hidden));
        if !matches!(
            bare(&update.left),
            Expr::Path(_) | Expr::Unary(_) | Expr::Field(_) | Expr::Index(_)
        ) {
            return refuse(&update.left, "assign to this", "use a variable");
        }
        let mut right = self.value(&update.right)?;
        let Place { rust: place, cuda } = self.place_of_value(&update.left, true)?;
        let first = (!right.is_constant).then(|| {
            let mut operand = operand;
            operand.set_span(at(&update.right));
            let value = std::mem::replace(&mut right.rust, quote!(#operand));
            quote_spanned!(span=> let #operand = #value;)
        });
        let left = Value {
            rust: quote_spanned!(span=> *#reference),
            cuda: cuda.clone(),
            is_constant: false,
        };
        let Value { rust: result, cuda: in_cuda, .. } =
            self.apply((name, &update.op), update, left, right);
        self.line(format!("{cuda} = {in_cuda};"));
        Ok(quote_spanned!(span=> { #first let #reference = &mut #place; *#reference = #result; }))
    }
}
