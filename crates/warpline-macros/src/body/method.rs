//! The methods of numbers, arrays and accumulators.

use proc_macro2::Ident;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprCall, ExprMethodCall, Result};

use super::place::Place;
use super::{Translator, Value, text};
use crate::names::{at, refuse, support};
use crate::signature::Kind;

/// Rust's own methods. Their receiver is checked first, so that no trait's method can take their place.
const OF_FLOATS: &str = "sqrt cbrt exp exp2 exp_m1 ln ln_1p log log2 log10 powf hypot sin cos tan asin acos \
    atan atan2 sin_cos sinh cosh tanh asinh acosh atanh floor ceil round round_ties_even trunc fract recip \
    mul_add copysign to_degrees to_radians to_bits is_nan is_finite is_infinite is_sign_negative \
    is_sign_positive";
const OF_INTEGERS: &str = "wrapping_add wrapping_sub wrapping_mul wrapping_neg wrapping_shl wrapping_shr \
    saturating_add saturating_sub abs_diff unsigned_abs rotate_left rotate_right count_ones count_zeros \
    leading_zeros trailing_zeros reverse_bits swap_bytes is_power_of_two is_multiple_of";

/// Those that would depend on the build or on the processor have functions of our own.
const REPLACED: &str = "abs signum min max pow powi";
const DIVIDING: &str = "div_euclid rem_euclid div_ceil";

fn is_among(list: &str, name: &Ident) -> bool {
    list.split_whitespace().any(|each| name == each)
}

fn is_of_numbers(name: &Ident) -> bool {
    [OF_FLOATS, OF_INTEGERS, REPLACED, DIVIDING, "clamp ilog2"]
        .iter()
        .any(|list| is_among(list, name))
}

fn unknown<T>(method: &Ident) -> Result<T> {
    let instead = match method.to_string().as_str() {
        "into" | "try_into" | "try_from" => "convert with `as`",
        "clone" | "copied" => "its values are `Copy`, so drop the call",
        "iter" | "iter_mut" | "into_iter" | "map" | "sum" | "fold" | "fill" | "contains" => {
            "write a `for` loop over `0..array.len()`"
        }
        "get" | "first" | "last" | "get_unchecked" => "index it, after a test with `if`",
        "swap" => "write `(a[i], a[j]) = (a[j], a[i])`",
        _ => "write a free function that is marked `#[warpline::function]`",
    };
    refuse(method, format!("call `{method}`"), instead)
}

impl Translator<'_> {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Value> {
        let (method, span) = (&call.method, at(&call.method));
        let (support, kind) = (support(span), self.variable(&call.receiver).map(|(it, _)| it.kind));
        let is_own = match kind {
            Some(Kind::Total(_) | Kind::Histogram) => method == "add",
            Some(Kind::View(_)) => method == "shape",
            _ => false,
        };
        if call.turbofish.is_some() || !(is_own || method == "len" || is_of_numbers(method)) {
            return unknown(method);
        }
        if !is_own && method != "len" {
            let receiver = match kind {
                Some(Kind::Reference { .. }) => {
                    self.place(&call.receiver, false).map(|it| self.computed(it.rust, it.cuda))
                }
                _ => self.value(&call.receiver),
            };
            return self.of_number(call, method, receiver?, call.args.iter());
        }
        let Place { rust: receiver, cuda: object } = self.place(&call.receiver, false)?;
        let (rust, cuda) = self.values(&call.args)?;
        let cuda = cuda.join(", ");
        let (rust, cuda) = match kind {
            _ if !is_own => (
                quote_spanned!(span=> #support::len(&#receiver #(, #rust)*)),
                format!("len({object})"),
            ),
            Some(Kind::Histogram) => {
                let what = format!("the bin of `{}` is out of range", text(call));
                let (message, code) = self.fault(method, what, quote!(true));
                let rust = quote_spanned!(span=> #receiver.add_or_fail(#(#rust,)* #message));
                (rust, format!("{object}.add({cuda}, fault, {code})"))
            }
            _ => (
                quote_spanned!(span=> #receiver.#method(#(#rust),*)),
                format!("{object}.{method}({cuda})"),
            ),
        };
        Ok(self.computed(rust, cuda))
    }

    /// A call such as `f32::max(a, b)` or `f64::from(x)`.
    pub(super) fn associated(
        &mut self,
        call: &ExprCall,
        number: &impl ToTokens,
        method: &Ident,
    ) -> Result<Value> {
        let converts = method == "from" || method == "from_bits";
        let mut arguments = call.args.iter();
        let Some(first) = arguments.next().filter(|_| converts || is_of_numbers(method)) else {
            return unknown(method);
        };
        let (span, first) = (at(&call.func), self.value(first)?);
        let (support, rust) = (support(span), &first.rust);
        if !converts {
            let receiver =
                Value { rust: quote_spanned!(span=> #support::scalar::<#number>(#rust)), ..first };
            return self.of_number(call, method, receiver, arguments);
        }
        let ((probe, in_cuda), (surplus, _)) = (self.probe(span), self.values(arguments)?);
        let converted =
            quote_spanned!(span=> <#number>::#method(#support::scalar(#rust) #(, #surplus)*));
        let function = if method == "from" { "cast" } else { "from_bits" };
        let rust = quote_spanned!(span=> #probe.pass(#support::scalar(#converted)));
        Ok(self.computed(rust, format!("op::{function}<{in_cuda}>({})", first.cuda)))
    }

    fn of_number<'e>(
        &mut self,
        call: &impl ToTokens,
        method: &Ident,
        receiver: Value,
        arguments: impl Iterator<Item = &'e Expr>,
    ) -> Result<Value> {
        let mut arguments = arguments.map(|each| self.value(each)).collect::<Result<Vec<_>>>()?;
        if is_among(DIVIDING, method) && arguments.len() == 1 {
            return Ok(self.apply(
                (&method.to_string(), method),
                call,
                receiver,
                arguments.remove(0),
            ));
        }
        let (span, Value { rust: first, mut cuda, .. }) = (at(method), receiver);
        let (support, rest) = (support(span), Vec::from_iter(arguments.iter().map(|it| &it.rust)));
        cuda.extend(arguments.iter().map(|it| format!(", {}", it.cuda)));
        let fault = match (method.to_string().as_str(), &arguments[..]) {
            ("clamp", [least, most]) if least.is_constant && most.is_constant => {
                Some(("has its limits out of order", quote!(!#support::le(#(#rest),*))))
            }
            ("clamp", _) => Some(("has its limits out of order", quote!(true))),
            ("ilog2", _) => Some(("has no positive argument", quote!(true))),
            _ => None,
        };
        let rust = if let Some((what, can_happen)) = fault {
            let (message, code) =
                self.fault(method, format!("`{}` {what}", text(call)), can_happen);
            cuda += &format!(", fault, {code}");
            quote_spanned!(span=> #support::#method(#first, #(#rest,)* #message))
        } else if method == "sin_cos" {
            let (probe, pair) = self.probe(span);
            let rust =
                quote_spanned!(span=> #probe.pass(#support::float(#first).#method(#(#rest),*)));
            return Ok(self.computed(rust, format!("op::sin_cos<{pair}>({cuda})")));
        } else if is_among(OF_FLOATS, method) {
            quote_spanned!(span=> #support::float(#first).#method(#(#rest),*))
        } else if is_among(OF_INTEGERS, method) {
            quote_spanned!(span=> #support::integer(#first).#method(#(#rest),*))
        } else {
            quote_spanned!(span=> #support::#method(#first #(, #rest)*))
        };
        Ok(self.computed(rust, format!("op::{method}({cuda})")))
    }
}
