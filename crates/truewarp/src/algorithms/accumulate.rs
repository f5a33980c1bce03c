//! Sums of 16-bit floats, which would stall at 256 or 2,048 ones in their own type.
//!
//! Where `O::ADDS_HALVES` holds, an algorithm maps its items through [`Widen`], adds them as `f32`, and passes each
//! result through [`Round`]. Both take any element, so that generic code can name them in such a branch.

use std::marker::PhantomData;
use std::mem::transmute_copy;

use super::only_scalar;
use crate::kernel::Primitive;
use crate::kernel::packed::{pack, unpack};
use crate::kernel::{Dev, Val};
use crate::view::{Map, Memory};
use crate::{Element, Op, bf16, f16};

/// Takes a 16-bit float to `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Widen;

/// Takes an `f32` to the nearest `T`, a 16-bit float.
#[derive(Clone, Copy)]
pub(crate) struct Round<T>(PhantomData<T>);

impl<T> Round<T> {
    pub const NEAREST: Round<T> = Round(PhantomData);
}

#[inline(always)]
fn is_bf16<T: Element>() -> bool {
    let kind = only_scalar::<T>();
    assert!(kind.is_some_and(|kind| kind.is_half()), "only 16-bit floats are added in another type");
    kind == Some(bf16::KIND)
}

// SAFETY: both forms are the same cast.
unsafe impl<T: Element> Op<(T,)> for Widen {
    type Output = f32;
    type Captures = ();

    fn captures(&self) {}

    #[inline(always)]
    fn call(&self, (item,): (T,)) -> f32 {
        let is_bf16 = is_bf16::<T>();
        // SAFETY: that checked that `T` is a 16-bit float.
        let bits: u16 = unsafe { transmute_copy(&item) };
        if is_bf16 { f32::from_bits(u32::from(bits) << 16) } else { crate::cpu::halves::to_f32(bits) }
    }

    fn trace(&self, (): (), (item,): (Dev<T>,)) -> Val<f32> {
        let words = pack::<T>(item);
        if is_bf16::<T>() { unpack::<bf16>(&words).cast() } else { unpack::<f16>(&words).cast() }
    }
}

// SAFETY: both forms are the same cast.
unsafe impl<T: Element> Op<(f32,)> for Round<T> {
    type Output = T;
    type Captures = ();

    fn captures(&self) {}

    #[inline(always)]
    fn call(&self, (total,): (f32,)) -> T {
        let bits =
            if is_bf16::<T>() { bf16::from_f32(total).to_bits() } else { f16::from_f32(total).to_bits() };
        // SAFETY: `is_bf16` checked that `T` is a 16-bit float, for which any bits are valid.
        unsafe { transmute_copy(&bits) }
    }

    fn trace(&self, (): (), (total,): (Val<f32>,)) -> Dev<T> {
        unpack::<T>(&if is_bf16::<T>() { pack::<bf16>(total.cast()) } else { pack::<f16>(total.cast()) })
    }
}

impl<T: Element> crate::types::Unborrowed for Map<Memory<T>, Widen> {}
