//! Statements, blocks, branches and loops.
//!
//! These are expressions in Rust and not in C++, so each is given the variable that gets its result, if that
//! is used.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Block, Expr, ExprForLoop, ExprIf, ExprMatch, Label, Lifetime, Local, Pat, RangeLimits, Result,
    Stmt,
};

use super::expression::operation;
use super::pattern::in_arm;
use super::{Translator, Value, bare, refusal, text};
use crate::names::{at, refuse, resolve, support};

/// A loop or a labelled block.
pub struct Target {
    label: Option<Lifetime>,
    /// The stem of its labels in C++.
    name: String,
    is_loop: bool,
    result: Option<String>,
}

impl Translator<'_> {
    pub(super) fn statements(
        &mut self,
        statements: &[&Stmt],
        result: Option<&str>,
    ) -> Result<TokenStream> {
        let each = statements.iter().enumerate().map(|(index, statement)| {
            let (span, is_last) = (at(statement), index + 1 == statements.len());
            match statement {
                Stmt::Local(local) => self.local(local),
                Stmt::Expr(tail, None) if is_last => self.evaluate(tail, result),
                Stmt::Expr(Expr::Verbatim(nothing), _) if nothing.is_empty() => Ok(quote!()),
                Stmt::Expr(it, _) => {
                    self.evaluate(it, None).map(|rust| quote_spanned!(span=> #rust;))
                }
                Stmt::Macro(it) => {
                    self.assertion(&it.mac).map(|rust| quote_spanned!(span=> #rust;))
                }
                Stmt::Item(item) => {
                    let instead =
                        "only `const` and `use` may stand in the function's outermost block";
                    refuse(item, "declare this here", instead)
                }
            }
        });
        each.collect()
    }

    fn local(&mut self, local: &Local) -> Result<TokenStream> {
        let (span, pattern) = (at(local), &local.pat);
        let Some(initializer) = &local.init else {
            let untyped = if let Pat::Type(typed) = pattern { &typed.pat } else { pattern };
            let Pat::Ident(binding @ syn::PatIdent { by_ref: None, .. }) = untyped else {
                return refuse(
                    pattern,
                    "declare this without a value",
                    "write a `let` for each variable",
                );
            };
            let (probe, in_cuda) = self.probe(at(pattern));
            let cuda = self.declare(&binding.ident, None, Some(probe));
            self.line(format!("{in_cuda} {cuda}{{}};"));
            return Ok(quote_spanned!(span=> let #pattern;));
        };
        if let Some((token, _)) = &initializer.diverge {
            return refuse(token, "use `let` with `else`", "use `match`");
        }
        let (affine, Value { rust, cuda, .. }) =
            (self.affine(&initializer.expr), self.value(&initializer.expr)?);
        self.bind(pattern, &cuda, affine.as_deref())?;
        Ok(quote_spanned!(span=> let #pattern = #rust;))
    }

    /// Evaluates any expression, into `result` if there is one.
    pub(super) fn evaluate(
        &mut self,
        expression: &Expr,
        result: Option<&str>,
    ) -> Result<TokenStream> {
        let (expression, span) = (bare(expression), at(bare(expression)));
        match expression {
            Expr::Block(it) if it.label.is_none() => self.block("", &it.block, result),
            Expr::Block(it) => {
                self.target((&it.label, false), result, |body, _| body.block("", &it.block, result))
            }
            Expr::If(it) => self.branch(it, result),
            Expr::Match(it) => self.arms(it, result),
            Expr::Loop(it) => self.repeat(&it.label, None, &it.body, result),
            Expr::While(it) => self.repeat(&it.label, Some(&it.cond), &it.body, None),
            Expr::ForLoop(it) => self.count(it),
            Expr::Break(it) => self.jump(expression, &it.label, it.expr.as_deref()),
            Expr::Continue(it) => self.jump(expression, &it.label, None),
            Expr::Return(it) => {
                let value =
                    it.expr.as_ref().map(|it| self.evaluate(it, Some("result"))).transpose()?;
                self.leave();
                Ok(quote_spanned!(span=> return #value))
            }
            Expr::Macro(it) => self.assertion(&it.mac),
            Expr::Assign(it) => {
                self.value(&it.right).and_then(|value| self.assign(&it.left, value))
            }
            Expr::Binary(it) if let Some((name, true)) = operation(it.op) => self.update(name, it),
            _ => {
                let Value { rust, cuda, .. } = self.value(expression)?;
                result.inspect(|result| self.line(format!("{result} = {cuda};")));
                Ok(rust)
            }
        }
    }

    fn block(&mut self, head: &str, block: &Block, result: Option<&str>) -> Result<TokenStream> {
        let rust =
            self.scope(head, |body| body.statements(&Vec::from_iter(&block.stmts), result))?;
        Ok(quote_spanned!(at(block)=> { #rust }))
    }

    fn branch(&mut self, branch: &ExprIf, result: Option<&str>) -> Result<TokenStream> {
        let (span, Value { rust: condition, cuda, .. }) = (at(branch), self.value(&branch.cond)?);
        let before = self.written;
        let then = self.block(&format!("if ({cuda})"), &branch.then_branch, result)?;
        let after_then = std::mem::replace(&mut self.written, before);
        let otherwise = branch.else_branch.as_ref().map(|(_, otherwise)| {
            self.scope("else", |body| body.evaluate(otherwise, result))
                .map(|it| quote_spanned!(span=> else #it))
        });
        let otherwise = otherwise.transpose()?;
        self.written &= after_then;
        Ok(quote_spanned!(span=> if (#condition) #then #otherwise))
    }

    fn arms(&mut self, choice: &ExprMatch, result: Option<&str>) -> Result<TokenStream> {
        let (span, Value { rust: subject, cuda, .. }) = (at(choice), self.value(&choice.expr)?);
        let (before, mut after, end) = (self.written, u64::MAX, self.fresh("end"));
        let arms = choice.arms.iter().map(|arm| {
            let (test, pattern) = (self.test(&arm.pat, &cuda)?, in_arm(&arm.pat));
            self.written = before;
            self.scope(format!("if ({test})"), |body| {
                body.bind_in(&arm.pat, &cuda, None, true)?;
                let guard = arm.guard.as_ref().map(|(_, guard)| body.value(guard)).transpose()?;
                let head =
                    guard.as_ref().map_or(String::new(), |guard| format!("if ({})", guard.cuda));
                let guard = guard.map(|Value { rust, .. }| quote_spanned!(span=> if #rust));
                body.scope(head, |body| {
                    let rust = body.evaluate(&arm.body, result)?;
                    body.line(format!("goto {end};"));
                    after &= body.written;
                    Ok(quote_spanned!(span=> #pattern #guard => #rust,))
                })
            })
        });
        let arms = arms.collect::<Result<TokenStream>>()?;
        self.line(format!("{end}:;"));
        self.written = after;
        Ok(quote_spanned!(span=> match ({ #subject }) { #arms }))
    }

    /// Translates what `break` can leave. `inside` gets the label of a loop's next pass.
    fn target(
        &mut self,
        (label, is_loop): (&Option<Label>, bool),
        result: Option<&str>,
        inside: impl FnOnce(&mut Self, &str) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let (name, written, result) = (self.fresh(""), self.written, result.map(String::from));
        let lifetime = label.as_ref().map(|label| label.name.clone());
        self.targets.push(Target { label: lifetime, name: name.clone(), is_loop, result });
        let rust = inside(self, &format!("{name}_next:;"))?;
        self.targets.pop();
        self.line(format!("{name}_end:;"));
        self.written = written;
        self.has_loops |= is_loop;
        Ok(quote!(#label #rust))
    }

    fn jump(
        &mut self,
        jump: &Expr,
        label: &Option<Lifetime>,
        value: Option<&Expr>,
    ) -> Result<TokenStream> {
        let target = match label {
            Some(label) => {
                resolve(&label.ident, &self.targets, |it| Some(&it.label.as_ref()?.ident))
            }
            None => self.targets.iter().rfind(|it| it.is_loop),
        };
        let Some(Target { label: own, name, result, .. }) = target else {
            return refuse(jump, "jump there", "use `return` to end the work for this index");
        };
        let (label, name, result) =
            (own.clone().filter(|_| label.is_some()), name.clone(), result.clone());
        let value = value.map(|value| self.evaluate(value, result.as_deref())).transpose()?;
        let (span, is_break) = (at(jump), matches!(jump, Expr::Break(_)));
        self.line(format!("goto {name}_{};", if is_break { "end" } else { "next" }));
        self.written = u64::MAX;
        Ok(match (is_break, value) {
            (true, Some(value)) => quote_spanned!(span=> break #label (#value)),
            (true, None) => quote_spanned!(span=> break #label),
            (false, _) => quote_spanned!(span=> continue #label),
        })
    }

    /// A GPU goes on after a fault with some other value, on which the loop might never end.
    fn repeat(
        &mut self,
        label: &Option<Label>,
        condition: Option<&Expr>,
        block: &Block,
        result: Option<&str>,
    ) -> Result<TokenStream> {
        let span = at(block);
        self.may_spin = true;
        self.target((label, true), result, |body, next| {
            body.scope("while (!fault)", |body| {
                let condition = condition.map(|condition| body.value(condition)).transpose()?;
                condition.iter().for_each(|it| body.line(format!("if (!{}) break;", it.cuda)));
                let rust = body.block("", block, None)?;
                body.line(next);
                Ok(match condition {
                    Some(Value { rust: condition, .. }) => {
                        quote_spanned!(span=> while (#condition) #rust)
                    }
                    None => quote_spanned!(span=> loop #rust),
                })
            })
        })
    }

    /// The inner loop of C++ looks for no fault, so that it can be unrolled.
    fn count(&mut self, count: &ExprForLoop) -> Result<TokenStream> {
        let (span, pattern) = (at(count), &count.pat);
        let (range, steps) = self.range(&count.expr)?;
        let (steps, left) = (self.temporary(steps), self.fresh("left"));
        self.target((&count.label, true), None, |body, next| {
            let rust = body.scope(format!("if ({steps}.any && !fault) do"), |body| {
                body.scope(
                    format!("for (u32 {left} = {steps}.take_some(); {left}; {left}--)"),
                    |body| {
                        let index = body.temporary(format!("{steps}.next()"));
                        body.bind(pattern, &index, None)?;
                        let rust = body.block("", &count.body, None)?;
                        body.line(next);
                        Ok(rust)
                    },
                )
            })?;
            body.line(format!("while ({steps}.any && !fault);"));
            Ok(quote_spanned!(span=> for #pattern in #range #rust))
        })
    }

    fn range(&mut self, range: &Expr) -> Result<(TokenStream, String)> {
        let (range, span) = (bare(range), at(bare(range)));
        let support = support(span);
        match range {
            Expr::Range(it) if let (Some(start), Some(end)) = (&it.start, &it.end) => {
                let (start, end, limits) = (self.value(start)?, self.value(end)?, it.limits);
                let is_closed = matches!(limits, RangeLimits::Closed(_));
                let cuda = format!("range({}, {}, {is_closed})", start.cuda, end.cuda);
                let (start, end) = (start.rust, end.rust);
                Ok((quote_spanned!(span=> (#support::integer(#start) #limits (#end))), cuda))
            }
            Expr::MethodCall(it) if it.method == "rev" && it.args.is_empty() => {
                let (rust, cuda) = self.range(&it.receiver)?;
                Ok((
                    quote_spanned!(span=> ::core::iter::Iterator::rev(#rust)),
                    format!("{cuda}.rev()"),
                ))
            }
            Expr::MethodCall(it) if it.method == "step_by" && it.args.len() == 1 => {
                let (rust, cuda) = self.range(&it.receiver)?;
                let cuda = self.temporary(cuda);
                let Value { rust: step, cuda: in_cuda, is_constant } = self.value(&it.args[0])?;
                let can_happen =
                    if is_constant { quote!(#support::is_zero(#step)) } else { quote!(true) };
                let what = format!("`{}` has a step of zero", text(it));
                let (message, code) = self.fault(&it.method, what, can_happen);
                let rust = quote_spanned!(span=> #support::step_by(#rust, #step, #message));
                Ok((rust, format!("{cuda}.step_by({in_cuda}, fault, {code})")))
            }
            _ => refusal::iterator(range),
        }
    }
}
