//! Translating the body of a kernel or a function.
//!
//! One pass gives both versions, so they evaluate the same things in the same order. Each method returns the
//! Rust for a piece of syntax, and appends statements of C++ that put each intermediate value in a variable.
//!
//! - [`expression`] has operators, constants and aggregates; [`place`] variables, fields and indexing.
//! - [`control`] has blocks, branches and loops, and [`pattern`] what they bind and test.
//! - [`call`] has functions and macros, and [`method`] the methods of numbers.
//! - [`affine`] finds the accesses whose range is known before the kernel runs.
//! - [`refusal`] has the errors for all other syntax.

mod affine;
mod call;
mod control;
mod expression;
mod method;
mod pattern;
mod place;
mod refusal;

use std::fmt::Display;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Item, ItemFn, Pat, Result, ReturnType, Stmt};

use crate::names::{ascii, at, hidden, refuse, resolve, support};
use crate::signature::{Kind, Parameter};
use affine::Affine;
use control::Target;

/// So that a set of parameters is one number.
pub const MAX_PARAMETERS: usize = u64::BITS as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Kernel { axes: usize },
    Function,
}

pub struct Translated {
    /// The statements of the CPU's body.
    pub rust: TokenStream,
    /// Statements that add the function to a `Source`, and give its name there.
    pub describe: TokenStream,
    /// The constants and imports that the body declares. Both of the above need them in scope.
    pub items: TokenStream,
    /// What must stand outside their scope.
    pub outer_items: TokenStream,
    /// The arguments of a call of `SafeBounds::admit` for each [affine] access.
    pub reaches: Vec<TokenStream>,
    /// The parameters whose old contents may be read or kept.
    pub reads: u64,
    /// The inputs that are read near the index.
    pub streamed: u64,
}

/// An expression that has been evaluated.
struct Value {
    rust: TokenStream,
    /// A variable that nothing changes, or a constant.
    cuda: String,
    is_constant: bool,
}

struct Variable<'a> {
    name: Ident,
    cuda: String,
    /// Only parameters can be references.
    kind: Kind<'a>,
    /// Its number, if it is a parameter of a kernel.
    parameter: Option<usize>,
    /// Its value or its elements, if those are affine.
    affine: Option<Vec<Affine>>,
    /// Set if it is declared without a value. Assignments then show its type.
    probe: Option<Ident>,
}

struct Translator<'a> {
    function: &'a Ident,
    /// `$n$` stands for hole number `n`.
    cuda: String,
    depth: usize,
    /// Each is an expression for a string.
    holes: Vec<TokenStream>,
    /// Statements that declare the literals and the probes, which both the body and the holes use.
    prelude: TokenStream,
    /// Those in scope, the innermost last.
    variables: Vec<Variable<'a>>,
    targets: Vec<Target>,
    names: usize,
    has_loops: bool,
    /// Whether it has a `while` or a `loop`.
    may_spin: bool,
    reaches: Vec<TokenStream>,
    /// The parameters that have been overwritten on every path to here.
    written: u64,
    reads: u64,
    streamed: u64,
}

pub fn translate<'a>(
    item: &'a ItemFn,
    parameters: &[Parameter<'a>],
    role: Role,
) -> Result<Translated> {
    let (span, source) = (at(&item.sig.ident), hidden("source"));
    let (mut body, support) = (Translator::new(&item.sig.ident), support(span));
    let result = match &item.sig.output {
        ReturnType::Default => quote_spanned!(span=> ()),
        ReturnType::Type(_, result) => result.to_token_stream(),
    };
    let result_in_cuda = body.hole(quote_spanned!(at(&result)=> #source.type_name::<#result>()));
    body.line(format!("{result_in_cuda} result{{}};"));
    let declarations = parameters.iter().enumerate().map(|each| body.parameter(each, role));
    let declarations = declarations.collect::<Result<String>>()?;

    let is_item = |it: &&Stmt| matches!(it, Stmt::Item(Item::Const(_) | Item::Use(_)));
    let (items, statements): (Vec<_>, Vec<_>) = item.block.stmts.iter().partition(is_item);
    statements.iter().try_for_each(|each| refusal::attributes(each.to_token_stream()))?;
    let statements = body.statements(&statements, Some("result"))?;
    body.leave();

    let Translator { cuda, holes, prelude, has_loops, may_spin, reaches, reads, streamed, .. } =
        body;
    let head = if role == Role::Function { "" } else { "template <bool CHECKS>\n" };
    let inlining = if role == Role::Function { "__device__ inline" } else { "INLINE" };
    let cuda = format!(
        "{head}{inlining} {result_in_cuda} $name$(u32& fault{declarations}) {{\n{cuda}}}\n"
    );
    let (inputs, types, signature) =
        (&item.sig.inputs, parameters.iter().map(|it| it.declared), hidden("Signature"));
    // The items must not give the types of the signature another meaning.
    let declared = quote_spanned!(span=> fn(#(#types),*) -> #result);
    let outer_items =
        quote_spanned!(span=> #[allow(warnings, clippy::all)] type #signature = #declared;);
    let items = quote_spanned!(span=> #(#items)* #[allow(clippy::all)] const _: fn(#signature) -> #declared = |same| same;);
    let (name, strings) = (ascii(&item.sig.ident), hidden("holes"));
    let start =
        quote_spanned!(span=> #[allow(unused_imports)] use #support::Indexed as _; #prelude);
    Ok(Translated {
        rust: quote!(#start #statements),
        // The closure never runs. It gives the literals and the probes their types.
        describe: quote_spanned! {span=>
            #start
            let _ = |#inputs| -> #result { #statements };
            let #strings = [#(#holes),*];
            #source.define(#name, #cuda, &#strings, (#has_loops, #may_spin))
        },
        items,
        outer_items,
        reaches,
        reads,
        streamed,
    })
}

impl<'a> Translator<'a> {
    fn new(function: &'a Ident) -> Self {
        let (cuda, holes, prelude, variables, targets, reaches) = Default::default();
        let (depth, names, has_loops, written, reads) = (1, 0, false, 0, 0);
        Self {
            function,
            cuda,
            depth,
            holes,
            prelude,
            variables,
            targets,
            names,
            has_loops,
            may_spin: false,
            reaches,
            written,
            reads,
            streamed: 0,
        }
    }

    /// Brings a parameter into scope, and returns its declaration in C++ after a comma.
    fn parameter(
        &mut self,
        (number, parameter): (usize, &Parameter<'a>),
        role: Role,
    ) -> Result<String> {
        let Parameter { pattern, kind, .. } = *parameter;
        let element = self.hole(parameter.element_in_cuda(&hidden("source")));
        let constant = |is_mut| if is_mut { "" } else { "const " };
        let declared = match kind {
            Kind::Value => format!("const {element}&"),
            Kind::Reference { is_mut } => format!("{}{element}&", constant(is_mut)),
            Kind::Slice { is_mut } => format!("Slice<{}{element}>", constant(is_mut)),
            Kind::Total(total) => format!("{total}<{element}>&"),
            Kind::Histogram => format!("Histogram<{element}>&"),
            Kind::View(axes) => {
                let axes = self.hole(quote!(::std::string::ToString::to_string(&#axes)));
                format!("const View<{element}, {axes}>&")
            }
        };
        let cuda = self.fresh(&parameter.name().map_or("argument".into(), ascii));
        match (kind, pattern) {
            (Kind::Value, _) => {
                let affine = match (role, number) {
                    (Role::Function, _) => None,
                    (Role::Kernel { axes }, 0) => Some((0..axes).map(Affine::axis).collect()),
                    _ => Some(vec![Affine::uniform(hidden(number))]),
                };
                self.bind(pattern, &cuda, affine.as_deref())?;
            }
            (_, Pat::Wild(_)) => {}
            (_, Pat::Ident(it)) if it.by_ref.is_none() && it.subpat.is_none() => {
                let (name, parameter) =
                    (it.ident.clone(), (role != Role::Function).then_some(number));
                let (cuda, affine, probe) = (cuda.clone(), None, None);
                self.variables.push(Variable { name, cuda, kind, parameter, affine, probe });
            }
            _ => return refuse(pattern, "take a reference apart", "give the parameter a name"),
        }
        Ok(format!(", {declared} {cuda}"))
    }

    fn line(&mut self, line: impl Display) {
        self.cuda += &format!("{}{line}\n", "    ".repeat(self.depth));
    }

    /// Runs `inside` in a scope of its own, which in C++ follows `head`.
    fn scope<T>(
        &mut self,
        head: impl Display,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.line(format!("{head} {{").trim_start());
        let outer = self.variables.len();
        self.depth += 1;
        let result = inside(self)?;
        self.depth -= 1;
        self.variables.truncate(outer);
        self.line("}");
        Ok(result)
    }

    /// A new name in C++.
    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("v{}_{stem}", self.names).trim_end_matches('_').into()
    }

    /// A new variable in C++, with this value.
    fn temporary(&mut self, value: impl Display) -> String {
        let name = self.fresh("");
        self.line(format!("auto {name} = {value};"));
        name
    }

    fn computed(&mut self, rust: TokenStream, cuda: impl Display) -> Value {
        Value { rust, cuda: self.temporary(cuda), is_constant: false }
    }

    fn hole(&mut self, string: TokenStream) -> String {
        self.holes.push(string);
        format!("${}$", self.holes.len() - 1)
    }

    /// Declares a variable of Rust before the body.
    fn hoist(&mut self, span: Span, value: impl ToTokens) -> Ident {
        let mut name = hidden(self.fresh(""));
        name.set_span(span);
        self.prelude.extend(quote_spanned!(span=> let #name = #value;));
        name
    }

    /// A probe, which learns its type from the values that pass through it, and that type in C++.
    fn probe(&mut self, span: Span) -> (Ident, String) {
        let (support, source) = (support(span), hidden("source"));
        let probe = self.hoist(span, quote_spanned!(span=> #support::Probe::new()));
        let in_cuda = self.hole(quote_spanned!(span=> #source.type_of(#probe)));
        (probe, in_cuda)
    }

    /// A way for the kernel to fail at `tokens`: its message in Rust, and its code in C++. A kernel whose
    /// faults all have a false `can_happen` needs no fault word.
    fn fault(
        &mut self,
        tokens: &impl Spanned,
        what: String,
        can_happen: TokenStream,
    ) -> (TokenStream, String) {
        let (span, source) = (tokens.span(), hidden("source"));
        let place = quote_spanned!(span=> ::core::file!(), ":", ::core::line!());
        let message = quote!(::core::concat!(#what, ", at ", #place));
        (message.clone(), self.hole(quote!(#source.fault(#message, #can_happen))))
    }

    /// Returns from the function.
    fn leave(&mut self) {
        self.line("return result;");
        self.reads |= !self.written;
        self.written = u64::MAX;
    }

    /// The variable that `expression` names, and its name in Rust. That has the hygiene of the binding, so
    /// rustc finds the same one.
    fn variable(&self, expression: &Expr) -> Option<(&Variable<'a>, Ident)> {
        let Expr::Path(path) = bare(expression) else { return None };
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let found = resolve(name, &self.variables, |it| Some(&it.name))?;
        let mut name = name.clone();
        name.set_span(name.span().resolved_at(found.name.span()));
        Some((found, name))
    }
}

/// Without parentheses, visible or not.
fn bare(expression: &Expr) -> &Expr {
    match expression {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expression,
    }
}

/// The user's code, for a message.
fn text(tokens: &impl ToTokens) -> String {
    let text = tokens.to_token_stream().to_string();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ").replace(" [", "[");
    text.strip_prefix("* ").map_or(text.clone(), |reference| format!("*{reference}"))
}
