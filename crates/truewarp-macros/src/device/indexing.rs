//! Indexing, and assignments.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{BinOp, Expr, ExprIndex};

use super::{Rewriter, mutation, refuse};
use crate::operator::is_method_of_numbers;
use crate::syntax::{self, hidden, support};

fn is_item(index: &ExprIndex) -> bool {
    !matches!(syntax::bare(&index.index), Expr::Range(_))
}

/// Whether the place is an item, or a field of one.
pub(super) fn has_item(place: &Expr) -> bool {
    match syntax::bare(place) {
        Expr::Field(field) => has_item(&field.base),
        Expr::Index(index) => is_item(index),
        _ => false,
    }
}

impl Rewriter {
    /// Notes the names in `pattern` as mutable if their `declaration` could make them so.
    pub(super) fn note_mutable(&mut self, pattern: &impl ToTokens, declaration: &impl ToTokens) {
        let declaration = declaration.to_token_stream();
        let borrows = mutation::names_in(declaration.clone()).iter().any(|name| self.mutable.contains(name));
        if borrows || mutation::sources_in(declaration) > 0 {
            self.mutable.extend(mutation::names_in(pattern.to_token_stream()));
        }
    }

    /// Whether the method may take `&mut` to a place of the host, which must then stay a place.
    pub(super) fn may_change_receiver(&self, call: &syn::ExprMethodCall) -> bool {
        let is_of_traced = is_method_of_numbers(&call.method)
            || ["cast", "at", "load", "store"].iter().any(|it| call.method == it);
        self.has_mutable_state
            && !is_of_traced
            && !self.is_in_variable(&call.receiver)
            && syntax::root_of(&call.receiver).is_some_and(|name| self.mutable.contains(name))
    }

    /// Rewrites the parts of a place, and leaves its own indexing to Rust.
    pub(super) fn visit_place(&mut self, place: &mut Expr) {
        match place {
            Expr::Paren(inner) => self.visit_place(&mut inner.expr),
            Expr::Group(inner) => self.visit_place(&mut inner.expr),
            Expr::Field(field) => self.visit_place(&mut field.base),
            Expr::Index(index) => {
                self.visit_place(&mut index.expr);
                self.visit_expr_mut(&mut index.index);
            }
            _ => self.visit_expr_mut(place),
        }
    }

    /// The variable that `base` is, or else its value.
    fn base(&mut self, base: &Expr) -> TokenStream {
        let support = support(base.span());
        match syntax::registers(base, &self.bindings) {
            Some(registers) => quote_spanned!(base.span()=> #support::Var::part(#registers)),
            None => self.rewritten(base).into_token_stream(),
        }
    }

    pub(super) fn index(&mut self, indexed: &ExprIndex) -> Option<TokenStream> {
        if !is_item(indexed) {
            let mut place = Expr::Index(indexed.clone());
            self.visit_place(&mut place);
            return Some(place.into_token_stream());
        }
        let (span, base, index) = (indexed.span(), self.base(&indexed.expr), self.rewritten(&indexed.index));
        let support = support(span);
        Some(quote_spanned!(span=> (&#support::indexing::Base(&(#base))).indexable()[#index]))
    }

    /// `place = value`, or with an operator `place op= value`. As in Rust, the value comes first, then each index once.
    pub(super) fn assignment(&mut self, place: &Expr, op: Option<BinOp>, value: &Expr) -> TokenStream {
        let (span, new, value) = (place.span(), hidden("new"), self.rewritten(value));
        let support = support(span);
        if let (Some(name), true) = (syntax::as_name(place), self.is_in_variable(place)) {
            let value = match op {
                Some(op) => quote_spanned!(op.span()=> #name.get() #op (#value)),
                None => quote!(#value),
            };
            return quote_spanned!(span=> #name.set(#value));
        }
        let updated =
            |old: TokenStream| op.map_or(quote!(#new), |op| quote_spanned!(op.span()=> #old #op #new));
        let assignment = match syntax::bare(place) {
            Expr::Index(indexed) => {
                let (index, at) = (self.rewritten(&indexed.index), hidden("index"));
                let assign = |items: TokenStream| {
                    let value = updated(quote_spanned!(span=> #support::indexing::Items::item(&#items, #at)));
                    quote_spanned!(span=> #support::indexing::assign(&#items, #at, #value))
                };
                let assignment = match self.is_in_variable(place) {
                    true => self.within(&indexed.expr, &assign),
                    false => {
                        let (pointer, items) = (self.rewritten(&indexed.expr), hidden("items"));
                        let assignment = assign(quote!(*#items));
                        quote!({ let #items = &(#pointer); #assignment })
                    }
                };
                quote_spanned!(span=> { let #at = #support::Lift::lift(#index); #assignment })
            }
            _ if self.is_in_variable(place) => self.within(place, &|variable| {
                let value = updated(quote_spanned!(span=> #variable.get()));
                quote_spanned!(span=> #variable.set(#value))
            }),
            _ => {
                return refuse(
                    span,
                    "device code assigns only to a `let mut` of the same function, or to a whole `pointer[index]`",
                );
            }
        };
        quote_spanned!(span=> { let #new = #value; #assignment })
    }

    /// Gives `change` a part of a variable, as a variable of its own.
    fn within(&mut self, place: &Expr, change: &dyn Fn(TokenStream) -> TokenStream) -> TokenStream {
        let (span, part) = (place.span(), hidden("part"));
        let support = support(span);
        match syntax::bare(place) {
            Expr::Field(syn::ExprField { base, member, .. }) => self.within(base, &|whole| {
                change(quote_spanned!(span=> #support::Var::part(&#support::Var::registers(&#whole).#member)))
            }),
            Expr::Index(indexed) => {
                let (index, change) = (self.rewritten(&indexed.index), change(quote!(#part)));
                self.within(&indexed.expr, &|items| {
                    quote_spanned!(span=> #support::indexing::Inner::within(&#items, #support::Lift::lift(#index), |#part| #change))
                })
            }
            name => change(quote!(#name)),
        }
    }
}
