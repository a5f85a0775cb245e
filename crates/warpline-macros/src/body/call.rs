//! Calls of functions, and the macros that panic.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::{Expr, ExprCall, ExprLit, ExprPath, Lit, Macro, Result, Token};

use super::place::Place;
use super::{Translator, Value, bare, text};
use crate::names::{at, hidden, is_capitalized, refuse, support};
use crate::signature::Kind;

const NUMBERS: [&str; 12] =
    ["f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];

const MARKED: &str = "call a free function that is marked `#[warpline::function]`";

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Value> {
        let (span, source) = (at(&call.func), hidden("source"));
        let Expr::Path(ExprPath { qself, path, .. }) = bare(&call.func) else {
            return refuse(&call.func, "call this", MARKED);
        };
        let names = Vec::from_iter(path.segments.iter().map(|segment| &segment.ident));
        match (qself, &names[..]) {
            (Some(qself), [method]) => return self.associated(call, &qself.ty, method),
            (None, [number, method])
                if NUMBERS.iter().any(|it| number == it) || is_capitalized(number) =>
            {
                return self.associated(call, number, method);
            }
            (None, [name]) if *name == self.function => {
                return refuse(name, "recurse", "write a loop");
            }
            _ => {}
        }
        let is_plain =
            path.segments.iter().all(|it| it.arguments.is_none() && !is_capitalized(&it.ident));
        if qself.is_some() || !is_plain || self.variable(&call.func).is_some() {
            return refuse(
                &call.func,
                format!("call `{}`", text(&call.func).replace(' ', "")),
                MARKED,
            );
        }
        let arguments =
            call.args.iter().map(|each| self.argument(each).map(|it| (it.rust, it.cuda)));
        let (rust, cuda): (Vec<_>, Vec<_>) = arguments.collect::<Result<_>>()?;
        // An unmarked function has no struct of its name, so the outer import is found instead.
        let (support, mut callee) = (support(span), hidden("callee"));
        callee.set_span(span);
        let name = self.hole(quote_spanned! {span=> {
            use #support::Unmarked as #callee;
            {
                use #path as #callee;
                #source.function::<#callee>(&#path)
            }
        }});
        let cuda: String = cuda.iter().map(|argument| format!(", {argument}")).collect();
        Ok(self.computed(quote_spanned!(span=> #path(#(#rust),*)), format!("{name}(fault{cuda})")))
    }

    /// The one place where a reference may stand.
    fn argument(&mut self, argument: &Expr) -> Result<Place> {
        if let Expr::Reference(it) = bare(argument) {
            let (Place { rust, cuda }, mutability) =
                (self.place(&it.expr, it.mutability.is_some())?, it.mutability);
            return Ok(Place { rust: quote_spanned!(at(it)=> &#mutability #rust), cuda });
        }
        match self.variable(argument) {
            Some((variable, name)) if !matches!(variable.kind, Kind::Value) => {
                Ok(Place { rust: name.into_token_stream(), ..self.place(argument, false)? })
            }
            _ => self.value(argument).map(|Value { rust, cuda, .. }| Place { rust, cuda }),
        }
    }

    pub(super) fn assertion(&mut self, call: &Macro) -> Result<TokenStream> {
        let name = call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        if !matches!(name.as_str(), "assert" | "panic" | "unreachable") {
            let instead = match name.as_str() {
                "print" | "println" | "eprintln" | "dbg" => "write the value to an output",
                "vec" => "use an array of fixed length",
                "matches" => "use `match`",
                _ => "its only macros are `assert!`, `panic!` and `unreachable!`",
            };
            return refuse(&call.path, format!("use `{name}!`"), instead);
        }
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
        let mut arguments = arguments.iter();
        let condition = if name == "assert" { arguments.next() } else { None };
        let what = match (arguments.next().map(bare), arguments.next(), condition) {
            (None, _, Some(condition)) => format!("`{}` is false", text(condition)),
            (None, _, None) => format!("`{name}!` was reached"),
            (Some(Expr::Lit(ExprLit { lit: Lit::Str(it), .. })), None, _)
                if !it.value().contains(['{', '}']) =>
            {
                it.value()
            }
            _ => return refuse(&call.tokens, "format a message", "give a plain string"),
        };
        let (span, condition) = (at(call), condition.map(|it| self.value(it)).transpose()?);
        let (support, (message, code)) =
            (support(span), self.fault(&call.path, what, quote!(true)));
        let head = condition.as_ref().map_or(String::new(), |it| format!("if (!{}) ", it.cuda));
        self.line(format!("{head}{{ check(false, fault, {code}); return result; }}"));
        if let Some(Value { rust, .. }) = condition {
            return Ok(quote_spanned!(span=> #support::check(#rust, #message)));
        }
        self.written = u64::MAX;
        Ok(quote_spanned!(span=> #support::fail(#message)))
    }
}
