//! `#[kernel]`.
//!
//! The function becomes one that takes handles and returns a `Call`. Inside it are the body, the loop over a
//! row of indices, and the `Definition` that the runtime sees. Whatever safety rests on is called by its path,
//! since a user's trait could take over a method call.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, ExprLit, ItemFn, Lit, Result, ReturnType, Type};

use crate::body::{MAX_PARAMETERS, Role, Translated, translate};
use crate::names::{ascii, at, hidden, refuse, support};
use crate::signature::{Kind, Parameter, bare_type, parameters};

pub fn expand(item: &ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, .. } = item;
    if let ReturnType::Type(_, result) = &sig.output {
        return refuse(result, "return a value", "write it to a `&mut` parameter");
    }
    let parameters = parameters(sig)?;
    let Some(axes) = parameters.first().and_then(|index| axes_of(index.declared)) else {
        let first =
            sig.inputs.first().map_or(sig.ident.to_token_stream(), ToTokens::to_token_stream);
        let instead = "make its first parameter a `usize`, `[usize; 2]` or `[usize; 3]`";
        return refuse(first, "do without an index", instead);
    };
    if let Some(surplus) = parameters.get(MAX_PARAMETERS) {
        return refuse(
            surplus.pattern,
            format!("have over {MAX_PARAMETERS} parameters"),
            "use a struct",
        );
    }
    let operands = parameters.iter().enumerate().skip(1).map(|it| Operand::new(it, axes));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let (name, span) = (&sig.ident, at(&sig.ident));
    let body = match translate(item, &parameters, Role::Kernel { axes }) {
        Ok(body) => {
            let (definition, support) = (hidden("DEFINITION"), support(span));
            let items = define(item, axes, &operands, &body);
            let (call, passes) = (hidden("call"), operands.iter().map(|each| &each.pass));
            quote_spanned! {span=>
                #items
                let mut #call = unsafe { #support::Arguments::new(&#definition) };
                #(#support::Arguments::#passes;)*
                #call.into_call()
            }
        }
        // The callers still compile, so that this is the only error.
        Err(error) => error.into_compile_error(),
    };
    let inputs = operands.iter().map(|each| &each.input);
    Ok(quote_spanned! {span=>
        #(#attrs)*
        #[allow(clippy::too_many_arguments)]
        #vis fn #name<'data>(#(#inputs),*) -> ::warpline::kernel::Call<'data, #axes> {
            #body
        }
    })
}

fn axes_of(index: &Type) -> Option<usize> {
    let is_usize = |it| matches!(bare_type(it), Type::Path(it) if it.path.is_ident("usize"));
    match bare_type(index) {
        Type::Array(array) if is_usize(&array.elem) => {
            let Expr::Lit(ExprLit { lit: Lit::Int(len), .. }) = &array.len else { return None };
            len.base10_parse().ok().filter(|axes| (2..=3).contains(axes))
        }
        _ => is_usize(index).then_some(1),
    }
}

/// The code for one parameter after the index, from the caller's handle to the body's argument.
struct Operand<'a> {
    parameter: &'a Parameter<'a>,
    /// Its name in generated functions.
    name: Ident,
    /// In the public signature.
    input: TokenStream,
    /// The method of `Arguments` that takes it.
    pass: TokenStream,
    /// Its type in a frame.
    framed: TokenStream,
}

impl<'a> Operand<'a> {
    fn new((number, parameter): (usize, &'a Parameter<'a>), axes: usize) -> Result<Self> {
        let Parameter { declared, element, kind, .. } = *parameter;
        let (span, text) = (at(declared), element.to_token_stream());
        let (support, name) = (support(span), hidden(number));
        let data = quote_spanned!(span=> &'data ::warpline::Data<'_, #element>);
        let (handle, method, framed) = match kind {
            Kind::Value => (quote!(#element), "value", quote!(#element)),
            Kind::Slice { is_mut: false } => (data, "data", quote!(#support::Slice<#element>)),
            Kind::Total(_) => (data, "data", quote!(#support::Total<#element>)),
            Kind::Histogram => (data, "data", quote!(::warpline::kernel::Histogram<#element>)),
            Kind::View(axes) => (
                quote_spanned!(span=> &'data ::warpline::Array<'_, #element, #axes>),
                "view",
                quote!(::warpline::kernel::View<#element, #axes>),
            ),
            Kind::Reference { is_mut: true } => (
                quote_spanned!(span=> &'data impl ::warpline::kernel::Output<#element, #axes>),
                "output",
                quote!(#support::Placement<#element, #axes>),
            ),
            Kind::Reference { is_mut: false } => {
                let instead = format!("take `{text}` by value, or data as `&[{text}]`");
                return refuse(declared, "take this reference", instead);
            }
            Kind::Slice { is_mut: true } => {
                let instead =
                    format!("take its own element, as `&mut {text}`, or a `&mut Histogram`");
                return refuse(declared, "write to any element of a slice", instead);
            }
        };
        let mut public = parameter.name().cloned().unwrap_or(format_ident!("argument_{number}"));
        public.set_span(at(&public));
        let (method, call) = (Ident::new(method, span), hidden("call"));
        let (input, pass) =
            (quote!(#public: #handle), quote_spanned!(span=> #method(&mut #call, #public)));
        Ok(Self { parameter, name, input, pass, framed })
    }

    /// A constant `Parameter`.
    fn description(&self, [is_read, is_streamed]: [bool; 2]) -> TokenStream {
        let Parameter { declared, element, kind, .. } = *self.parameter;
        let (span, name) = (at(declared), self.parameter.name());
        let (support, name) = (support(span), name.map_or("_".into(), |it| it.unraw().to_string()));
        let constructor = match kind {
            Kind::Value => quote!(value::<#element>(#name)),
            Kind::Slice { .. } => quote!(slice::<#element>(#name)),
            Kind::View(axes) => quote!(view::<#element, #axes>(#name, #is_streamed)),
            Kind::Reference { .. } => quote!(output::<#element>(#name, #is_read)),
            Kind::Histogram => quote!(histogram::<#element>(#name)),
            Kind::Total(total) => quote!(total::<::warpline::kernel::#total<#element>>(#name)),
        };
        quote_spanned!(span=> #support::Parameter::#constructor)
    }
}

fn define(item: &ItemFn, axes: usize, operands: &[Operand<'_>], body: &Translated) -> TokenStream {
    let (span, inputs) = (Span::mixed_site(), &item.sig.inputs);
    let [definition, point, describe, reach, run, checks] =
        ["DEFINITION", "point", "describe", "reach", "run", "CHECKS"].map(hidden);
    let [frame, safe, source] = ["frame", "safe", "source"].map(hidden);
    let (support, name) = (support(span), &item.sig.ident);
    let (name, in_cuda) = (name.unraw().to_string(), ascii(name));
    let Translated {
        rust,
        describe: description,
        items,
        outer_items,
        reaches,
        reads,
        streamed,
        ..
    } = body;
    let descriptions = (1..)
        .zip(operands)
        .map(|(n, it)| it.description([reads, streamed].map(|set| set >> n & 1 == 1)));
    let (names, framed) =
        (operands.iter().map(|it| &it.name), operands.iter().map(|it| &it.framed));
    let unpack = quote_spanned!(span=> #(let mut #names: #framed = unsafe { #support::Frame::take(&mut #frame) };)*);
    let loops = loops(axes, operands, &unpack);
    let inside = quote_spanned! {span=>
        #items

        #[inline(always)]
        #[allow(non_upper_case_globals, clippy::too_many_arguments)]
        fn #point<const #checks: bool>(#inputs) {
            #rust
        }

        #loops

        #[allow(unused)]
        unsafe fn #reach(mut #frame: #support::Frame<'_>, #safe: &mut #support::SafeBounds) {
            #unpack
            #(#support::SafeBounds::admit(#safe, #reaches);)*
        }

        #[allow(warnings, clippy::all, clippy::pedantic)]
        fn #describe(#source: &mut #support::Source) -> ::std::string::String {
            const #checks: bool = true;
            #description
        }

        unsafe {
            #support::Definition::new((#name, #in_cuda), #axes, &[#(#descriptions),*], #run, #reach, #describe)
        }
    };
    quote_spanned! {span=>
        #outer_items

        #[allow(non_upper_case_globals)]
        static #definition: #support::Definition = { #inside };
    }
}

/// The CPU's loops. A row is a function of its own, so that the compiler knows that its outputs overlap
/// nothing.
fn loops(axes: usize, operands: &[Operand<'_>], unpack: &TokenStream) -> TokenStream {
    let span = Span::mixed_site();
    let [point, along_row, run, checks] = ["point", "along_row", "run", "CHECKS"].map(hidden);
    let [frame, rows, row, step] = ["frame", "rows", "row", "step"].map(hidden);
    let (support, mut before, mut after) = (support(span), Vec::new(), Vec::new());
    let (mut inputs, mut for_row, mut for_point) = (Vec::new(), Vec::new(), Vec::new());
    for Operand { parameter, name, .. } in operands {
        let (declared, element) = (parameter.declared, parameter.element);
        let own = quote_spanned!(span=> unsafe { <[_]>::get_unchecked_mut(#name, #step) });
        let (input, of_row, of_point) = match parameter.kind {
            Kind::Value => (quote!(#declared), quote!(#name), quote!(#name)),
            Kind::Slice { .. } => {
                (quote!(#declared), quote!(#support::Slice::as_slice(&#name)), quote!(#name))
            }
            Kind::View(_) => (quote!(#declared), quote!(&#name), quote!(#name)),
            Kind::Histogram => (quote!(#declared), quote!(&mut #name), quote!(#name)),
            Kind::Reference { .. } => {
                (quote!(&mut [#element]), quote!(#support::Placement::row(&mut #name, #row)), own)
            }
            Kind::Total(total) => {
                let total = quote!(::warpline::kernel::#total<#element>);
                before.push(quote!(let mut #name = #support::Lanes::<#total>::new(#name)));
                after.push(quote_spanned!(span=> unsafe { #name.finish() }));
                (quote!(&mut [#total]), quote!(#support::Lanes::row(&mut #name, #row)), own)
            }
        };
        inputs.push(quote!(#name: #input));
        for_row.push(of_row);
        for_point.push(of_point);
    }
    let index = format_ident!("index_{axes}");
    quote_spanned! {span=>
        #[inline(never)]
        #[allow(non_upper_case_globals, clippy::too_many_arguments)]
        fn #along_row<const #checks: bool>(#row: #support::Row, #(#inputs),*) {
            for #step in 0..#row.len {
                #point::<#checks>(#row.#index(#step), #(#for_point),*);
            }
        }

        #[allow(unused)]
        unsafe fn #run(mut #frame: #support::Frame<'_>, #rows: #support::Rows) {
            #unpack
            #(#before;)*
            for #row in #rows {
                unsafe {
                    match #row.is_safe {
                        true => #along_row::<false>(#row, #(#for_row),*),
                        false => #along_row::<true>(#row, #(#for_row),*),
                    }
                }
            }
            #(#after;)*
        }
    }
}
