//! Work on one item that writes memory.
//!
//! An algorithm may evaluate an [`Op`] twice or not at all, so a write cannot be one. An [`Effect`] fits in no
//! view. Only unsafe consumers take it, such as [`View::for_each`](crate::View::for_each), and they run it
//! exactly once for each item.

use std::marker::PhantomData;

use crate::kernel::{Dev, DevicePtr, Ptr, Val, when};
use crate::view::{Memory, Storage};
use crate::{Element, Op};

/// A function of an item that may write memory, on every device. The function that makes one says what running
/// it needs. As with an operator, what `trace` records depends on the type alone.
pub(crate) trait Effect<T: Element>: Copy + Send + Sync {
    type Output: Element;
    type Captures: Element;

    fn captures(&self) -> Self::Captures;

    /// # Safety
    ///
    /// The effect's memory is on the CPU, and what its maker asks for holds.
    unsafe fn run(&self, item: T) -> Self::Output;

    fn trace(&self, captures: Dev<Self::Captures>, item: Dev<T>) -> Dev<Self::Output>;

    /// This effect, and then `op` of its result.
    fn map<O: Op<(Self::Output,)>>(self, op: O) -> impl Effect<T, Output = O::Output> {
        from_forms(
            (self.captures(), op.captures()),
            // SAFETY: passed on to whoever runs the result.
            #[inline(always)]
            move |_, item: T| op.call((unsafe { self.run(item) },)),
            move |(own, of_op): Dev<(Self::Captures, O::Captures)>, item| {
                op.trace(of_op, (self.trace(own, item),))
            },
        )
    }

    /// This effect, of what `op` makes of an item.
    fn after<U: Element, O: Op<(U,), Output = T>>(self, op: O) -> impl Effect<U, Output = Self::Output> {
        from_forms(
            (self.captures(), op.captures()),
            // SAFETY: passed on to whoever runs the result.
            #[inline(always)]
            move |_, item: U| unsafe { self.run(op.call((item,))) },
            move |(own, of_op): Dev<(Self::Captures, O::Captures)>, item| {
                self.trace(own, op.trace(of_op, (item,)))
            },
        )
    }

    /// Takes an item with a flag, and runs this effect if that is set.
    fn if_flagged(self) -> impl Effect<(T, bool), Output = ()> {
        from_forms(
            self.captures(),
            #[inline(always)]
            move |_, (item, is_wanted): (T, bool)| {
                if is_wanted {
                    // SAFETY: passed on to whoever runs the result.
                    unsafe { self.run(item) };
                }
            },
            move |captures, (item, is_wanted): (Dev<T>, Val<bool>)| {
                when(is_wanted, || _ = self.trace(captures, item))
            },
        )
    }

    /// Takes an item after an index, and [stores](store) this effect's result there.
    fn stored_in(self, output: DevicePtr<Self::Output>) -> impl Effect<(u64, T), Output = Self::Output> {
        let store = store(output);
        from_forms(
            (self.captures(), store.captures()),
            // SAFETY: passed on to whoever runs the result.
            #[inline(always)]
            move |_, (index, item): (u64, T)| unsafe { store.run((index, self.run(item))) },
            move |(own, of_store), (index, item): (Val<u64>, Dev<T>)| {
                store.trace(of_store, (index, self.trace(own, item)))
            },
        )
    }
}

/// The effect with this form on the host and this one in a kernel. `host` is called only by [`Effect::run`], so
/// it may rely on what the effect's maker asks for.
pub(crate) fn from_forms<T, C, R, H, K>(captures: C, host: H, kernel: K) -> Forms<T, C, H, K>
where
    T: Element,
    C: Element,
    R: Element,
    H: Fn(C, T) -> R,
    K: Fn(Dev<C>, Dev<T>) -> Dev<R>,
{
    Forms { captures, host, kernel, item: PhantomData }
}

#[derive(Clone, Copy)]
pub(crate) struct Forms<T, C, H, K> {
    captures: C,
    host: H,
    kernel: K,
    item: PhantomData<T>,
}

impl<T, C, R, H, K> Effect<T> for Forms<T, C, H, K>
where
    T: Element,
    C: Element,
    R: Element,
    H: Fn(C, T) -> R + Copy + Send + Sync,
    K: Fn(Dev<C>, Dev<T>) -> Dev<R> + Copy + Send + Sync,
{
    type Output = R;
    type Captures = C;

    fn captures(&self) -> C {
        self.captures
    }

    #[inline(always)]
    unsafe fn run(&self, item: T) -> R {
        (self.host)(self.captures, item)
    }

    fn trace(&self, captures: Dev<C>, item: Dev<T>) -> Dev<R> {
        (self.kernel)(captures, item)
    }
}

/// Writes an item at an index of `output`, and gives the item back.
///
/// Each index must lie within `output` and come once, while the caller may write it.
pub(crate) fn store<T: Element>(output: DevicePtr<T>) -> impl Effect<(u64, T), Output = T> {
    from_forms(
        output,
        #[inline(always)]
        |output, (index, item): (u64, T)| {
            // SAFETY: passed on to whoever runs the effect.
            unsafe { Memory::new(output).set(index as usize, item) };
            item
        },
        |output: Ptr<T>, (index, item)| {
            output.at(index).store(item);
            item
        },
    )
}
