//! `op!` and `#[operator]`: one body, expanded as plain Rust for the CPU and as a trace for the GPU.
//!
//! One walk over the syntax yields both forms, so each construct's two meanings stand side by side.
//! Whatever the walk does not know, it refuses.

mod call;
mod control;
mod expression;
mod pattern;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, ItemFn, Pat, Path, Result, ReturnType, Stmt, Type};

use crate::syntax::{self, Bindings, hidden, support};

/// A piece of the body in both of its forms.
#[derive(Default)]
struct Both {
    host: TokenStream,
    traced: TokenStream,
}

impl Both {
    /// Applies one template to both forms of `parts`.
    fn combine(parts: Vec<Both>, template: impl Fn(&[TokenStream]) -> TokenStream) -> Both {
        let (host, traced): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.host, part.traced)).unzip();
        Both { host: template(&host), traced: template(&traced) }
    }
}

#[derive(Default)]
struct Walk {
    bindings: Bindings,
    /// The names that the body uses but does not bind. `None` in a function, which captures nothing.
    captures: Option<Vec<Ident>>,
    /// The captured operators that the body calls.
    callees: Vec<Ident>,
    /// The `#[operator]` functions that the body calls.
    functions: Vec<Path>,
    /// Numbers the hidden names of struct patterns.
    structs_matched: usize,
}

fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}

impl Walk {
    /// The pattern that takes the tuple of arguments, and the body.
    fn function(&mut self, parameters: &[&Pat], body: &[Stmt]) -> Result<(Both, Both)> {
        if let Some(attribute) = syntax::first_cfg(body) {
            return refuse(attribute, "an operator cannot use `#[cfg]`: put it on the whole operator");
        }
        let (mut patterns, mut variables) = (Vec::new(), TokenStream::new());
        for parameter in parameters {
            let (pattern, follow) = self.irrefutable(parameter)?;
            patterns.push(pattern);
            variables.extend(follow);
        }
        let Both { host, mut traced } = self.statements(body)?;
        if syntax::contains(body, |expr| matches!(expr, Expr::Return(_))) {
            let (exit, support) = (hidden("exit"), support(Span::call_site()));
            traced = quote!(#support::operator::Exit::around(|#exit| #traced));
        }
        let pattern = Both::combine(patterns, |patterns| quote!((#(#patterns,)*)));
        Ok((pattern, Both { host, traced: quote!({ #variables #traced }) }))
    }
}

pub fn expand_closure(input: Expr) -> Result<TokenStream> {
    let (support, allow) = (support(Span::call_site()), syntax::allow_lints());
    let closure = match input {
        Expr::Closure(closure) => closure,
        Expr::Group(group) => return expand_closure(*group.expr),
        Expr::Path(function) => {
            let span = function.path.span();
            let support = syntax::support(span);
            return Ok(call::with_function(&function.path, |function| {
                operator_from(quote_spanned!(span=> #support::operator::parts(
                    (),
                    |_, __arguments| #function::call(__arguments),
                    |_, __arguments| #function::trace(__arguments),
                )))
            }));
        }
        other => return refuse(other, "expected a closure, or the name of an `#[operator]` function"),
    };

    let mut parameters: Vec<(&Pat, &Type)> = Vec::new();
    for parameter in &closure.inputs {
        let Pat::Type(typed) = parameter else {
            return refuse(parameter, "give this parameter a type, as in `op!(|x: u32| x + 1)`");
        };
        parameters.push((&typed.pat, &typed.ty));
    }
    let (patterns, types): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
    let mut walk = Walk { captures: Some(Vec::new()), ..Walk::default() };
    let (pattern, body) = walk.function(&patterns, &[Stmt::Expr((*closure.body).clone(), None)])?;

    let (captured, callees) = (walk.captures.unwrap_or_default(), walk.callees);
    let values = nested(quote!(()), &captured, |name| quote!(#name));
    let copies = nested(quote!(()), &captured, |name| {
        let support = syntax::support(name.span());
        quote_spanned!(name.span()=> #support::operator::Capture::copied(&#name))
    });
    let tied = nested(quote!(()), &callees, |name| {
        let support = syntax::support(name.span());
        quote_spanned!(name.span()=> #support::operator::Callee::new(#name))
    });
    let own_captures = |name: &Ident| hidden(&format!("__captures_of_{}", name.unraw()));
    let names = nested(quote!(()), &callees, |name| quote!(#name));
    let copies = quote!(#support::operator::within_limit(#copies));
    let captures = nested(copies, &callees, |name| quote!(#support::operator::Callee::captures(#name)));
    let host_captures = nested(values.clone(), &callees, |_| quote!(_));
    let traced_captures = nested(values, &callees, |name| own_captures(name).into_token_stream());
    let (all, of_callees) = (hidden("callees"), callees.iter().map(own_captures));

    let (Both { host: host_pattern, traced: traced_pattern }, Both { host, traced }) = (pattern, body);
    let (output, arguments, op) = (&closure.output, hidden("arguments"), hidden("op"));
    let operator = operator_from(quote!(#support::operator::parts::<(#(#types,)*), _, _, _, _>(
        { let #names = #all; #captures },
        #[inline(always)] move |#host_captures, #arguments| #output {
            let #names = { #all };
            let #host_pattern = #arguments;
            #host
        },
        #[allow(warnings)] move |#traced_captures, #arguments| {
            let #names = { #all };
            #(let #callees = (#callees, #of_callees);)*
            let #traced_pattern = #arguments;
            #traced
        },
    )));
    Ok(quote!({
        let #all = #tied;
        #allow
        let #op = #operator;
        #op.without_hidden_state(#all)
    }))
}

/// `first` and then `part` of each name, in nested pairs, because a flat tuple would limit their number.
fn nested(first: TokenStream, names: &[Ident], part: impl Fn(&Ident) -> TokenStream) -> TokenStream {
    names.iter().map(part).fold(first, |rest, part| quote!((#rest, #part)))
}

/// The operator made of the tuple `parts`. The user's code lies outside the `unsafe` block, whose tokens are the
/// macro's own, so that `#![forbid(unsafe_code)]` lets them pass.
///
/// The block is sound because both closures come from one body, in which the walk admits only pure operations.
fn operator_from(parts: TokenStream) -> TokenStream {
    let support = support(Span::call_site());
    let [captures, host, trace] = ["captures", "host", "trace"].map(hidden);
    quote!({
        let (#captures, #host, #trace) = #parts;
        unsafe { #support::Closure::from_parts(#captures, #host, #trace) }
    })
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
    let (Both { traced: pattern, .. }, Both { host, traced }) = walk.function(&patterns, &block.stmts)?;
    if let Some(call) = walk.functions.iter().find(|path| path.is_ident(&sig.ident)) {
        return refuse(call, "an operator cannot call itself, since a GPU inlines every call: use a loop");
    }
    let called = walk.functions.iter().map(|path| {
        call::with_function(path, |function| quote_spanned!(path.span()=> #function::MUST_NOT_RECURSE))
    });

    let (name, label) = (&sig.ident, sig.ident.to_string());
    let (support, allow) = (support(Span::call_site()), syntax::allow_lints());
    let names: Vec<_> = (0..types.len()).map(|index| hidden(&format!("argument{index}"))).collect();
    let output = match &sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => quote!(#output),
    };
    // Only what is inlined into an algorithm's loop gets the vector and FMA instructions chosen at run time.
    let inline =
        quote!(#[cfg_attr(debug_assertions, inline)] #[cfg_attr(not(debug_assertions), inline(always))]);
    // A struct with braces lives only among types, so it can share the function's name, and one `use`
    // imports both.
    Ok(quote! {
        #(#attrs)* #allow #inline
        #vis #sig #host

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #name {}

        #[allow(warnings, clippy::all, clippy::pedantic)]
        impl #name {
            #[track_caller]
            #vis fn trace(#(#names: impl #support::Lift<Lifted = #support::Dev<#types>>),*) -> #support::Dev<#output> {
                let #pattern: #support::Dev<(#(#types,)*)> = (#(#support::Lift::lift(#names),)*);
                #support::inlined(#label, || #traced)
            }
        }

        const _: () = <#name as #support::operator::OperatorFunction>::MUST_NOT_RECURSE;

        // Sound because both forms come from one body, in which the walk admits only pure operations.
        unsafe impl #support::operator::OperatorFunction for #name {
            type Arguments = (#(#types,)*);
            type Output = #output;

            #allow
            const MUST_NOT_RECURSE: () = { #(let () = #called;)* };

            #inline
            fn call((#(#names,)*): Self::Arguments) -> #output {
                #name(#(#names),*)
            }

            fn trace((#(#names,)*): #support::Dev<Self::Arguments>) -> #support::Dev<#output> {
                #name::trace(#(#names),*)
            }
        }
    })
}
