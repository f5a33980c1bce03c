//! Patterns of parameters, `let` and `match`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Index, Member, Pat, RangeLimits, Result, Token};

use super::{Both, Walk, refuse};
use crate::syntax::{self, hidden, support};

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

    /// A pattern that always matches, and the statements that must follow its traced form.
    pub(super) fn irrefutable(&mut self, pattern: &Pat) -> Result<(Both, TokenStream)> {
        let mut follow = TokenStream::new();
        let traced = self.traced_pattern(pattern, &mut follow)?;
        follow.extend(self.bind(pattern));
        Ok((Both { host: quote!(#pattern), traced }, follow))
    }

    /// A struct's twin has no name to match on, so its fields are read afterwards, in `follow`.
    fn traced_pattern(&mut self, pattern: &Pat, follow: &mut TokenStream) -> Result<TokenStream> {
        let span = pattern.span();
        let support = support(span);
        let mut all = |parts: &Punctuated<Pat, Token![,]>| {
            parts.iter().map(|part| self.traced_pattern(part, follow)).collect::<Result<Vec<_>>>()
        };
        let fields: Vec<(Member, &Pat)> = match pattern {
            Pat::Wild(_) | Pat::Rest(_) => return Ok(quote!(#pattern)),
            Pat::Ident(binding) if !syntax::is_lower_case(&binding.ident) => {
                return refuse(binding, "in an operator, only constants have upper-case names");
            }
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                return Ok(quote!(#pattern));
            }
            Pat::Tuple(tuple) => return all(&tuple.elems).map(|parts| quote_spanned!(span=> (#(#parts,)*))),
            Pat::Slice(array) => return all(&array.elems).map(|parts| quote_spanned!(span=> [#(#parts),*])),
            Pat::Paren(inner) => return self.traced_pattern(&inner.pat, follow),
            Pat::Type(typed) => {
                let (inner, of) = (self.traced_pattern(&typed.pat, follow)?, &typed.ty);
                return Ok(quote_spanned!(span=> #inner: #support::Dev<#of>));
            }
            Pat::TupleStruct(tuple) if misplaced_rest(pattern).is_none() => (0usize..)
                .map(Member::from)
                .zip(&tuple.elems)
                .filter(|(_, part)| !matches!(part, Pat::Rest(_)))
                .collect(),
            Pat::Struct(fields) => {
                fields.fields.iter().map(|field| (field.member.clone(), &*field.pat)).collect()
            }
            _ => return refuse(pattern, "an operator cannot use this pattern here"),
        };
        self.structs_matched += 1;
        let whole = hidden(&format!("matched{}", self.structs_matched));
        for (member, part) in fields {
            let mut deeper = TokenStream::new();
            let part = self.traced_pattern(part, &mut deeper)?;
            follow.extend(quote_spanned!(span=> let #part = #whole.#member; #deeper));
        }
        Ok(quote!(#whole))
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
        if let Some(rest) = misplaced_rest(pattern) {
            return refuse(rest, "in an operator's `match`, `..` comes last and has no name");
        }
        let parts = match pattern {
            Pat::Wild(_) | Pat::Rest(_) => Vec::new(),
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

/// A `..` after which positions would have to be counted from the end, or one that is bound.
fn misplaced_rest(pattern: &Pat) -> Option<&Pat> {
    let parts = match pattern {
        Pat::Tuple(tuple) => &tuple.elems,
        Pat::TupleStruct(tuple) => &tuple.elems,
        Pat::Slice(array) => &array.elems,
        Pat::Ident(binding) => {
            return binding
                .subpat
                .as_ref()
                .map(|(_, inner)| &**inner)
                .filter(|inner| matches!(inner, Pat::Rest(_)));
        }
        _ => return None,
    };
    parts.iter().rev().skip(1).find(|part| matches!(part, Pat::Rest(_)))
}
