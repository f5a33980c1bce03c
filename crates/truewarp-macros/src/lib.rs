//! The macros of Truewarp's kernel language. Use them through the `truewarp` crate.

#![deny(clippy::disallowed_methods)]

mod device;
mod element;
mod operator;
mod syntax;

use proc_macro::TokenStream;
use syn::parse::Nothing;
use syn::parse_macro_input;

/// Lets a function of a kernel use Rust's control flow on traced values.
///
/// | You write | On traced values | On host values |
/// | --- | --- | --- |
/// | `if`, `&&`, `\|\|` | a branch in the kernel | decided while tracing |
/// | `==`, `<` and the like, `as` | computed in the kernel | computed while tracing |
/// | `while`, `loop`, `break`, `continue` | a loop in the kernel | a loop in the kernel |
/// | a `let mut` that is assigned | a variable of the kernel | a variable of the kernel |
/// | `for` | a loop in the kernel, over a range | unrolled |
/// | `items[index]` | an item of an array, or a load or store through a pointer | plain Rust |
/// | a call of an `#[operator]` function | computed in the kernel | computed while tracing |
/// | `match`, `if let` | not possible | plain Rust |
///
/// `return` works, and `?` is refused. Macro arguments are left as they are.
///
/// Under a traced branch or loop, a value from outside changes by assignment or `mem::swap`, `replace` and
/// `take`, and in a loop also as a `&mut` argument. Other changes, as by a `&mut self` method or a `Cell`,
/// are errors: keep such state in a `Var`.
#[proc_macro_attribute]
pub fn device(attribute: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(attribute as Nothing);
    device::expand(parse_macro_input!(item)).into()
}

/// Makes an operator that every device can run, from a closure or an `#[operator]` function's name.
///
/// Each parameter needs a type. It copies the elements that it captures, and borrows buffers, slices and
/// pending results. The body is a subset
/// of Rust: arithmetic, casts, `if`, `match`, loops, `return`, tuples, arrays, derived structs, the
/// methods of `Val`, calls to `#[operator]` functions, and `other.call((a, b))` on a captured operator.
/// It means the same on every device, and cannot panic: see `Val` for overflow, shifts and division. An array index past the end means the
/// last item, and a slice's is a fault of the algorithm's results.
#[proc_macro]
pub fn op(input: TokenStream) -> TokenStream {
    finish(operator::expand_closure(parse_macro_input!(input)))
}

/// Lets operators call this function. Its body is written as in `op!`, and means the same when the
/// host calls it.
///
/// Kernels call it as `name::trace(arguments)`.
#[proc_macro_attribute]
pub fn operator(attribute: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(attribute as Nothing);
    finish(operator::expand_function(parse_macro_input!(item)))
}

/// Lets a `Copy` struct of elements live on a device.
#[proc_macro_derive(Element)]
pub fn element(item: TokenStream) -> TokenStream {
    finish(element::expand(parse_macro_input!(item)))
}

/// Only the first error is shown: several would not parse where an expression is expected.
fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
