//! Calls: methods of numbers, captured operators, `#[operator]` functions and tuple structs.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Member, Path, Result};

use super::expression::structure;
use super::{Both, Walk, reads, refuse};
use crate::syntax::{self, support};

/// The methods that operators may call, under the trait that holds their meaning on the host.
const METHODS: [(&str, &str); 7] = [
    (
        "Arithmetic",
        "abs min max clamp wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg",
    ),
    (
        "IntegerMath",
        "wrapping_shl wrapping_shr rotate_left rotate_right saturating_add saturating_sub \
         count_ones leading_zeros trailing_zeros reverse_bits swap_bytes",
    ),
    (
        "FloatMath",
        "sqrt mul_add floor ceil trunc round round_ties_even is_nan is_finite is_infinite is_sign_negative \
         copysign to_bits",
    ),
    ("IntegerFunctions", "pow wrapping_pow abs_diff"),
    ("HighProduct", "high_product"),
    (
        "FloatFunctions",
        "exp exp2 exp_m1 ln ln_1p log2 log10 log powf powi cbrt hypot sin cos sin_cos tan asin acos atan atan2 \
         sinh cosh tanh asinh acosh atanh erf",
    ),
    (
        "Ascii",
        "is_ascii is_ascii_alphabetic is_ascii_alphanumeric is_ascii_control is_ascii_digit is_ascii_graphic \
         is_ascii_hexdigit is_ascii_lowercase is_ascii_punctuation is_ascii_uppercase is_ascii_whitespace \
         to_ascii_lowercase to_ascii_uppercase",
    ),
];

/// Whether traced numbers have a method of this name.
pub fn is_method_of_numbers(name: &Ident) -> bool {
    METHODS.iter().any(|(_, names)| names.split(' ').any(|known| name == known))
}

pub const PRIMITIVES: &str = "u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64";

/// Gives `body` the traced side of the function at `path`.
///
/// `#[operator]` declares a type with the function's name, which the `use` imports too. For a plain
/// function it imports no type, so the name falls back to `PlainFunction`, whose missing impl
/// explains the mistake.
pub(super) fn with_function(path: &Path, body: impl FnOnce(TokenStream) -> TokenStream) -> TokenStream {
    let span = path.span();
    let (callee, support) = (Ident::new("__Callee", span), support(span));
    let body = body(quote_spanned!(span=> <#callee as #support::operator::OperatorFunction>));
    quote_spanned!(span=> ({
        #[allow(unused_imports)]
        use #support::operator::PlainFunction as #callee;
        {
            #[allow(unused_imports)]
            use #path as #callee;
            #body
        }
    }))
}

/// `method(receiver, ..)`, the first of `arguments` being the receiver.
fn method(name: &Ident, arguments: Vec<Both>) -> Result<Both> {
    let (span, text) = (name.span(), name.to_string());
    let support = support(span);
    let Both { host, traced } = Both::combine(arguments, |arguments| quote!(#(#arguments),*));
    if text == "len" || text == "is_empty" {
        let host = quote_spanned!(span=> #support::items::HostItems::length(&#host));
        let traced = quote_spanned!(span=> #support::items::TracedItems::length(&#traced));
        return Ok(match text == "len" {
            true => Both { host, traced },
            false => Both { host: quote!((#host == 0)), traced: quote!(#support::Val::eq(#traced, 0)) },
        });
    }
    let Some((owner, _)) = METHODS.iter().find(|(_, names)| names.split(' ').any(|known| known == text))
    else {
        let known = METHODS.map(|(_, names)| names.replace(' ', ", ")).join(", ");
        return refuse(
            name,
            &format!("an operator cannot call `{name}`; the methods it can call are len, is_empty, {known}"),
        );
    };
    // Arithmetic always wraps here, so `wrapping_add` is just `add`.
    let plain = text.strip_prefix("wrapping_").filter(|plain| !plain.starts_with("sh")).unwrap_or(&text);
    let (owner, function) = (Ident::new(owner, span), Ident::new(plain, span));
    Ok(Both {
        host: quote_spanned!(span=> #support::host::#owner::#function(#host)),
        traced: quote_spanned!(span=> #support::Val::#name(#traced)),
    })
}

impl Walk {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Both> {
        if call.method == "call" {
            return self.operator_call(call);
        }
        let arguments = self.expressions(std::iter::once(&*call.receiver).chain(&call.args))?;
        method(&call.method, arguments)
    }

    /// `name.call(arguments)`, where `name` is another operator.
    fn operator_call(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let is_captured = |name: &&Ident| {
            self.captures.is_some()
                && syntax::is_lower_case(name)
                && self.bindings.is_variable(name).is_none()
        };
        let Some(name) = syntax::as_name(&call.receiver).filter(is_captured) else {
            return refuse(&call.receiver, "`call` needs an operator in a local variable outside this `op!`");
        };
        if call.args.len() != 1 {
            return refuse(&call.method, "`call` takes one tuple of arguments, as in `less.call((a, b))`");
        }
        if !self.callees.contains(name) {
            self.callees.push(name.clone());
        }
        let (span, reads) = (call.method.span(), reads());
        let (support, Both { host, traced }) = (support(span), self.expression(&call.args[0])?);
        Ok(Both {
            host: quote_spanned!(span=> #support::operator::Callee::call(#name, #host, #reads)),
            traced: quote_spanned!(span=> #support::operator::Callee::trace(#name, #traced)),
        })
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Both> {
        let Expr::Path(syn::ExprPath { path, qself: None, .. }) = syntax::ungrouped(&call.func) else {
            return refuse(&call.func, "an operator calls only `#[operator]` functions, by name");
        };
        let arguments = self.expressions(&call.args)?;
        let span = path.span();
        let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
        let (Some(name), owner) = (names.next(), names.next()) else {
            return refuse(path, "expected a name");
        };

        if owner.is_some_and(|owner| PRIMITIVES.split(' ').any(|primitive| owner == primitive)) {
            let segments = path.segments.iter().take(path.segments.len() - 1).cloned().collect();
            let owner = Path { leading_colon: path.leading_colon, segments };
            return associated_function(&owner, name, arguments, span);
        }
        if owner.is_some_and(|owner| !syntax::is_lower_case(owner)) {
            return refuse(
                path,
                "an operator cannot call an associated function: use a free `#[operator]` function",
            );
        }
        if !syntax::is_lower_case(name) {
            let members: Vec<_> = (0..arguments.len()).map(Member::from).collect();
            return Ok(structure(path, &members, arguments));
        }
        self.functions.push(path.clone());
        // The arguments are evaluated outside, where the imported name cannot confuse a nested call.
        let Both { host, traced } = Both::combine(arguments, |parts| quote_spanned!(span=> (#(#parts,)*)));
        let through = |method: TokenStream, values: TokenStream, more: Option<Ident>| {
            let arguments = Ident::new("__arguments", span);
            let call =
                with_function(path, |function| quote_spanned!(span=> #function::#method(#arguments, #more)));
            quote_spanned!(span=> ({ let #arguments = #values; #call }))
        };
        // The host does not call `path` itself: that could be another function that shadows the name.
        Ok(Both {
            host: through(quote!(call), host, Some(reads())),
            traced: through(quote!(trace), traced, None),
        })
    }
}

/// `f32::from_bits(x)`, `u64::from(x)`, or a method written as `u32::min(a, b)`.
fn associated_function(owner: &Path, name: &Ident, mut arguments: Vec<Both>, span: Span) -> Result<Both> {
    let support = support(span);
    if name != "from" && name != "from_bits" {
        // The receiver may be a literal, which takes its type from `owner`.
        if let Some(Both { host, traced }) = arguments.first_mut() {
            *host = quote_spanned!(span=> ::core::convert::identity::<#owner>(#host));
            *traced = quote_spanned!(span=> ::core::convert::identity::<#support::Val<#owner>>(#traced));
        }
        return method(name, arguments);
    }
    let Both { host, traced } = Both::combine(arguments, |arguments| quote!(#(#arguments),*));
    Ok(if name == "from" {
        Both {
            host: quote_spanned!(span=> #support::host::from::<#owner, _>(#host)),
            traced: quote_spanned!(span=> #support::operator::from::<#owner, _>(#traced)),
        }
    } else {
        Both {
            host: quote_spanned!(span=> #support::host::from_bits::<#owner>(#host)),
            traced: quote_spanned!(span=> #support::Val::<#owner>::from_bits(#traced)),
        }
    })
}
