//! Conversions of many `f16` at once. The compiler does not vectorise that type's own.

#[cfg(target_arch = "x86_64")]
use std::mem::transmute;

use super::vectorized;
use crate::f16;

/// The `f16` with these bits. It takes no branch, and no arithmetic on subnormals, which is slow.
#[inline(always)]
pub(crate) fn to_f32(bits: u16) -> f32 {
    const EXPONENT_ONE: u32 = 1 << 23;
    /// The difference between the two exponent biases.
    const REBIAS: u32 = (127 - 15) * EXPONENT_ONE;
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    let subnormal = f32::from_bits(magnitude + REBIAS + EXPONENT_ONE) - f32::from_bits(REBIAS + EXPONENT_ONE);
    let normal = magnitude + if magnitude >= 31 * EXPONENT_ONE { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if magnitude < EXPONENT_ONE { subnormal.to_bits() } else { normal })
}

/// Whether the processor has instructions for these conversions.
#[inline(always)]
pub(crate) fn has_conversions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::is_x86_feature_detected!("f16c");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// [`to_f32`] of each. Call it in [`vectorized`] code.
///
/// # Safety
///
/// If `is_native`, the processor [has the instructions](has_conversions).
#[inline(always)]
pub(crate) unsafe fn eight_to_f32(bits: &[u16; 8], is_native: bool) -> [f32; 8] {
    #[cfg(target_arch = "x86_64")]
    if is_native {
        use std::arch::x86_64::*;
        // SAFETY: the caller vouches for the instruction, and any bits make a register or a float.
        return unsafe {
            transmute::<__m256, [f32; 8]>(_mm256_cvtph_ps(transmute::<[u16; 8], __m128i>(*bits)))
        };
    }
    let _ = is_native;
    bits.map(to_f32)
}

/// # Safety
///
/// `to` has room for as many items as `from` has.
pub(crate) unsafe fn widen(from: &[u16], to: *mut f32) {
    let ((eights, rest), is_native) = (from.as_chunks::<8>(), has_conversions());
    vectorized(
        #[inline(always)]
        // SAFETY: the caller vouches for the room.
        move || unsafe {
            for (index, eight) in eights.iter().enumerate() {
                to.cast::<[f32; 8]>().add(index).write(eight_to_f32(eight, is_native));
            }
            for (index, &bits) in rest.iter().enumerate() {
                to.add(8 * eights.len() + index).write(to_f32(bits));
            }
        },
    );
}

/// Rounds to the nearest, and ties to even.
///
/// # Safety
///
/// As for [`widen`].
pub(crate) unsafe fn round(from: &[f32], to: *mut f16) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if has_conversions() {
        use std::arch::x86_64::*;
        #[target_feature(enable = "f16c")]
        unsafe fn by_eights(from: &[[f32; 8]], to: *mut f16) {
            for (index, eight) in from.iter().enumerate() {
                // SAFETY: both arrays hold these eight items.
                unsafe {
                    let rounded =
                        _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(eight.as_ptr()));
                    _mm_storeu_si128(to.add(8 * index).cast(), rounded);
                }
            }
        }
        // SAFETY: the processor has the instructions, and the caller vouches for the room.
        unsafe { by_eights(from.as_chunks().0, to) };
        done = from.len() / 8 * 8;
    }
    // SAFETY: the caller vouches for the room.
    (done..from.len()).for_each(|index| unsafe { to.add(index).write(f16::from_f32(from[index])) });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_converts_both_ways() {
        let halves: Vec<_> = (3..=u16::MAX).chain(0..6).map(f16::from_bits).collect();
        let (mut wide, mut back) = (vec![0.0; halves.len()], vec![f16::ZERO; halves.len()]);
        // SAFETY: all three are equally long.
        unsafe {
            widen(&halves.iter().map(|half| half.to_bits()).collect::<Vec<_>>(), wide.as_mut_ptr());
            round(&wide, back.as_mut_ptr());
        }
        for ((half, wide), back) in halves.into_iter().zip(wide).zip(back) {
            for found in [to_f32(half.to_bits()), wide, back.to_f32()] {
                assert!(
                    found.to_bits() == half.to_f32().to_bits() || found.is_nan() && half.is_nan(),
                    "{half}"
                );
            }
        }
    }
}
