//! The syntax that a kernel cannot have, and what to write instead.

use proc_macro2::{TokenStream, TokenTree};
use syn::{Expr, Result};

use crate::names::refuse;

/// For an expression that is no plain value. Accepts those that [`control`](super::control) translates.
pub fn unless_control(expression: &Expr) -> Result<()> {
    use Expr::*;
    match expression {
        Block(_) | If(_) | Match(_) | Loop(_) | While(_) | ForLoop(_) | Break(_) | Continue(_)
        | Return(_) | Macro(_) | Assign(_) | Binary(_) => Ok(()),
        Closure(_) => refuse(
            expression,
            "have a closure",
            "write a function that is marked `#[warpline::function]`",
        ),
        Reference(_) | RawAddr(_) => refuse(
            expression,
            "keep a reference",
            "copy the value, or borrow it in a call's argument",
        ),
        Range(_) => refuse(expression, "use a range outside `for`", "index one element at a time"),
        Lit(_) => refuse(expression, "use text", "use numbers, or bytes such as `b'a'`"),
        Let(it) => refuse(it.let_token, "use `let` in a condition", "use `match`"),
        Try(it) => refuse(it.question_token, "use `?`", "use `assert!` to fail the task"),
        Unsafe(it) => {
            refuse(it.unsafe_token, "have `unsafe` code", "write a task with a `CudaKernel`")
        }
        Const(it) => {
            refuse(it.const_token, "have a `const` block", "name the value with a `const` item")
        }
        _ => {
            refuse(expression, "have this expression", "compute the value outside, and pass it in")
        }
    }
}

pub fn iterator<T>(iterator: &Expr) -> Result<T> {
    refuse(
        iterator,
        "loop over this",
        "write `start..end` or `start..=end`, with `rev` or `step_by` if needed",
    )
}

/// An attribute such as `cfg` would have to act on both bodies.
pub fn attributes(tokens: TokenStream) -> Result<()> {
    tokens.into_iter().try_for_each(|token| match token {
        TokenTree::Group(group) => attributes(group.stream()),
        TokenTree::Punct(mark) if mark.as_char() == '#' => {
            refuse(mark, "have attributes inside", "put it on the whole function")
        }
        _ => Ok(()),
    })
}
