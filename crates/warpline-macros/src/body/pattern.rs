//! The patterns of `let`, `for`, `match` and parameters.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprLit, Lit, Pat, PatIdent, RangeLimits, Result, UnOp};

use super::affine::Affine;
use super::{Translator, Variable, bare};
use crate::names::{ascii, at, field, hidden, is_capitalized, refuse};
use crate::signature::Kind;

/// A capital letter starts a constant. [`in_arm`] makes rustc check that.
fn is_constant(pattern: &PatIdent) -> bool {
    is_capitalized(&pattern.ident) && pattern.subpat.is_none() && pattern.mutability.is_none()
}

/// The patterns inside this one, each with the way to its part of the value in C++.
fn parts(pattern: &Pat) -> Result<Vec<(&Pat, String)>> {
    let parts = match pattern {
        Pat::Paren(it) => vec![(&*it.pat, String::new())],
        Pat::Type(it) => vec![(&*it.pat, String::new())],
        Pat::Ident(it) if it.by_ref.is_none() => {
            Vec::from_iter(it.subpat.iter().map(|(_, it)| (&**it, String::new())))
        }
        Pat::Tuple(it) => {
            (0..).zip(&it.elems).map(|(index, it)| (it, format!(".f_{index}"))).collect()
        }
        Pat::Slice(it) => {
            (0..).zip(&it.elems).map(|(index, it)| (it, format!(".at[{index}]"))).collect()
        }
        Pat::Struct(it) => {
            it.fields.iter().map(|it| (&*it.pat, format!(".{}", field(&it.member)))).collect()
        }
        Pat::Wild(_) | Pat::Lit(_) | Pat::Range(_) | Pat::Path(_) | Pat::Or(_) => Vec::new(),
        Pat::Ident(_) | Pat::Reference(_) => {
            return refuse(pattern, "bind a reference", "bind the value");
        }
        Pat::Rest(_) => return refuse(pattern, "skip elements by `..`", "write `_` for each"),
        _ => return refuse(pattern, "have this pattern", "match on an integer"),
    };
    Ok(parts)
}

/// The pattern with each variable as `name @ _`, which is an error if `name` is a constant.
pub fn in_arm(pattern: &Pat) -> Pat {
    fn rewrite(pattern: &mut Pat) {
        match pattern {
            Pat::Ident(it) if is_constant(it) => {}
            Pat::Ident(PatIdent { subpat: Some((_, inner)), .. }) => rewrite(inner),
            Pat::Ident(it) => *pattern = Pat::Verbatim(quote_spanned!(at(it)=> #it @ _)),
            Pat::Paren(it) => rewrite(&mut it.pat),
            Pat::Tuple(it) => it.elems.iter_mut().for_each(rewrite),
            Pat::Slice(it) => it.elems.iter_mut().for_each(rewrite),
            Pat::Struct(it) => it.fields.iter_mut().for_each(|field| {
                field.colon_token.get_or_insert_default();
                rewrite(&mut field.pat);
            }),
            _ => {}
        }
    }
    let mut pattern = pattern.clone();
    rewrite(&mut pattern);
    pattern
}

fn has_variables(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(it) if !is_constant(it))
        || parts(pattern).is_ok_and(|parts| parts.iter().any(|(part, _)| has_variables(part)))
}

impl Translator<'_> {
    /// Declares the variables of a pattern that cannot fail, as copies of the parts of `value`.
    pub(super) fn bind(
        &mut self,
        pattern: &Pat,
        value: &str,
        affine: Option<&[Affine]>,
    ) -> Result<()> {
        self.bind_in(pattern, value, affine, false)
    }

    pub(super) fn bind_in(
        &mut self,
        pattern: &Pat,
        value: &str,
        affine: Option<&[Affine]>,
        is_arm: bool,
    ) -> Result<()> {
        match pattern {
            Pat::Ident(it) if !(is_arm && is_constant(it)) => {
                let affine = affine.filter(|_| it.mutability.is_none()).map(<[_]>::to_vec);
                let cuda = self.declare(&it.ident, affine, None);
                self.line(format!("auto {cuda} = {value};"));
            }
            Pat::Or(it) if !is_arm || it.cases.iter().any(has_variables) => {
                return refuse(pattern, "bind variables in alternatives", "write an arm for each");
            }
            _ => {}
        }
        let parts = parts(pattern)?;
        parts.iter().enumerate().try_for_each(|(index, (part, way))| {
            let affine = match pattern {
                _ if way.is_empty() => affine,
                Pat::Slice(_) => {
                    affine.filter(|all| all.len() > 1).and_then(|all| all.get(index..=index))
                }
                _ => None,
            };
            self.bind_in(part, &format!("{value}{way}"), affine, is_arm)
        })
    }

    /// Brings a variable into scope, and returns its name in C++.
    pub(super) fn declare(
        &mut self,
        name: &Ident,
        affine: Option<Vec<Affine>>,
        probe: Option<Ident>,
    ) -> String {
        let (cuda, name) = (self.fresh(&ascii(name)), name.clone());
        self.variables.push(Variable {
            name,
            cuda: cuda.clone(),
            kind: Kind::Value,
            parameter: None,
            affine,
            probe,
        });
        cuda
    }

    /// The condition in C++ under which `value` matches.
    pub(super) fn test(&mut self, pattern: &Pat, value: &str) -> Result<String> {
        let mut all = Vec::new();
        match pattern {
            Pat::Lit(it) => {
                all.push(format!("{value} == {}", self.limit(&it.clone().into(), value)?))
            }
            Pat::Path(it) => all.push(format!("{value} == {}", self.named(it.to_token_stream()))),
            Pat::Ident(it) if is_constant(it) => {
                all.push(format!("{value} == {}", self.named(quote!(#it))))
            }
            Pat::Range(it) => {
                let below = if let RangeLimits::Closed(_) = it.limits { "<=" } else { "<" };
                for (limit, relation) in [(&it.start, ">="), (&it.end, below)] {
                    let Some(limit) = limit else { continue };
                    all.push(format!("{value} {relation} {}", self.limit(limit, value)?));
                }
            }
            Pat::Or(it) => {
                let cases = it.cases.iter().map(|case| self.test(case, value));
                all.push(format!("({})", cases.collect::<Result<Vec<_>>>()?.join(" || ")));
            }
            _ => {
                for (part, way) in parts(pattern)? {
                    all.push(self.test(part, &format!("{value}{way}"))?);
                }
            }
        }
        Ok(if all.is_empty() { "true".into() } else { all.join(" && ") })
    }

    /// A constant in a pattern, with the type of `value`.
    fn limit(&mut self, limit: &Expr, value: &str) -> Result<String> {
        let number = match bare(limit) {
            Expr::Path(path) => return Ok(self.named(path.to_token_stream())),
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => {
                return Ok(format!("op::neg({})", self.limit(&it.expr, value)?));
            }
            Expr::Lit(ExprLit { lit: Lit::Int(it), .. }) => it.base10_parse::<i128>()?,
            Expr::Lit(ExprLit { lit: Lit::Byte(it), .. }) => it.value().into(),
            Expr::Lit(ExprLit { lit: Lit::Bool(it), .. }) => it.value.into(),
            _ => {
                return refuse(
                    limit,
                    "match on this",
                    "match on an integer, or compare in an `if`",
                );
            }
        };
        Ok(format!("op::like({value}, {}ull)", number as u64))
    }

    fn named(&mut self, constant: TokenStream) -> String {
        let (span, source) = (at(&constant), hidden("source"));
        let support = crate::names::support(span);
        self.hole(quote_spanned!(span=> #source.constant(&#support::scalar(#constant))))
    }
}
