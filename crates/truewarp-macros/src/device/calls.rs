//! Calls that may be of an `#[operator]` function, which is then traced if it gets traced values.

use proc_macro2::{Ident, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Block, Expr, ExprCall, StmtMacro};

use super::{Rewriter, mutation};
use crate::operator::PRIMITIVES;
use crate::syntax::{self, support};

pub(super) fn names_in_macros(block: &Block) -> Vec<Ident> {
    struct Search(Vec<Ident>);
    impl Visit<'_> for Search {
        fn visit_stmt_macro(&mut self, statement: &StmtMacro) {
            self.0.extend(mutation::names_in(statement.mac.tokens.clone()));
        }
    }
    let mut search = Search(Vec::new());
    search.visit_block(block);
    search.0
}

impl Rewriter {
    /// `#[operator]` declares an enum with the function's name, whose variant hides the one for plain functions. That
    /// gives a plain function back, so its arguments are coerced and inferred as ever.
    pub(super) fn function_call(&mut self, call: &ExprCall) -> Option<TokenStream> {
        let Expr::Path(syn::ExprPath { path, qself: None, .. }) = syntax::ungrouped(&call.func) else {
            return None;
        };
        let is_no_element =
            |argument: &Expr| matches!(syntax::bare(argument), Expr::Closure(_) | Expr::Reference(_));
        let is_type =
            |name: &Ident| PRIMITIVES.split(' ').chain(["bool", "char", "str"]).any(|of| name == of);
        let is_local =
            |name: &Ident| self.bindings.is_variable(name).is_some() || self.in_macros.contains(name);
        // Only a free function can be imported.
        let is_free = |segment: &syn::PathSegment| {
            let name = &segment.ident;
            segment.arguments.is_none() && syntax::is_lower_case(name) && !is_type(name) && name != "trace"
        };
        if call.args.iter().all(syntax::is_literal)
            || call.args.iter().any(is_no_element)
            || !path.segments.iter().all(is_free)
            || path.get_ident().is_some_and(is_local)
        {
            return None;
        }
        let span = path.span();
        let (support, arguments) = (support(span), call.args.iter().map(|argument| self.rewritten(argument)));
        Some(quote_spanned!(span=> ({
            #[allow(unused_imports)]
            use #support::{operator::PlainFunction as __Callee, stage::__Operator};
            {
                #[allow(unused_imports)]
                use #path as __Callee;
                #[allow(unused_imports)]
                use __Callee::*;
                __Operator.callable(#path)
            }
        })(#(#arguments),*)))
    }
}
