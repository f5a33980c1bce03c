//! Changes to values other than by assignment.
//!
//! A branch or loop of the kernel is traced as straight-line code, so a change that the tracer does not see
//! would happen once, in every thread. Each way to make one is either turned into an assignment or refused:
//!
//! | The change | Becomes |
//! | --- | --- |
//! | `&mut local` as an argument in a loop, or of `swap`, `replace` or `take` in a branch | An assignment |
//! | Any other mutable borrow from outside a traced branch or loop | A compile error, as its body is `Fn` |
//! | A `&mut self` method of a variable, which would change a copy | A compile error |
//! | A `Cell` or the like, in a traced branch or loop | A trace error |
//! | State that plain Rust hides, if it changes a loop's next round | A trace error |

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::{BinOp, Expr, Stmt};

use crate::syntax;

const EXCHANGING_FUNCTIONS: [&str; 3] = ["swap", "replace", "take"];

/// The methods of `Cell`, `RefCell`, `Mutex` and `RwLock` that change them.
pub const CELL_METHODS: [&str; 10] = [
    "set",
    "replace",
    "replace_with",
    "swap",
    "take",
    "update",
    "borrow_mut",
    "try_borrow_mut",
    "lock",
    "write",
];

/// The place in `&mut place`.
pub fn borrowed_place(expr: &Expr) -> Option<&Expr> {
    match syntax::ungrouped(expr) {
        Expr::Reference(reference) if reference.mutability.is_some() => Some(&reference.expr),
        _ => None,
    }
}

/// Those of a call, and none of any other expression.
pub fn arguments(expr: &Expr) -> impl Iterator<Item = &Expr> {
    let arguments = match expr {
        Expr::Call(call) => Some(&call.args),
        Expr::MethodCall(call) => Some(&call.args),
        _ => None,
    };
    arguments.into_iter().flatten()
}

/// Whether `expr` is a call with `&mut name`, or a part of it, as an argument.
fn lends(expr: &Expr, name: &Ident) -> bool {
    arguments(expr).filter_map(borrowed_place).any(|place| syntax::root_of(place) == Some(name))
}

fn is_exchange(expr: &Expr) -> bool {
    let Expr::Call(call) = expr else { return false };
    let Expr::Path(function) = syntax::ungrouped(&call.func) else { return false };
    function.path.segments.last().is_some_and(|last| EXCHANGING_FUNCTIONS.iter().any(|it| last.ident == it))
}

fn any_part(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    syntax::contains(&[Stmt::Expr(expr.clone(), None)], test)
}

/// Whether `expr` makes the `let mut` of this name a variable of the kernel. An `if` may be on host values,
/// so other calls in one leave it as it is.
pub fn needs_variable(expr: &Expr, name: &Ident) -> bool {
    let exchanges = || any_part(expr, |part| is_exchange(part) && lends(part, name));
    match expr {
        Expr::While(_) | Expr::Loop(_) => any_part(expr, |part| lends(part, name)),
        Expr::If(branch) => !matches!(*branch.cond, Expr::Let(_)) && exchanges(),
        Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => exchanges(),
        _ => syntax::assigns(expr, name),
    }
}

pub fn changes(expr: &Expr, name: &Ident) -> bool {
    any_part(expr, |part| syntax::assigns(part, name) || lends(part, name))
}

/// How often the tokens could give mutable access: by `mut`, a method such as `iter_mut`, a closure that may
/// capture mutably, or a type that may hold a borrow.
pub fn sources_in(tokens: TokenStream) -> usize {
    let sources = tokens.into_iter().map(|token| match token {
        TokenTree::Group(group) => sources_in(group.stream()),
        TokenTree::Ident(word) => {
            let word = word.to_string();
            (word.split('_').any(|part| part == "mut") || word == "FnMut" || word == "FnOnce").into()
        }
        TokenTree::Punct(mark) => (mark.as_char() == '\'').into(),
        TokenTree::Literal(_) => 0,
    });
    sources.sum()
}

pub fn names_in(tokens: TokenStream) -> Vec<Ident> {
    let names = tokens.into_iter().flat_map(|token| match token {
        TokenTree::Group(group) => names_in(group.stream()),
        TokenTree::Ident(name) => vec![name],
        _ => Vec::new(),
    });
    names.collect()
}
