//! `for` and `return`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, ExprClosure, ExprForLoop, ExprReturn, Item, RangeLimits, Stmt};

use super::Rewriter;
use crate::syntax::{self, Adaptor, Counting, hidden, support};

/// Whether a statement holds a `return` of its own function, or with `of_loop`, a `break` or `continue` of its own loop.
fn leaves(statement: &Stmt, of_loop: bool) -> bool {
    struct Search {
        of_loop: bool,
        found: bool,
    }
    impl Visit<'_> for Search {
        fn visit_item(&mut self, _: &Item) {}

        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Closure(_) => return,
                Expr::While(_) | Expr::Loop(_) | Expr::ForLoop(_) if self.of_loop => return,
                Expr::Break(_) | Expr::Continue(_) => self.found |= self.of_loop,
                Expr::Return(_) => self.found |= !self.of_loop,
                _ => {}
            }
            visit::visit_expr(self, expr);
        }
    }
    let mut search = Search { of_loop, found: false };
    search.visit_stmt(statement);
    search.found
}

impl Rewriter {
    /// The body of a function or a closure. From its first `return` on, it is a region that the kernel may leave.
    pub(super) fn function_body(&mut self, statements: &[Stmt]) -> TokenStream {
        let block = |stmts| Block { brace_token: Default::default(), stmts };
        let Some(first) = statements.iter().position(|statement| leaves(statement, false)) else {
            return self.rewritten_block(&block(statements.to_vec())).into_token_stream();
        };
        let (exit, marker, span) = (hidden("exit"), hidden("__rest"), statements[first].span());
        let (support, mut stmts) = (support(span), statements[..first].to_vec());
        let start: Stmt = Stmt::Expr(Expr::Verbatim(quote!(#marker)), Some(Default::default()));
        stmts.push(start.clone());
        let mut reaches_end = true;
        for (index, statement) in statements.iter().enumerate().skip(first) {
            let jumps = matches!(statement, Stmt::Expr(expr, _) if syntax::jumps(expr));
            match statement {
                Stmt::Expr(expr, _) if jumps => {
                    stmts.push(Stmt::Expr(expr.clone(), Some(Default::default())));
                    reaches_end = false;
                    break;
                }
                Stmt::Expr(_, None) | Stmt::Macro(syn::StmtMacro { semi_token: None, .. })
                    if index + 1 == statements.len() =>
                {
                    stmts.push(statement.clone());
                }
                _ => {
                    stmts.push(statement.clone());
                    if leaves(statement, false) {
                        let check = quote!(if #exit.is_taken() { return ::core::option::Option::None; });
                        stmts.push(Stmt::Expr(Expr::Verbatim(check), Some(Default::default())));
                    }
                }
            }
        }
        let mut rest = self.with_nesting(false, |this| this.rewritten_block(&block(stmts))).stmts;
        let start =
            rest.iter().position(|statement| quote!(#statement).to_string() == quote!(#start).to_string());
        let before: Vec<_> = rest.drain(..start.unwrap_or(0)).collect();
        let rest = &rest[1..];
        let result = match reaches_end {
            false => quote!({ #(#rest)* ::core::option::Option::None }),
            true => quote!(::core::option::Option::Some(#support::Lift::lift({ #(#rest)* }))),
        };
        quote_spanned!(span=> { #(#before)* #support::flow::returning(#[allow(unreachable_code)] |#exit| #result) })
    }

    pub(super) fn early_return(&mut self, leaving: &ExprReturn) -> TokenStream {
        let value =
            leaving.expr.as_ref().map_or(quote!(()), |value| self.rewritten(value).into_token_stream());
        let (exit, span) = (hidden("exit"), leaving.return_token.span);
        let leave = quote_spanned!(span=> #exit.leave(#value));
        if self.is_nested { leave } else { quote!({ #leave; return ::core::option::Option::None }) }
    }

    pub(super) fn closure(&mut self, closure: &ExprClosure) -> TokenStream {
        let (mut closure, depth) = (closure.clone(), self.bindings.depth());
        closure.inputs.iter_mut().for_each(|pattern| self.visit_pat_mut(pattern));
        let statements = match &*closure.body {
            Expr::Block(body) => body.block.stmts.clone(),
            body => vec![Stmt::Expr(body.clone(), None)],
        };
        if statements.iter().any(|statement| leaves(statement, false)) {
            *closure.body = Expr::Verbatim(self.function_body(&statements));
        } else {
            self.visit_expr_mut(&mut closure.body);
        }
        self.bindings.unwind(depth);
        closure.into_token_stream()
    }

    /// `None` for a loop that is surely plain Rust.
    pub(super) fn for_loop(&mut self, looping: &ExprForLoop) -> Option<TokenStream> {
        let span = looping.for_token.span;
        let is_left = looping.body.stmts.iter().any(|statement| leaves(statement, true));
        let is_of_host = |bound: &Expr| {
            !syntax::contains(&[Stmt::Expr(bound.clone(), None)], |part| match part {
                Expr::Call(_) | Expr::Macro(_) => true,
                _ => syntax::as_name(part).is_some_and(syntax::is_lower_case),
            })
        };
        let counting =
            Counting::of(&looping.expr).filter(|range| !(is_of_host(range.start) && is_of_host(range.end)));
        let support = support(span);
        let rounds = match counting {
            Some(counting) => self.rounds(&counting, span),
            None if is_left => {
                let items = self.rewritten(&looping.expr);
                quote_spanned!(span=> ::core::iter::IntoIterator::into_iter(#items))
            }
            None => return None,
        };
        let (mut pattern, depth) = ((*looping.pat).clone(), self.bindings.depth());
        self.visit_pat_mut(&mut pattern);
        let body = self.with_nesting(true, |this| this.rewritten_block(&looping.body));
        self.bindings.unwind(depth);

        let [all, like, item, end, next] = ["rounds", "like", "item", "end", "next"].map(hidden);
        Some(match is_left {
            true => quote_spanned!(span=> {
                #support::flow::Leavable::run(#rounds, &|#pattern, #end, #next| { _ = (#end, #next); #body })
            }),
            false => quote_spanned!(span=> {
                let #all = #rounds;
                let #like = #support::flow::Rounds::item_type(&#all);
                #support::flow::For::run(#all, |#item| { let #pattern = #support::flow::of_type(#like, #item); #body })
            }),
        })
    }

    fn rounds(&mut self, Counting { start, end, limits, adaptor }: &Counting, span: Span) -> TokenStream {
        let (support, start, end) = (support(span), self.rewritten(start), self.rewritten(end));
        let range = match limits {
            RangeLimits::HalfOpen(_) => {
                quote_spanned!(span=> #support::flow::Bounds::exclusive(#start, #end))
            }
            RangeLimits::Closed(_) => quote_spanned!(span=> #support::flow::Bounds::inclusive(#start, #end)),
        };
        match adaptor {
            Adaptor::None => range,
            Adaptor::Reversed => quote_spanned!(span=> #range.rev()),
            Adaptor::Step(step) => {
                let step = self.rewritten(step);
                quote_spanned!(span=> #range.step_by(#step))
            }
        }
    }
}
