//! Indexing arrays and slices, and looping over their items.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprForLoop, ExprIndex, ExprRange, Pat, RangeLimits, Result, parse_quote_spanned};

use super::{Both, Walk, reads, refuse};
use crate::syntax::{self, hidden, support};

impl Walk {
    /// A reference to the registers of `place`, if that is a variable or a field of one.
    pub(super) fn registers(&self, place: &Expr) -> Option<TokenStream> {
        syntax::registers(place, &self.bindings)
    }

    pub(super) fn index(&mut self, indexed: &ExprIndex) -> Result<Both> {
        let (span, items) = (indexed.span(), self.expression(&indexed.expr)?);
        if let Expr::Range(range) = syntax::bare(&indexed.index) {
            return self.part(items, range);
        }
        let index = self.expression(&indexed.index)?;
        if syntax::root_of(&indexed.expr).is_some() {
            return Ok(item(items, self.registers(&indexed.expr).as_ref(), index, span));
        }
        // What is not a place is computed before its index.
        let name = hidden("items");
        let item = item(Both { host: quote!(#name), traced: quote!(#name) }, None, index, span);
        Ok(Both::combine(vec![items, item], |parts| {
            let (items, item) = (&parts[0], &parts[1]);
            quote_spanned!(span=> ({ let #name = #items; #item }))
        }))
    }

    /// `slice[start..end]`.
    fn part(&mut self, slice: Both, range: &ExprRange) -> Result<Both> {
        let (span, name, reads) = (range.span(), hidden("slice"), reads());
        let support = support(span);
        let start = self.expression(range.start.as_deref().unwrap_or(&parse_quote_spanned!(span=> 0)))?;
        let end = match (&range.end, range.limits) {
            (Some(end), RangeLimits::HalfOpen(_)) => self.expression(end)?,
            (Some(last), _) => {
                self.expression(&parse_quote_spanned!(span=> usize::saturating_add(#last, 1)))?
            }
            (None, _) => Both {
                host: quote!(#support::items::HostItems::length(&#name)),
                traced: quote!(#support::items::TracedItems::length(&#name)),
            },
        };
        let Both { host, traced } = Both::combine(vec![start, end], |bounds| quote!(#(#bounds),*));
        let Both { host: host_slice, traced: slice } = slice;
        Ok(Both {
            host: quote_spanned!(span=> ({ let #name = #host_slice; #support::slices::HostSlice::part(#name, #host, #reads) })),
            traced: quote_spanned!(span=> ({ let #name = #slice; #support::slices::TracedSlice::part(#name, #traced) })),
        })
    }
}

/// The item of `items`, which is a variable if it has `registers`. On the host it is a place, so that a long array is
/// not copied to be indexed.
pub(super) fn item(items: Both, registers: Option<&TokenStream>, index: Both, span: Span) -> Both {
    let (support, reads) = (support(span), reads());
    let (Both { host: host_items, traced: items }, Both { host: host_index, traced: index }) = (items, index);
    Both {
        host: quote_spanned!(span=> (*#support::items::HostItems::item(#host_index, &#host_items, #reads))),
        traced: match registers {
            Some(registers) => {
                quote_spanned!(span=> #support::items::TracedItems::item_of_variable(#index, #support::Var::part(#registers)))
            }
            None => quote_spanned!(span=> #support::items::TracedItems::item(#index, &#items)),
        },
    }
}

/// A `for` over items, as one over their indices.
pub(super) fn over_indices(looping: &ExprForLoop) -> Result<Block> {
    let (mut lets, mut pattern, span) = (Vec::new(), (*looping.pat).clone(), looping.expr.span());
    let (len, item) = sequence(&looping.expr, &mut lets)?;
    WithoutReferences.visit_pat_mut(&mut pattern);
    let (index, body) = (hidden("__index"), &looping.body);
    Ok(parse_quote_spanned!(span=> { #(#lets)* for #index in 0..#len { let #pattern = #item; #body } }))
}

/// The length of what `expr` iterates over, and its item in one round. `lets` gains what both need.
fn sequence(expr: &Expr, lets: &mut Vec<TokenStream>) -> Result<(TokenStream, TokenStream)> {
    let (span, index) = (expr.span(), hidden("__index"));
    Ok(match syntax::bare(expr) {
        Expr::Reference(reference) if reference.mutability.is_none() => sequence(&reference.expr, lets)?,
        Expr::MethodCall(call) => match (&*call.method.to_string(), call.args.first()) {
            ("iter" | "into_iter" | "copied" | "cloned", None) => sequence(&call.receiver, lets)?,
            ("enumerate", None) => {
                let (len, item) = sequence(&call.receiver, lets)?;
                (len, quote!((#index, #item)))
            }
            ("zip", Some(other)) => {
                let (len, item) = sequence(&call.receiver, lets)?;
                let (other_len, other_item) = sequence(other, lets)?;
                (quote_spanned!(span=> #len.min(#other_len)), quote!((#item, #other_item)))
            }
            _ => return refuse(&call.method, ITERABLE),
        },
        Expr::Range(_) => return refuse(expr, ITERABLE),
        _ => {
            let items = hidden(&format!("__items{}", lets.len()));
            lets.push(quote!(let #items = #expr;));
            (quote_spanned!(span=> #items.len()), quote_spanned!(span=> #items[#index]))
        }
    })
}

const ITERABLE: &str = "a `for` in an operator runs over `a..b` or `a..=b`, with `rev` or `step_by`, or over an array \
                        or a slice, with `enumerate` and `zip`";

/// Items come as copies, so `&x` is `x`.
struct WithoutReferences;

impl VisitMut for WithoutReferences {
    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        while let Pat::Reference(reference) = pattern {
            *pattern = (*reference.pat).clone();
        }
        visit_mut::visit_pat_mut(self, pattern);
    }
}
