//! The traced expansion of `op!` and `#[operator]`, in which every value is traced.

use std::marker::PhantomData;

use crate::control::{Target, Var, escapable, unchecked_repeat};
use crate::counting::{Body, Counter};
use crate::op::capture::Loads;
use crate::op::slices::{Reads, begin_evaluation, end_evaluation, leave_if_failed};
pub use crate::value::element::Placeholder;
use crate::value::scalar::{Integer, Number, Scalar};
use crate::{Dev, Element, Op, Traced, Val};

/// What `#[operator]` adds to a function, as a type of the same name.
///
/// # Safety
///
/// `call` and `trace` keep the contract of [`Op`].
#[diagnostic::on_unimplemented(
    message = "an operator cannot call this function",
    label = "not marked `#[operator]`",
    note = "a GPU runs only what was traced: put `#[truewarp::operator]` on the function's definition"
)]
pub unsafe trait OperatorFunction {
    /// A tuple of elements and slices.
    type Arguments<'a>;
    type TracedArguments;
    type Output: Element;

    /// Uses the same constant of each function that this one calls. A GPU inlines every call and so cannot
    /// recurse, and this makes recursion a cycle that the compiler refuses.
    const MUST_NOT_RECURSE: ();

    fn call(arguments: Self::Arguments<'_>, reads: &Reads) -> Self::Output;
    #[track_caller]
    fn trace(arguments: Self::TracedArguments) -> Dev<Self::Output>;
}

/// Stands for a function that has no such type.
pub enum PlainFunction {}

/// Gives its arguments back. Its bounds give the closures of `op!` their types outside the `unsafe` block.
#[inline(always)]
pub fn parts<A, C, R, H, T>(captures: C, host: H, trace: T) -> (C, H, T)
where
    A: Element,
    C: Element,
    R: Element,
    H: Fn(C, A, &Reads) -> R,
    T: Fn(Dev<C>, Dev<A>) -> Dev<R>,
{
    const {
        assert!(
            scalars_in::<Dev<A>>() <= MAX_SCALARS && scalars_in::<Dev<R>>() <= MAX_SCALARS,
            "{}",
            TOO_LARGE
        )
    };
    (captures, host, trace)
}

/// A GPU's compiler takes each scalar on its own, and needs minutes for many more. The limit is checked when Rust
/// compiles the operator, so that it holds on the CPU too.
const MAX_SCALARS: usize = 8192;
const TOO_LARGE: &str = "an operator's parameters, its result, and the sum of the arrays that it makes or copies each \
                         have at most 8192 scalars: keep the data in a buffer, and capture that";

/// Every traced scalar has the same size.
const fn scalars_in<V>() -> usize {
    size_of::<V>() / size_of::<Val<u32>>()
}

/// The types of the values that an operator's body makes with `[item; N]` or copies with `let`, in nested pairs.
pub trait Locals {
    const SCALARS: usize;
}

impl Locals for () {
    const SCALARS: usize = 0;
}

impl<Rest: Locals, V> Locals for (Rest, PhantomData<V>) {
    const SCALARS: usize = Rest::SCALARS + scalars_in::<V>();
}

/// Gives `value` back, and its type to the marker.
#[inline(always)]
pub fn local<V>(_marker: PhantomData<V>, value: V) -> V {
    value
}

pub fn limit_locals<L: Locals>(_markers: L) {
    const { assert!(L::SCALARS <= MAX_SCALARS, "{}", TOO_LARGE) };
}

/// An operator that another one calls, tied to the one type of arguments that it is called with.
pub struct Callee<O, A>(O, PhantomData<fn(A)>);

impl<O: Copy, A> Clone for Callee<O, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O: Copy, A> Copy for Callee<O, A> {}

impl<A: Element, O: Op<A>> Callee<O, A> {
    #[inline(always)]
    pub fn new(op: O) -> Self {
        Callee(op, PhantomData)
    }

    #[inline(always)]
    pub fn captures(self) -> O::Captures {
        self.0.captures()
    }

    #[inline(always)]
    pub fn call(self, arguments: A, reads: &Reads) -> O::Output {
        self.0.call_within(arguments, reads)
    }

    pub fn trace((callee, captures): (Self, Dev<O::Captures>), arguments: Dev<A>) -> Dev<O::Output> {
        callee.0.trace(captures, arguments)
    }
}

impl<A: Element, O: Op<A>> Loads for Callee<O, A> {
    const BYTES: usize = O::LOADED;
    const BORROWS: bool = O::BORROWS;

    fn check_on_host(&self) {
        self.0.check_on_host();
    }
}

/// The traced form of an `#[operator]` function, which a kernel may call too.
#[track_caller]
pub fn traced_function<R>(name: &'static str, body: impl FnOnce() -> R) -> R {
    let is_outermost = begin_evaluation();
    let result = crate::record::inlined(name, body);
    if is_outermost {
        end_evaluation();
    }
    result
}

/// Gives the one error for a field of a derived struct that is not an element.
pub fn require_element<T: Element>() {}

/// A twin of the type that `literal` gives. It is never called.
pub fn twin_like<T: Element>(_literal: impl FnOnce() -> T) -> Dev<T> {
    Placeholder::placeholder()
}

pub fn host_like<V: Placeholder>(_twin: V) -> V::Host {
    unreachable!("only `twin_like` is given this, for its type")
}

#[track_caller]
pub fn branch<V: Traced>(
    condition: Val<bool>,
    if_true: impl FnOnce() -> V,
    if_false: impl FnOnce() -> V,
) -> V {
    crate::if_else(condition, if_true, if_false)
}

/// Where `return` leaves its value and goes.
#[derive(Clone, Copy)]
pub struct Exit<V> {
    result: Var<V>,
    end: Target,
}

impl<V: Placeholder + Copy> Exit<V> {
    pub fn around(body: impl FnOnce(Exit<V>) -> V) -> V {
        let result = Var::new(V::placeholder());
        escapable(|end| result.set(body(Exit { result, end })));
        result.get()
    }

    #[track_caller]
    pub fn leave(self, value: V) {
        self.result.set(value);
        self.end.jump();
    }
}

/// Runs a loop's body, which gets the targets of `break` and `continue`.
#[track_caller]
pub fn rounds(body: impl FnOnce(Target, Target)) {
    unchecked_repeat(|end| {
        escapable(|next| body(end, next));
        leave_if_failed(end);
    });
}

#[track_caller]
pub fn for_range<T: Integer>(counter: Counter<T>, body: Body<T>) {
    counter.unrolled_if_better(body, leave_if_failed);
}

#[track_caller]
pub fn equal<V: Traced>(a: V, b: V) -> Val<bool> {
    a.equals(&b)
}

/// The `From` bound gives a literal the type that it has on the host.
#[track_caller]
pub fn from<U: Number + From<T>, T: Scalar>(value: Val<T>) -> Val<U> {
    value.cast()
}

/// The derive implements this for a traced twin, so that `Deref` cannot be: through it, reading a
/// field in an operator would run any code at all.
pub trait MustNotDeref {}

impl<T: std::ops::Deref> MustNotDeref for T {}
