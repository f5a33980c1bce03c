//! `#[operator]`: a function that operators can call.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, ItemFn, Pat, Result, ReturnType, Type};

use super::{Both, Walk, call, reads, refuse};
use crate::syntax::{self, hidden, support};

/// A parameter's type in both forms of the body.
fn forms_of(of: &Type) -> Result<Both> {
    let support = support(of.span());
    match of {
        Type::Group(group) => forms_of(&group.elem),
        Type::Reference(reference) if reference.mutability.is_some() => {
            refuse(of, "an operator only reads: take a `&Slice<T>` or an element, and return the new value")
        }
        Type::Reference(syn::TypeReference { elem: slice, .. }) => {
            let item = quote_spanned!(of.span()=> <#slice as #support::slices::Sliced>::Item);
            Ok(Both {
                host: quote!(#support::slices::HostSlice<'a, #item>),
                traced: quote!(#support::slices::TracedSlice<#item>),
            })
        }
        _ => Ok(Both { host: quote!(#of), traced: quote_spanned!(of.span()=> #support::Dev<#of>) }),
    }
}

fn is_reference(of: &Type) -> bool {
    match of {
        Type::Group(group) => is_reference(&group.elem),
        _ => matches!(of, Type::Reference(_)),
    }
}

fn is_any_of(attribute: &Attribute, names: &[&str]) -> bool {
    names.iter().any(|name| attribute.path().is_ident(name))
}

/// What a `#[device]` function calls in this one's place. It takes any mix of host and traced values.
fn callable(function: &ItemFn, names: &[Ident], types: &[&Type], output: &TokenStream) -> TokenStream {
    let (vis, name, support) = (&function.vis, &function.sig.ident, support(Span::call_site()));
    let given: Vec<_> = (0..names.len()).map(|index| format_ident!("__Given{index}")).collect();
    let all = given.iter().fold(quote!(()), |rest, next| quote!((#rest, #next)));
    let stage = quote!(<<#all as #support::stage::Staged>::Stage as #support::stage::Stage>);
    quote! {
        #vis fn callable<#(#given: #support::stage::Staged + #support::Lift<Lifted = #support::Dev<#types>>),*>(
            self,
            _: fn(#(#types),*) -> #output,
        ) -> fn(#(#given),*) -> #stage::Value<#output> {
            |#(#names),*| #stage::choose::<#output>(
                || <Self as #support::operator::OperatorFunction>::call(
                    (#(#support::stage::on_host(#names),)*),
                    &#support::slices::Reads::new(),
                ),
                || #name::trace(#(#names),*),
            )
        }
    }
}

pub fn expand_function(function: ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block } = &function;
    if !sig.generics.params.is_empty() {
        return refuse(
            &sig.generics,
            "an `#[operator]` function cannot be generic: use `op!` in a generic function",
        );
    }
    if sig.unsafety.is_some() || sig.asyncness.is_some() || sig.constness.is_some() {
        return refuse(sig.fn_token, "an `#[operator]` function is not `const`, `async` or `unsafe`");
    }
    let mut parameters = Vec::new();
    for input in &sig.inputs {
        let FnArg::Typed(typed) = input else {
            return refuse(input, "an `#[operator]` function is a free function, not a method");
        };
        parameters.push((&*typed.pat, &*typed.ty));
    }
    let (patterns, types): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
    let mut walk = Walk::default();
    let (Both { host: host_pattern, traced: pattern }, Both { host, traced }) =
        walk.function(&patterns, &block.stmts)?;
    if let Some(call) = walk.functions.iter().find(|path| path.is_ident(&sig.ident)) {
        return refuse(call, "an operator cannot call itself, since a GPU inlines every call: use a loop");
    }
    let called = walk.functions.iter().map(|path| {
        call::with_function(path, |function| quote_spanned!(path.span()=> #function::MUST_NOT_RECURSE))
    });

    let (name, label, reads) = (&sig.ident, sig.ident.to_string(), reads());
    let (support, allow) = (support(Span::call_site()), syntax::allow_lints());
    let names: Vec<_> = (patterns.iter().enumerate())
        .map(|(index, pattern)| match pattern {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => hidden(&format!("argument{index}")),
        })
        .collect();
    let forms = types.iter().map(|of| forms_of(of)).collect::<Result<Vec<_>>>()?;
    let (host_types, traced_types): (Vec<_>, Vec<_>) =
        forms.into_iter().map(|of| (of.host, of.traced)).unzip();
    let passed = names.iter().zip(&types).map(|(name, of)| match is_reference(of) {
        true => quote!(#support::slices::Sliced::lend(#name).checked(#reads)),
        false => quote!(#name),
    });
    let (arrow, output) = match &sig.output {
        ReturnType::Default => (quote!(), quote!(())),
        ReturnType::Type(_, output) => (quote!(-> #output), quote!(#output)),
    };
    let callable = match types.iter().any(|of| is_reference(of)) {
        true => quote!(#vis fn callable<F>(self, function: F) -> F { function }),
        false => callable(&function, &names, &types, &output),
    };
    let of_function = attrs.iter().filter(|attribute| !is_any_of(attribute, &["inline", "expect"]));
    let of_body = attrs.iter().filter(|it| is_any_of(it, &["inline", "expect", "allow", "warn", "deny"]));
    // Only what is inlined into an algorithm's loop gets the vector and FMA instructions chosen at run time.
    let inline = (!attrs.iter().any(|attribute| is_any_of(attribute, &["inline"]))).then(
        || quote!(#[cfg_attr(debug_assertions, inline)] #[cfg_attr(not(debug_assertions), inline(always))]),
    );
    // An enum lives only among types, so it can share the function's name, and one `use`
    // imports both.
    Ok(quote! {
        #(#of_function)* #allow #[allow(dead_code)] #[inline(always)]
        #vis fn #name(#(#names: #types),*) #arrow {
            let #reads = &#support::slices::Reads::new();
            <#name as #support::operator::OperatorFunction>::call((#(#passed,)*), #reads)
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis enum #name {
            __Operator,
        }

        #[allow(warnings, clippy::all, clippy::pedantic)]
        impl #name {
            #callable

            #[track_caller]
            #vis fn trace(#(#names: impl #support::Lift<Lifted = #traced_types>),*) -> #support::Dev<#output> {
                let #pattern: (#(#traced_types,)*) = (#(#support::Lift::lift(#names),)*);
                #support::operator::traced_function(#label, || #traced)
            }
        }

        const _: () = <#name as #support::operator::OperatorFunction>::MUST_NOT_RECURSE;

        // Sound because both forms come from one body, in which the walk admits only pure operations.
        unsafe impl #support::operator::OperatorFunction for #name {
            type Arguments<'a> = (#(#host_types,)*);
            type TracedArguments = (#(#traced_types,)*);
            type Output = #output;

            #allow
            const MUST_NOT_RECURSE: () = { #(let () = #called;)* };

            #(#of_body)* #allow #inline
            fn call(#host_pattern: Self::Arguments<'_>, #reads: &#support::slices::Reads) -> #output #host

            #allow
            fn trace((#(#names,)*): Self::TracedArguments) -> #support::Dev<#output> {
                #name::trace(#(#names),*)
            }
        }
    })
}
