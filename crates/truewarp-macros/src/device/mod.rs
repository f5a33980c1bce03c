//! `#[device]`: rewrites the syntax that Rust gives no way to overload.

mod calls;
mod flow;
mod indexing;
mod mutation;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    BinOp, Block, Expr, ExprBinary, ExprIf, ExprMethodCall, FnArg, Item, ItemFn, Pat, Stmt, parse_quote,
};

use crate::syntax::{self, Bindings, hidden, support};

const CHANGES_A_COPY: &str = "this would change only a copy: a variable of the kernel changes by assignment";

pub fn expand(function: ItemFn) -> TokenStream {
    let mut rewriter = Rewriter::default();
    let mutable = mutation::sources_in(function.sig.to_token_stream())
        + mutation::sources_in(function.block.to_token_stream());
    let parameters = function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.pat),
        FnArg::Receiver(_) => None,
    });
    let variables: Vec<_> =
        parameters.flat_map(|pattern| rewriter.declare(pattern, &function.block.stmts)).collect();
    rewriter.has_mutable_state = mutable > 0;
    rewriter.in_macros = calls::names_in_macros(&function.block);
    function.sig.inputs.iter().for_each(|input| rewriter.note_mutable(input, input));
    let block = rewriter.function_body(&function.block.stmts);

    let ItemFn { attrs, vis, sig, .. } = function;
    let (name, allow, support) = (sig.ident.to_string(), syntax::allow_lints(), support(Span::call_site()));
    let output = match &sig.output {
        syn::ReturnType::Type(_, output) if !quote!(#output).to_string().contains("impl ") => {
            quote!(-> #output)
        }
        _ => quote!(),
    };
    let conditions = if mutable > rewriter.variables { quote!(borrowing) } else { quote!(moving) };
    let errors = rewriter.errors;
    // The closure ends `track_caller`, so the body's own lines are recorded, under the caller's.
    quote! {
        #(#attrs)* #allow #[track_caller]
        #vis #sig {
            #[allow(unused_imports)]
            use #support::{
                device::#conditions as __conditions,
                indexing::{OfHost as _, OfTraced as _},
                mutation::{OfCell as _, OfOther as _},
            };
            #errors
            #support::inlined(#name, || #output { #(#variables)* #block })
        }
    }
}

#[derive(Default)]
struct Rewriter {
    bindings: Bindings,
    /// Whether the code here lies in a closure of the macro's making, which a `return` of Rust's would leave.
    is_nested: bool,
    /// Whether anything in the function can give mutable access.
    has_mutable_state: bool,
    /// The locals that may be, or lead to, mutable state of the host.
    mutable: Vec<Ident>,
    /// The names that statement macros get, and may bind.
    in_macros: Vec<Ident>,
    /// How many `let mut` have become variables of the kernel.
    variables: usize,
    errors: TokenStream,
}

fn refuse(span: Span, message: &str) -> TokenStream {
    syn::Error::new(span, message).into_compile_error()
}

impl Rewriter {
    /// Binds a pattern's names, and gives the statements that turn the assigned ones into variables.
    fn declare(&mut self, pattern: &Pat, scope: &[Stmt]) -> Vec<Stmt> {
        let mut declarations = Vec::new();
        for binding in syntax::bound_by(pattern) {
            let name = &binding.ident;
            let is_variable = binding.mutability.is_some()
                && syntax::contains(scope, |expr| mutation::needs_variable(expr, name));
            self.bindings.bind(name, is_variable);
            if is_variable {
                self.variables += 1;
                let support = support(name.span());
                declarations
                    .push(syn::parse_quote_spanned!(name.span()=> let #name = #support::Var::new(#name);));
            }
        }
        declarations
    }

    fn is_in_variable(&self, place: &Expr) -> bool {
        syntax::root_of(place).is_some_and(|name| self.bindings.is_variable(name) == Some(true))
    }

    fn rewritten(&mut self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        self.visit_expr_mut(&mut expr);
        expr
    }

    fn rewritten_block(&mut self, block: &Block) -> Block {
        let mut block = block.clone();
        self.visit_block_mut(&mut block);
        block
    }

    fn with_nesting<R>(&mut self, is_nested: bool, action: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.is_nested, is_nested);
        let result = action(self);
        self.is_nested = outer;
        result
    }

    /// The new form of `expr`, or `None` if only its parts change.
    fn replacement(&mut self, expr: &Expr) -> Option<TokenStream> {
        let span = expr.span();
        let support = support(span);
        Some(match expr {
            Expr::Path(_) => {
                let name =
                    syntax::as_name(expr).filter(|name| self.bindings.is_variable(name) == Some(true))?;
                quote_spanned!(span=> #name.get())
            }
            Expr::Assign(syn::ExprAssign { left, .. }) if matches!(**left, Expr::Infer(_)) => return None,
            Expr::Assign(assign) => match syntax::destructured(assign) {
                Some(block) => self.rewritten_block(&block).into_token_stream(),
                None => self.assignment(&assign.left, None, &assign.right),
            },
            Expr::Reference(syn::ExprReference { mutability: Some(_), expr: place, .. })
                if self.is_in_variable(place) =>
            {
                refuse(span, CHANGES_A_COPY)
            }
            Expr::Reference(reference) => {
                let mut reference = reference.clone();
                self.visit_place(&mut reference.expr);
                reference.into_token_stream()
            }
            Expr::Index(index) => return self.index(index),
            Expr::Call(call) => return self.call(expr).or_else(|| self.function_call(call)),
            Expr::MethodCall(call) => return self.call(expr).or_else(|| self.method_call(call)),
            Expr::Binary(binary) => return self.binary(binary),
            Expr::ForLoop(looping) => return self.for_loop(looping),
            Expr::Closure(closure) => self.closure(closure),
            Expr::Cast(cast) if !syntax::is_literal(&cast.expr) => {
                let (value, target) = (self.rewritten(&cast.expr), &cast.ty);
                quote_spanned!(span=> #support::device::Operand::cast::<#target>(#value))
            }
            Expr::If(branch) if !matches!(*branch.cond, Expr::Let(_)) => {
                self.with_nesting(true, |this| this.branch(branch))
            }
            Expr::While(syn::ExprWhile { label: Some(_), .. })
            | Expr::Loop(syn::ExprLoop { label: Some(_), .. }) => {
                refuse(span, "loops in device code have no labels")
            }
            Expr::While(looping) if matches!(*looping.cond, Expr::Let(_)) => {
                refuse(span, "`while` loops in the kernel, so it has no `let`: use `for` on host values")
            }
            Expr::While(looping) => {
                let (condition, end) =
                    (self.with_nesting(true, |this| this.rewritten(&looping.cond)), hidden("end"));
                let check = quote_spanned! {span=>
                    #support::if_else::<(), _, _>(#support::Lift::lift(#condition), || (), || #end.jump());
                };
                self.kernel_loop(span, check, &looping.body)
            }
            Expr::Loop(looping) => self.kernel_loop(span, quote!(), &looping.body),
            Expr::Break(syn::ExprBreak { expr: Some(_), .. }) => {
                refuse(span, "`break` has no value in device code: assign a `let mut` first")
            }
            Expr::Break(syn::ExprBreak { label: Some(_), .. })
            | Expr::Continue(syn::ExprContinue { label: Some(_), .. }) => {
                refuse(span, "loops in device code have no labels")
            }
            Expr::Break(_) | Expr::Continue(_) => {
                let target = hidden(if matches!(expr, Expr::Break(_)) { "end" } else { "next" });
                quote_spanned!(span=> #target.jump())
            }
            Expr::Return(leaving) => self.early_return(leaving),
            Expr::Try(_) => refuse(span, "device code has no `?`: test the value, and `return`"),
            _ => return None,
        })
    }

    /// A call whose arguments borrow variables mutably gets copies, which are then assigned back.
    fn call(&mut self, call: &Expr) -> Option<TokenStream> {
        let lends = |argument| mutation::borrowed_place(argument).is_some_and(|it| self.is_in_variable(it));
        mutation::arguments(call).find(|&argument| lends(argument))?;
        let (span, mut call) = (call.span(), call.clone());
        let (callee, arguments) = match &mut call {
            Expr::Call(call) => (&*call.func, &mut call.args),
            Expr::MethodCall(call) => (&*call.receiver, &mut call.args),
            _ => return None,
        };
        let (mut names, mut copies) = (Vec::new(), Vec::new());
        for argument in arguments.iter_mut() {
            let Some(place) = mutation::borrowed_place(argument).filter(|place| self.is_in_variable(place))
            else {
                continue;
            };
            let name = syntax::root_of(place)?;
            let copy = hidden(&format!("__{}", name.unraw()));
            let place = self.place_within(&copy, place);
            if !names.contains(name) {
                names.push(name.clone());
                copies.push(copy);
            }
            *argument = Expr::Verbatim(quote_spanned!(argument.span()=> &mut #place));
        }
        if arguments.iter().chain([callee]).any(|part| names.iter().any(|name| mutation::changes(part, name)))
        {
            return Some(refuse(span, "this call changes one variable twice: split it into two statements"));
        }
        let (call, result) = (self.rewritten(&call), hidden("result"));
        Some(quote_spanned!(span=> ({
            #(let mut #copies = #names.get();)*
            let #result = #call;
            #(#names.set(#copies);)*
            #result
        })))
    }

    /// Guards a method call that could change its receiver unseen.
    fn method_call(&mut self, call: &ExprMethodCall) -> Option<TokenStream> {
        let (name, span) = (syntax::root_of(&call.receiver)?, call.method.span());
        let (is_variable, support) = (self.is_in_variable(&call.receiver), support(span));
        // These consume their receiver, which a reference does not allow.
        let method = call.method.to_string();
        let consumes = method.starts_with("into") || ["try_into", "lift", "map"].contains(&&*method);
        if if is_variable { consumes } else { !mutation::CELL_METHODS.contains(&&*method) } {
            return None;
        }
        let mut guarded = call.clone();
        guarded.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
        if is_variable {
            // An item that is read with a traced index is itself such a copy.
            *guarded.receiver = match indexing::has_item(&call.receiver) {
                true => self.rewritten(&call.receiver),
                false => {
                    let copy = quote_spanned!(name.span()=> (*#support::mutation::CopyOfKernelVariable(#name.get())));
                    Expr::Verbatim(self.place_within(&copy, &call.receiver))
                }
            };
            return Some(guarded.into_token_stream());
        }
        self.visit_place(&mut guarded.receiver);
        let receiver = &guarded.receiver;
        Some(quote_spanned!(span=> ((&#support::mutation::Receiver(&#receiver)).note_change(), #guarded).1))
    }

    fn refuse_ref_mut(&mut self, pattern: &Pat, matched: &Expr) {
        let borrows = |binding: &syn::PatIdent| binding.by_ref.is_some() && binding.mutability.is_some();
        if self.is_in_variable(matched) && syntax::bound_by(pattern).iter().any(borrows) {
            self.errors.extend(refuse(pattern.span(), CHANGES_A_COPY));
        }
    }

    /// `place` with `whole` for its variable.
    fn place_within(&mut self, whole: &impl ToTokens, place: &Expr) -> TokenStream {
        match syntax::ungrouped(place) {
            Expr::Paren(inner) => self.place_within(whole, &inner.expr),
            Expr::Field(field) => {
                let (base, member) = (self.place_within(whole, &field.base), &field.member);
                quote_spanned!(place.span()=> #base.#member)
            }
            Expr::Index(item) => {
                let (base, index) = (self.place_within(whole, &item.expr), self.rewritten(&item.index));
                quote_spanned!(place.span()=> #base[#index])
            }
            _ => quote!(#whole),
        }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Option<TokenStream> {
        let ExprBinary { left, op, right, .. } = binary;
        let span = op.span();
        let support = support(span);
        if let Some(op) = syntax::without_assignment(*op) {
            return Some(self.assignment(left, Some(op), right));
        }
        if let Some(method) = syntax::comparison(*op, span) {
            let (left, right) = (self.rewritten(left), self.rewritten(right));
            return Some(match op {
                BinOp::Eq(_) | BinOp::Ne(_) => {
                    quote_spanned!(span=> #support::device::Equality::#method(&(#left), &(#right)))
                }
                _ => quote_spanned!(span=> #support::device::Order::#method(&(#left), &(#right))),
            });
        }
        match op {
            BinOp::And(_) | BinOp::Or(_) => {
                let (left, right, decided) = (
                    self.rewritten(left),
                    self.with_nesting(true, |this| this.rewritten(right)),
                    matches!(op, BinOp::Or(_)),
                );
                Some(
                    quote_spanned!(span=> __conditions::ShortCircuit::unless_decided(#left, #decided, || #right)),
                )
            }
            BinOp::Shl(_) | BinOp::Shr(_) if syntax::is_literal(left) && !syntax::is_literal(right) => {
                let (right, leftwards) = (self.rewritten(right), matches!(op, BinOp::Shl(_)));
                Some(quote_spanned!(span=> #support::device::Operand::shift(#right, #left, #leftwards)))
            }
            _ => None,
        }
    }

    fn branch(&mut self, branch: &ExprIf) -> TokenStream {
        let span = branch.if_token.span;
        let (condition, if_true) = (self.rewritten(&branch.cond), self.rewritten_block(&branch.then_branch));
        let if_false = branch.else_branch.as_ref().map_or(parse_quote!(()), |(_, arm)| self.rewritten(arm));
        quote_spanned!(span=> { __conditions::Condition::branch(#condition, || #if_true, || #if_false) })
    }

    fn kernel_loop(&mut self, span: Span, check: TokenStream, body: &Block) -> TokenStream {
        let body = self.with_nesting(true, |this| this.rewritten_block(body));
        let (end, next, support) = (hidden("end"), hidden("next"), support(span));
        quote_spanned!(span=> { #support::mutation::rounds(&|#end, #next| { _ = (#end, #next); #check #body }) })
    }
}

impl VisitMut for Rewriter {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_pat_mut(&mut self, pattern: &mut Pat) {
        for binding in syntax::bound_by(pattern) {
            self.bindings.bind(&binding.ident, false);
            self.mutable.push(binding.ident);
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let depth = self.bindings.depth();
        let original = std::mem::take(&mut block.stmts);
        for (index, mut statement) in original.iter().cloned().enumerate() {
            let mut declarations = Vec::new();
            match &mut statement {
                Stmt::Local(local) => {
                    local.init.iter().for_each(|init| self.refuse_ref_mut(&local.pat, &init.expr));
                    local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
                    self.note_mutable(&local.pat, &original[index]);
                    declarations = self.declare(&local.pat, &original[index + 1..]);
                }
                other => self.visit_stmt_mut(other),
            }
            block.stmts.push(statement);
            block.stmts.extend(declarations);
        }
        self.bindings.unwind(depth);
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        let depth = self.bindings.depth();
        visit_mut::visit_arm_mut(self, arm);
        self.bindings.unwind(depth);
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        if syntax::as_name(&field.expr).is_some_and(|name| self.bindings.is_variable(name) == Some(true)) {
            field.colon_token = Some(Default::default());
        }
        self.visit_expr_mut(&mut field.expr);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(replacement) = self.replacement(expr) {
            *expr = Expr::Verbatim(replacement);
            return;
        }
        let depth = self.bindings.depth();
        match expr {
            // A pattern's names are not in scope in the expression that it matches.
            Expr::Let(binding) => {
                self.refuse_ref_mut(&binding.pat, &binding.expr);
                self.visit_expr_mut(&mut binding.expr);
                return self.visit_pat_mut(&mut binding.pat);
            }
            Expr::ForLoop(looping) => {
                self.visit_expr_mut(&mut looping.expr);
                self.visit_pat_mut(&mut looping.pat);
                self.visit_block_mut(&mut looping.body);
            }
            Expr::Match(matching) => {
                matching.arms.iter().for_each(|arm| self.refuse_ref_mut(&arm.pat, &matching.expr));
                visit_mut::visit_expr_match_mut(self, matching);
            }
            Expr::MethodCall(call) if self.may_change_receiver(call) => {
                self.visit_place(&mut call.receiver);
                call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            }
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            Expr::Const(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        self.bindings.unwind(depth);
    }
}
