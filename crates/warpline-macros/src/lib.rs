//! The macros behind `warpline::kernel`, which documents and tests them.
//!
//! A macro sees no types, so the work is shared with rustc. [`body`] turns a function into Rust whose
//! operations accept only what a GPU can repeat, and into CUDA C++ with *holes* for types, constants and
//! callees. At run time, `warpline` fills the holes with what rustc has inferred.

#![forbid(unsafe_code)]
#![allow(rustdoc::private_intra_doc_links, reason = "this page is for those who read the code")]

mod body;
mod function;
mod kernel;
mod names;
mod portable;
mod signature;

use proc_macro::TokenStream;
use syn::parse::Nothing;
use syn::{Error, parse_macro_input};

/// Makes a function of an index a kernel, which runs on the CPU's cores and on GPUs.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    kernel::expand(&parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets kernels call a function. Other code can still call it too.
#[proc_macro_attribute]
pub fn function(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    function::expand(&parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets kernels use a struct with named fields.
#[proc_macro_derive(Portable)]
pub fn portable(item: TokenStream) -> TokenStream {
    portable::expand(&parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}
