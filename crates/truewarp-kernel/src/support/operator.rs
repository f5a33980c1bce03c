//! The traced expansion of `op!` and `#[operator]`, in which every value is traced.

use std::marker::PhantomData;

use crate::control::{Target, Var, escapable, repeat};
use crate::memory::layout::load_from_arguments;
use crate::scalar::{Integer, Number, Scalar};
use crate::{Dev, Element, Op, Traced, Val, select, when};

/// A loop with constant bounds and up to this many rounds is unrolled.
const MAX_UNROLLED: u32 = 16;
/// In an array of up to this many items, selecting one is as fast as loading it.
const MAX_SELECTED: usize = 32;
/// Tracing takes time and stack for each captured scalar, and every launch copies them.
const MAX_CAPTURE_BYTES: usize = 16 << 10;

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
    type Arguments: Element;
    type Output: Element;

    /// Uses the same constant of each function that this one calls. A GPU inlines every call and so cannot
    /// recurse, and this makes recursion a cycle that the compiler refuses.
    const MUST_NOT_RECURSE: ();

    fn call(arguments: Self::Arguments) -> Self::Output;
    #[track_caller]
    fn trace(arguments: Dev<Self::Arguments>) -> Dev<Self::Output>;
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
    H: Fn(C, A) -> R,
    T: Fn(Dev<C>, Dev<A>) -> Dev<R>,
{
    (captures, host, trace)
}

/// Refuses to compile, for any device, an operator whose captured values are too large for a GPU.
#[inline(always)]
pub fn within_limit<C>(values: C) -> C {
    const {
        assert!(
            size_of::<C>() <= MAX_CAPTURE_BYTES,
            "an operator captures at most 16 KiB: upload a larger table, and `gather` from it"
        );
    }
    values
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
    pub fn call(self, arguments: A) -> O::Output {
        self.0.call(arguments)
    }

    pub fn trace((callee, captures): (Self, Dev<O::Captures>), arguments: Dev<A>) -> Dev<O::Output> {
        callee.0.trace(captures, arguments)
    }
}

/// An element that an operator copies. For anything else `Copied` is unknown, so that the compiler
/// reports the capture and nothing that follows from it.
#[diagnostic::on_unimplemented(
    message = "an operator cannot capture a `{Self}`",
    label = "not an element",
    note = "elements are numbers, `bool`, tuples and arrays of elements, and structs with `#[derive(Element)]`",
    note = "an operator copies what it captures: to read a buffer, `zip` or `gather` it"
)]
pub trait Capture<Route> {
    type Copied;

    fn copied(value: &Self) -> Self::Copied;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Capture<()> for T {
    type Copied = T;

    #[inline(always)]
    fn copied(value: &T) -> T {
        *value
    }
}

/// Nothing implements this.
pub trait Impossible: Copy {}

// Were the impl above alone, the compiler would take its `Copied` even where its bound fails.
#[diagnostic::do_not_recommend]
impl<T: Impossible> Capture<bool> for T {
    type Copied = T;

    fn copied(value: &T) -> T {
        *value
    }
}

/// Gives the one error for a field of a derived struct that is not an element.
pub fn require_element<T: Element>() {}

/// A traced value that can be made from nothing, to stand where a jump has already left.
pub trait Placeholder: Traced {
    /// The element whose twin this is.
    type Host;

    fn placeholder() -> Self;
}

impl<T: crate::scalar::Primitive> Placeholder for Val<T> {
    type Host = T;

    fn placeholder() -> Self {
        Val::new(T::default())
    }
}

impl<T: Element> Placeholder for crate::Ptr<T> {
    type Host = crate::DevicePtr<T>;

    fn placeholder() -> Self {
        crate::DevicePtr::zeroed().constant()
    }
}

impl<V: Placeholder, const N: usize> Placeholder for [V; N] {
    type Host = [V::Host; N];

    fn placeholder() -> Self {
        std::array::from_fn(|_| V::placeholder())
    }
}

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
    repeat(|end| escapable(|next| body(end, next)));
}

#[track_caller]
pub fn for_range<T: Integer>(
    start: Val<T>,
    end: Val<T>,
    inclusive: bool,
    body: impl Fn(Val<T>, Target, Target),
) {
    let within = |index: Val<T>| if inclusive { index.le(end) } else { index.lt(end) };
    let one = Val::new(1u8).cast::<T>();
    let span = (end.cast::<i128>() - start.cast::<i128>()).as_constant();
    if let Some(span @ 0..) =
        span.filter(|&span| span <= MAX_UNROLLED.into() && start.le(end).as_constant() == Some(true))
    {
        let index = |round: i128| start + Val::new(round).cast::<T>();
        return escapable(|stop| {
            (0..span + i128::from(inclusive))
                .for_each(|round| escapable(|next| body(index(round), stop, next)));
        });
    }
    let counter = Var::new(start);
    repeat(|stop| {
        let index = counter.get();
        when(!within(index), || stop.jump());
        escapable(|next| body(index, stop, next));
        if inclusive {
            // The counter would wrap if the range ends at the type's maximum.
            when(index.eq(end), || stop.jump());
        }
        counter.set(index + one);
    });
}

/// Registers cannot be indexed, so this selects, unless it can load from a long captured array. An index past the end means the last item.
#[track_caller]
pub fn item<V: Traced + Copy, const N: usize>(array: [V; N], index: Val<usize>) -> V {
    if N > MAX_SELECTED
        && let Some(item) = load_from_arguments(&array, index)
    {
        return item;
    }
    (0..N - 1).fold(array[N - 1], |found, position| select(index.eq(position), array[position], found))
}

#[track_caller]
pub fn with_item<V: Traced + Copy, const N: usize>(array: [V; N], index: Val<usize>, value: V) -> [V; N] {
    let index = index.min(N - 1);
    std::array::from_fn(|position| select(index.eq(position), value, array[position]))
}

#[track_caller]
pub fn equal<V: Traced>(a: V, b: V) -> Val<bool> {
    a.equals(&b)
}

pub fn length<V, const N: usize>(_array: [V; N]) -> Val<usize> {
    Val::new(N)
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
