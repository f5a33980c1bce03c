//! Patterns of parameters, `let` and `match`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Index, Pat, RangeLimits, Result};

use super::{Both, Walk, refuse};
use crate::syntax::{self, support};

impl Walk {
    /// Brings a pattern's names into scope. Gives the statements that make variables of the `mut` ones.
    pub(super) fn bind(&mut self, pattern: &Pat) -> TokenStream {
        let mut variables = TokenStream::new();
        for binding in syntax::bound_by(pattern) {
            let name = &binding.ident;
            self.bindings.bind(name, binding.mutability.is_some());
            if binding.mutability.is_some() {
                let support = support(name.span());
                variables.extend(quote_spanned!(name.span()=> let #name = #support::Var::new(#name);));
            }
        }
        variables
    }

    /// A pattern that always matches. Its traced form names the traced twins of structs and types.
    pub(super) fn irrefutable(&mut self, pattern: &Pat) -> Result<Both> {
        Ok(Both { host: quote!(#pattern), traced: traced_pattern(pattern)? })
    }

    /// Whether the traced `value` matches, and the `let`s that bind the pattern's names.
    pub(super) fn test(&mut self, pattern: &Pat, value: &TokenStream) -> Result<(TokenStream, TokenStream)> {
        let span = pattern.span();
        let support = support(span);
        let always = quote!(#support::Val::new(true));
        let equals = |constant: TokenStream| {
            (
                quote_spanned!(span=> #support::operator::equal(#value, #support::Element::constant(#constant))),
                quote!(),
            )
        };
        let positions = |parts: Vec<&Pat>| -> Vec<(Pat, TokenStream)> {
            parts
                .into_iter()
                .enumerate()
                .map(|(index, part)| (part.clone(), Index::from(index)))
                .map(|(part, index)| (part, quote!(#value.#index)))
                .collect()
        };
        let parts = match pattern {
            Pat::Wild(_) => Vec::new(),
            Pat::Paren(inner) => return self.test(&inner.pat, value),
            Pat::Lit(_) | Pat::Path(_) => return Ok(equals(quote!(#pattern))),
            Pat::Ident(binding) if !syntax::is_lower_case(&binding.ident) => {
                return Ok(equals(quote!(#pattern)));
            }
            Pat::Ident(binding) if binding.by_ref.is_none() => {
                let name = &binding.ident;
                let (test, lets) = match &binding.subpat {
                    Some((_, inner)) => self.test(inner, value)?,
                    None => (always, quote!()),
                };
                return Ok((test, quote!(#lets let #name = #value;)));
            }
            Pat::Range(range) => {
                let below =
                    if matches!(range.limits, RangeLimits::Closed(_)) { quote!(le) } else { quote!(lt) };
                let (start, end) = (range.start.iter(), range.end.iter());
                return Ok((
                    quote_spanned!(span=> (#always #(& #value.ge(#start))* #(& #value.#below(#end))*)),
                    quote!(),
                ));
            }
            Pat::Or(choice) if syntax::bound_by(pattern).is_empty() => {
                let tests = choice
                    .cases
                    .iter()
                    .map(|case| Ok(self.test(case, value)?.0))
                    .collect::<Result<Vec<_>>>()?;
                return Ok((quote!((#(#tests)|*)), quote!()));
            }
            Pat::Tuple(tuple) => positions(tuple.elems.iter().collect()),
            Pat::TupleStruct(tuple) => positions(tuple.elems.iter().collect()),
            Pat::Slice(array) => array
                .elems
                .iter()
                .enumerate()
                .map(|(index, part)| (part.clone(), quote!(#value[#index])))
                .collect(),
            Pat::Struct(fields) => {
                let part = |field: &syn::FieldPat| {
                    let member = &field.member;
                    ((*field.pat).clone(), quote!(#value.#member))
                };
                fields.fields.iter().map(part).collect()
            }
            _ => return refuse(pattern, "a `match` in an operator cannot use this pattern"),
        };
        let (mut tests, mut lets) = (vec![always], TokenStream::new());
        for (part, value) in parts {
            let (test, more_lets) = self.test(&part, &value)?;
            tests.push(test);
            lets.extend(more_lets);
        }
        Ok((quote!((#(#tests)&*)), lets))
    }
}

fn traced_patterns<'a>(patterns: impl IntoIterator<Item = &'a Pat>) -> Result<Vec<TokenStream>> {
    patterns.into_iter().map(traced_pattern).collect()
}

fn traced_pattern(pattern: &Pat) -> Result<TokenStream> {
    let span = pattern.span();
    let support = support(span);
    Ok(match pattern {
        Pat::Wild(_) | Pat::Rest(_) => quote!(#pattern),
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => quote!(#pattern),
        Pat::Paren(inner) => traced_pattern(&inner.pat)?,
        Pat::Type(typed) => {
            let (inner, of) = (traced_pattern(&typed.pat)?, &typed.ty);
            quote_spanned!(span=> #inner: #support::Dev<#of>)
        }
        Pat::Tuple(tuple) => {
            let parts = traced_patterns(&tuple.elems)?;
            quote_spanned!(span=> (#(#parts,)*))
        }
        Pat::Slice(array) => {
            let parts = traced_patterns(&array.elems)?;
            quote_spanned!(span=> [#(#parts),*])
        }
        Pat::TupleStruct(tuple) if !tuple.elems.iter().any(|part| matches!(part, Pat::Rest(_))) => {
            let (path, members, parts) =
                (&tuple.path, (0..tuple.elems.len()).map(Index::from), traced_patterns(&tuple.elems)?);
            quote_spanned!(span=> #support::Dev::<#path> { #(#members: #parts),* })
        }
        Pat::Struct(fields) => {
            let (path, members) = (&fields.path, fields.fields.iter().map(|field| &field.member));
            let parts = traced_patterns(fields.fields.iter().map(|field| &*field.pat))?;
            quote_spanned!(span=> #support::Dev::<#path> { #(#members: #parts,)* .. })
        }
        _ => return refuse(pattern, "an operator cannot use this pattern here"),
    })
}
