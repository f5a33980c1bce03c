//! Operators: functions that run both as plain Rust and inside kernels.

pub mod capture;
pub mod slices;

use std::fmt;
use std::marker::PhantomData;

use self::capture::Loads;
use self::slices::{Reads, begin_evaluation, end_evaluation};
use crate::{Dev, Element};

/// A function of the tuple `Args` that every device can run. Make one with [`op!`](crate::op!).
///
/// # Safety
///
/// Algorithms evaluate an operator any number of times, in any order, and find its kernels by its type. So:
///
/// - `call` and `trace` compute the same function of the captures and the arguments.
/// - Neither writes memory or synchronises. They may read memory that stays valid and unchanged for as long
///   as an algorithm can run the operator.
/// - What `trace` records depends on the type alone.
#[diagnostic::on_unimplemented(
    message = "this is not an operator that takes `{Args}`",
    label = "expected an operator",
    note = "a plain closure cannot run on a GPU: wrap it as `op!(|x: T| ...)`",
    note = "its parameters must have exactly the items' types, and a zipped item is one tuple: `op!(|(index, x): (u64, f32)| ...)`"
)]
pub unsafe trait Op<Args: Element>: Copy + Send + Sync {
    /// What it returns.
    type Output: Element;
    /// The values that it captures. They become kernel arguments, so changing them compiles nothing.
    type Captures: Element;

    /// Whether its two arguments may be swapped, which lets a reduction reorder items.
    const COMMUTATIVE: bool = false;
    /// Whether it may be run on padding whose result is thrown away. Only built-in operators say so.
    #[doc(hidden)]
    const MAY_SEE_PADDING: bool = false;
    /// Whether it is the built-in addition of 16-bit floats, whose totals algorithms keep as `f32`.
    #[doc(hidden)]
    const ADDS_HALVES: bool = false;
    /// Which built-in operator it is, for algorithms that have a faster way for some.
    #[doc(hidden)]
    const BUILT_IN: Option<BuiltIn> = None;

    /// The bytes that it loads for one item, as far as is known.
    #[doc(hidden)]
    const LOADED: usize = 0;
    /// Whether it is known to borrow slices.
    #[doc(hidden)]
    const BORROWS: bool = false;

    /// Reports each slice that the host cannot read, as running it would.
    #[doc(hidden)]
    fn check_on_host(&self) {}

    /// The captured values.
    fn captures(&self) -> Self::Captures;
    /// Runs it on the host.
    ///
    /// # Panics
    ///
    /// If it reads a captured slice with a bad index, or one that is not on the CPU. In an algorithm those are errors.
    fn call(&self, arguments: Args) -> Self::Output;
    /// Runs it as a part of another operator, whose loops must end if it meets a bad index.
    #[doc(hidden)]
    #[inline(always)]
    fn call_within(&self, arguments: Args, _reads: &Reads) -> Self::Output {
        self.call(arguments)
    }
    /// Records it in a kernel.
    fn trace(&self, captures: Dev<Self::Captures>, arguments: Dev<Args>) -> Dev<Self::Output>;
}

/// What [`op!`](crate::op!) makes: one body, expanded twice.
pub struct Closure<Args, Captures, Host, Trace, Held = ()> {
    captures: Captures,
    host: Host,
    trace: Trace,
    held: Held,
    arguments: PhantomData<fn(Args)>,
}

impl<A, C: Copy, H: Copy, T: Copy, L: Copy> Clone for Closure<A, C, H, T, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, C: Copy, H: Copy, T: Copy, L: Copy> Copy for Closure<A, C, H, T, L> {}

impl<A, C, H, T, L> fmt::Debug for Closure<A, C, H, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closure").finish_non_exhaustive()
    }
}

impl<A, C, H, T> Closure<A, C, H, T> {
    /// An operator from its captures and its two forms.
    ///
    /// # Safety
    ///
    /// `host` and `trace` keep the contract of [`Op`], as its `call` and `trace`.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_parts<R>(captures: C, host: H, trace: T) -> Self
    where
        A: Element,
        C: Element,
        R: Element,
        H: Fn(C, A, &Reads) -> R,
        T: Fn(Dev<C>, Dev<A>) -> Dev<R>,
    {
        Closure { captures, host, trace, held: (), arguments: PhantomData }
    }

    /// Refuses to compile if the body holds anything but its callees and what it borrows, since the first kernel traced would keep
    /// that value and be found again for others.
    #[doc(hidden)]
    #[inline(always)]
    pub fn without_hidden_state<Held>(self, held: Held) -> Closure<A, C, H, T, Held> {
        const {
            assert!(
                size_of::<H>() == size_of::<Held>() && size_of::<T>() == size_of::<Held>(),
                "this operator uses two different values of one name: rename one"
            );
        }
        Closure { captures: self.captures, host: self.host, trace: self.trace, held, arguments: PhantomData }
    }
}

// SAFETY: the caller of `from_parts` vouches for both closures.
unsafe impl<A, C, R, H, T, L: Loads + Copy + Send + Sync> Op<A> for Closure<A, C, H, T, L>
where
    A: Element,
    C: Element,
    R: Element,
    H: Fn(C, A, &Reads) -> R + Copy + Send + Sync,
    T: Fn(Dev<C>, Dev<A>) -> Dev<R> + Copy + Send + Sync,
{
    type Output = R;
    type Captures = C;

    const LOADED: usize = L::BYTES;
    const BORROWS: bool = L::BORROWS;

    fn check_on_host(&self) {
        self.held.check_on_host();
    }

    fn captures(&self) -> C {
        self.captures
    }

    #[inline(always)]
    fn call(&self, arguments: A) -> R {
        (self.host)(self.captures, arguments, &Reads::new())
    }

    #[inline(always)]
    fn call_within(&self, arguments: A, reads: &Reads) -> R {
        (self.host)(self.captures, arguments, reads)
    }

    fn trace(&self, captures: Dev<C>, arguments: Dev<A>) -> Dev<R> {
        let is_outermost = begin_evaluation();
        let result = (self.trace)(captures, arguments);
        if is_outermost {
            end_evaluation();
        }
        result
    }
}

/// The built-in operators on two scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants name their operators")]
pub enum BuiltIn {
    Add,
    Subtract,
    Multiply,
    Min,
    Max,
}

/// Declares that an operator's two arguments may be swapped, so that reductions can reorder items.
///
/// The result is still the same on every run.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<O>(pub O);

// SAFETY: it computes what `O` computes.
unsafe impl<T: Element, O: Op<(T, T)>> Op<(T, T)> for Commutative<O> {
    type Output = O::Output;
    type Captures = O::Captures;

    const COMMUTATIVE: bool = true;
    const MAY_SEE_PADDING: bool = O::MAY_SEE_PADDING;
    const ADDS_HALVES: bool = O::ADDS_HALVES;
    const LOADED: usize = O::LOADED;
    const BORROWS: bool = O::BORROWS;

    fn check_on_host(&self) {
        self.0.check_on_host();
    }
    const BUILT_IN: Option<BuiltIn> = O::BUILT_IN;

    fn captures(&self) -> O::Captures {
        self.0.captures()
    }

    #[inline(always)]
    fn call(&self, arguments: (T, T)) -> O::Output {
        self.0.call(arguments)
    }

    #[inline(always)]
    fn call_within(&self, arguments: (T, T), reads: &Reads) -> O::Output {
        self.0.call_within(arguments, reads)
    }

    fn trace(&self, captures: Dev<O::Captures>, arguments: Dev<(T, T)>) -> Dev<O::Output> {
        self.0.trace(captures, arguments)
    }
}
