//! Questions about syntax that both rewriters ask.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Block, Expr, ExprAssign, Lit, Pat, PatIdent, Stmt, Token, UnOp};

/// The support module. Its tokens take `span`, so that recorded lines and errors point at the user's code.
pub fn support(span: Span) -> TokenStream {
    quote_spanned!(span=> ::truewarp::__support)
}

/// A name that the user's code cannot see or shadow.
pub fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// The lints that rewritten code trips through no fault of its author.
pub fn allow_lints() -> TokenStream {
    quote! {
        #[allow(unused_braces, unused_parens, unused_mut, clippy::all, clippy::pedantic)]
    }
}

/// The names in scope, and whether each is a variable of the kernel.
#[derive(Default)]
pub struct Bindings(Vec<(Ident, bool)>);

impl Bindings {
    pub fn bind(&mut self, name: &Ident, is_variable: bool) {
        self.0.push((name.clone(), is_variable));
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn unwind(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    /// `None` if the name is not bound here.
    pub fn is_variable(&self, name: &Ident) -> Option<bool> {
        self.0.iter().rev().find(|(bound, _)| bound == name).map(|&(_, is_variable)| is_variable)
    }
}

/// Sees through the invisible brackets around what a `macro_rules!` substituted.
pub fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(inner) => ungrouped(&inner.expr),
        _ => expr,
    }
}

pub fn as_name(expr: &Expr) -> Option<&Ident> {
    match ungrouped(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// By Rust's naming conventions, whether this is a local or a function, and not a type or a constant.
pub fn is_lower_case(name: &Ident) -> bool {
    !name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

/// The local that an assignment to `place` changes.
pub fn root_of(place: &Expr) -> Option<&Ident> {
    match ungrouped(place) {
        Expr::Field(field) => root_of(&field.base),
        Expr::Index(index) => root_of(&index.expr),
        Expr::Paren(inner) => root_of(&inner.expr),
        _ => as_name(place),
    }
}

/// A number or `bool` as written, with its sign.
pub fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => {
            matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && matches!(*unary.expr, Expr::Lit(_)),
        Expr::Group(group) => is_literal(&group.expr),
        _ => false,
    }
}

/// `+` for `+=`, and so on.
pub fn without_assignment(operator: BinOp) -> Option<BinOp> {
    Some(match operator {
        BinOp::AddAssign(token) => BinOp::Add(Token![+](token.spans[0])),
        BinOp::SubAssign(token) => BinOp::Sub(Token![-](token.spans[0])),
        BinOp::MulAssign(token) => BinOp::Mul(Token![*](token.spans[0])),
        BinOp::DivAssign(token) => BinOp::Div(Token![/](token.spans[0])),
        BinOp::RemAssign(token) => BinOp::Rem(Token![%](token.spans[0])),
        BinOp::BitAndAssign(token) => BinOp::BitAnd(Token![&](token.spans[0])),
        BinOp::BitOrAssign(token) => BinOp::BitOr(Token![|](token.spans[0])),
        BinOp::BitXorAssign(token) => BinOp::BitXor(Token![^](token.spans[0])),
        BinOp::ShlAssign(token) => BinOp::Shl(Token![<<](token.spans[0])),
        BinOp::ShrAssign(token) => BinOp::Shr(Token![>>](token.spans[0])),
        _ => return None,
    })
}

/// The name of the method that stands for a comparison.
pub fn comparison(operator: BinOp, span: Span) -> Option<Ident> {
    let name = match operator {
        BinOp::Eq(_) => "eq",
        BinOp::Ne(_) => "ne",
        BinOp::Lt(_) => "lt",
        BinOp::Le(_) => "le",
        BinOp::Gt(_) => "gt",
        BinOp::Ge(_) => "ge",
        _ => return None,
    };
    Some(Ident::new(name, span))
}

/// The locals that a pattern binds.
pub fn bound_by(pattern: &Pat) -> Vec<PatIdent> {
    struct Collector(Vec<PatIdent>);
    impl Visit<'_> for Collector {
        fn visit_pat_ident(&mut self, binding: &PatIdent) {
            if is_lower_case(&binding.ident) {
                self.0.push(binding.clone());
            }
            visit::visit_pat_ident(self, binding);
        }
    }
    let mut collector = Collector(Vec::new());
    collector.visit_pat(pattern);
    collector.0
}

/// Whether any expression within `statements` passes `test`.
pub fn contains(statements: &[Stmt], test: impl Fn(&Expr) -> bool) -> bool {
    struct Search<F>(F, bool);
    impl<F: Fn(&Expr) -> bool> Visit<'_> for Search<F> {
        fn visit_expr(&mut self, expr: &Expr) {
            self.1 |= (self.0)(expr);
            visit::visit_expr(self, expr);
        }
    }
    let mut search = Search(test, false);
    statements.iter().for_each(|statement| search.visit_stmt(statement));
    search.1
}

/// The first `#[cfg]` within `statements`.
pub fn first_cfg(statements: &[Stmt]) -> Option<&Attribute> {
    struct Search<'a>(Option<&'a Attribute>);
    impl<'a> Visit<'a> for Search<'a> {
        fn visit_attribute(&mut self, attribute: &'a Attribute) {
            self.0 = self.0.or(attribute.path().is_ident("cfg").then_some(attribute));
        }
    }
    let mut search = Search(None);
    statements.iter().for_each(|statement| search.visit_stmt(statement));
    search.0
}

/// Whether `expr` is an assignment, of any kind, to the local `name` or a part of it.
pub fn assigns(expr: &Expr, name: &Ident) -> bool {
    let mut places = Vec::new();
    match expr {
        Expr::Assign(assign) => _ = pattern_for(&assign.left, &mut places),
        Expr::Binary(binary) if without_assignment(binary.op).is_some() => places.push(&binary.left),
        _ => {}
    }
    places.into_iter().any(|place| root_of(place) == Some(name))
}

/// `(a, b) = value` as a `let` and one plain assignment for each place. `None` if it is plain already.
pub fn destructured(assign: &ExprAssign) -> Option<Block> {
    if !matches!(*assign.left, Expr::Tuple(_) | Expr::Array(_) | Expr::Infer(_)) {
        return None;
    }
    let mut places = Vec::new();
    let (pattern, value) = (pattern_for(&assign.left, &mut places), &assign.right);
    let parts = (0..places.len()).map(part);
    Some(syn::parse_quote_spanned!(assign.eq_token.span=> { let #pattern = #value; #(#places = #parts;)* }))
}

fn part(index: usize) -> Ident {
    hidden(&format!("__part{index}"))
}

/// A pattern shaped like the left side of an assignment, with a name for each of its `places`.
fn pattern_for<'a>(left: &'a Expr, places: &mut Vec<&'a Expr>) -> TokenStream {
    match left {
        Expr::Tuple(tuple) => {
            let parts = tuple.elems.iter().map(|left| pattern_for(left, places));
            quote!((#(#parts,)*))
        }
        Expr::Array(array) => {
            let parts = array.elems.iter().map(|left| pattern_for(left, places));
            quote!([#(#parts),*])
        }
        Expr::Infer(_) | Expr::Range(_) => quote!(#left),
        _ => {
            places.push(left);
            part(places.len() - 1).into_token_stream()
        }
    }
}

/// A reference to the registers of `place`, if that is a variable of the kernel or a field of one.
pub fn registers(place: &Expr, bindings: &Bindings) -> Option<TokenStream> {
    fn fields(place: &Expr, bindings: &Bindings) -> Option<TokenStream> {
        let span = syn::spanned::Spanned::span(place);
        if let Expr::Field(field) = bare(place) {
            let (base, member) = (fields(&field.base, bindings)?, &field.member);
            return Some(quote_spanned!(span=> #base.#member));
        }
        let name = as_name(bare(place)).filter(|name| bindings.is_variable(name) == Some(true))?;
        let support = support(span);
        Some(quote_spanned!(span=> (*#support::Var::registers(&#name))))
    }
    fields(place, bindings).map(|place| quote!(&#place))
}

/// Whether `expr` surely never finishes.
pub fn jumps(expr: &Expr) -> bool {
    let block_jumps = |block: &Block| {
        block.stmts.iter().any(|statement| matches!(statement, Stmt::Expr(expr, _) if jumps(expr)))
    };
    match ungrouped(expr) {
        Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => true,
        Expr::Block(inner) => block_jumps(&inner.block),
        Expr::If(branch) => {
            block_jumps(&branch.then_branch) && branch.else_branch.as_ref().is_some_and(|(_, arm)| jumps(arm))
        }
        Expr::Match(matching) => matching.arms.iter().all(|arm| jumps(&arm.body)),
        Expr::Loop(looping) => !contains(&looping.body.stmts, |expr| matches!(expr, Expr::Break(_))),
        _ => false,
    }
}

/// Sees through parentheses too.
pub fn bare(expr: &Expr) -> &Expr {
    match ungrouped(expr) {
        Expr::Paren(inner) => bare(&inner.expr),
        other => other,
    }
}

/// A range that a `for` counts through.
pub struct Counting<'a> {
    pub start: &'a Expr,
    pub end: &'a Expr,
    pub limits: syn::RangeLimits,
    pub adaptor: Adaptor<'a>,
}

pub enum Adaptor<'a> {
    None,
    Reversed,
    Step(&'a Expr),
}

impl Counting<'_> {
    /// Reads `a..b` or `a..=b`, alone or with one of `rev` and `step_by`.
    pub fn of(expr: &Expr) -> Option<Counting<'_>> {
        let (range, adaptor) = match bare(expr) {
            Expr::MethodCall(call) if call.method == "rev" => (&*call.receiver, Adaptor::Reversed),
            Expr::MethodCall(call) if call.method == "step_by" => {
                (&*call.receiver, Adaptor::Step(call.args.first()?))
            }
            other => (other, Adaptor::None),
        };
        let Expr::Range(range) = bare(range) else { return None };
        Some(Counting {
            start: range.start.as_ref()?,
            end: range.end.as_ref()?,
            limits: range.limits,
            adaptor,
        })
    }
}
