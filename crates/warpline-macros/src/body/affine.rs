//! Indices that are a coordinate of the kernel's index plus something that all indices share.
//!
//! For those, the runtime works out the bounds within which no access can be out of range, and there the
//! kernel runs without checks. Arithmetic keeps its operands' type, so whatever ends up in an index is a `usize`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{BinOp, Expr, ExprLit, Lit};

use super::{Translator, bare};

#[derive(Clone)]
pub struct Affine {
    axis: Option<usize>,
    /// An expression of constants and of the kernel's parameters.
    offset: TokenStream,
}

impl Affine {
    pub fn axis(axis: usize) -> Self {
        Self { axis: Some(axis), offset: quote!(0) }
    }

    /// Whether an access at these coordinates stays near the index of a kernel.
    pub fn is_near_index(coordinates: &[Self]) -> bool {
        coordinates.iter().enumerate().all(|(axis, it)| it.axis == Some(axis))
    }

    pub fn uniform(value: impl ToTokens) -> Self {
        Self { axis: None, offset: value.into_token_stream() }
    }
}

impl ToTokens for Affine {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let offset = &self.offset;
        tokens.extend(match self.axis {
            Some(axis) => quote!((::core::option::Option::Some(#axis), #offset)),
            None => quote!((::core::option::Option::None, #offset)),
        });
    }
}

impl Translator<'_> {
    /// The value, or each element of an array, if all are affine.
    pub(super) fn affine(&self, expression: &Expr) -> Option<Vec<Affine>> {
        if let Some((variable, _)) = self.variable(expression) {
            return variable.affine.clone();
        }
        match bare(expression) {
            Expr::Array(array) => array.elems.iter().map(|it| self.affine_number(it)).collect(),
            Expr::Path(_) | Expr::Lit(ExprLit { lit: Lit::Int(_), .. }) => {
                Some(vec![Affine::uniform(bare(expression))])
            }
            Expr::Index(it) => {
                let Expr::Lit(ExprLit { lit: Lit::Int(axis), .. }) = bare(&it.index) else {
                    return None;
                };
                let elements = self.affine(&it.expr).filter(|all| all.len() > 1)?;
                Some(vec![elements.get(axis.base10_parse::<usize>().ok()?)?.clone()])
            }
            Expr::Binary(it) => {
                let (left, right) = (self.affine_number(&it.left)?, self.affine_number(&it.right)?);
                let (axis, method) = match (it.op, left.axis, right.axis) {
                    (BinOp::Add(_), axis, None) | (BinOp::Add(_), None, axis) => {
                        (axis, quote!(wrapping_add))
                    }
                    (BinOp::Sub(_), axis, None) => (axis, quote!(wrapping_sub)),
                    (BinOp::Mul(_), None, None) => (None, quote!(wrapping_mul)),
                    _ => return None,
                };
                let (left, right) = (left.offset, right.offset);
                Some(vec![Affine {
                    axis,
                    offset: quote!(::core::primitive::usize::#method(#left, #right)),
                }])
            }
            _ => None,
        }
    }

    fn affine_number(&self, expression: &Expr) -> Option<Affine> {
        let [number] = self.affine(expression)?.try_into().ok()?;
        Some(number)
    }
}
