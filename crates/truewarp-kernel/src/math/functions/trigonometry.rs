//! Circular functions and their inverses. An angle is reduced to `n` quarter turns and a rest `|r| <= π/4`.

use super::*;

const WORD: u32 = Bits::BITS;

/// `n` and `r` by Cody and Waite's method, for an angle below `LARGE_ANGLE`.
#[operator]
fn reduced_small(a: F) -> (Bits, Pair) {
    const WITHOUT_BIAS: F = 1.5 / F::EPSILON;
    let biased = a.mul_add(1.0 / HALF_PI.0, WITHOUT_BIAS);
    let n = biased - WITHOUT_BIAS;
    let (product, product_error) = two_product(n, -HALF_PI.1);
    let (r, error) = two_sum(n.mul_add(-HALF_PI.0, a), product);
    (biased.to_bits(), (r, error + n.mul_add(-HALF_PI.2, product_error)))
}

/// The word of `TWO_OVER_PI` that starts `shift` bits into word `index`.
#[operator]
fn window(index: usize, shift: u32) -> TwoWords {
    ((TWO_OVER_PI[index] << shift) | (TWO_OVER_PI[index + 1] >> 1 >> (WORD - 1 - shift))) as TwoWords
}

/// `n` and `r` by Payne and Hanek's method: earlier bits of 2/π give whole turns, and later ones too little.
#[operator]
fn reduced_large(a: F) -> (Bits, Pair) {
    const UNIT: F = two_to_the(-2 * WORD as i32);
    let digits = ((a.to_bits() & FRACTION_MASK) | (1 << FRACTION_BITS)) as TwoWords;
    let start = (a.to_bits() >> FRACTION_BITS) as u32 + WORD - 2 - BIAS as u32 - FRACTION_BITS;
    let (index, shift) = ((start / WORD) as usize, start % WORD);
    let turns = ((digits * window(index, shift)) << WORD)
        + digits * window(index + 1, shift)
        + ((digits * window(index + 2, shift)) >> WORD);
    let n = (((turns >> (2 * WORD - 3)) as Bits) + 1) >> 1;

    // What is left is a signed fraction of a quarter turn. Each of these three parts of it fits a float.
    let fraction = turns << 2;
    let high = ((fraction >> WORD) as SignedBits & !0xfff) as F * (1.0 + Bits::MAX as F);
    let middle = ((fraction >> 24) as Bits & (Bits::MAX >> 12)) as F * 16777216.0;
    let low = (fraction as Bits & 0xff_ffff) as F;
    (n, multiply_pairs(add_pairs(two_sum(high, middle), (low, 0.0)), (HALF_PI.0 * UNIT, HALF_PI.1 * UNIT)))
}

/// `n`, and the sine and cosine of `r`, for the magnitude of `x`.
#[operator]
fn quadrant_sin_cos(x: F) -> (Bits, Pair, Pair) {
    let a = x.abs();
    let (n, (r, low)) = if (a >= LARGE_ANGLE) & a.is_finite() { reduced_large(a) } else { reduced_small(a) };
    let (square, square_error) = two_product(r, r);
    let parabola = square.mul_add(-0.5, 1.0);
    let lost = r.mul_add(-low, square_error.mul_add(-0.5, square.mul_add(-0.5, 1.0 - parabola)));
    let sine = fast_two_sum(r, (r * square).mul_add(sin_tail(square), low * parabola));
    (n, sine, fast_two_sum(parabola, (square * square).mul_add(cos_tail(square), lost)))
}

/// `x`, negated if the top bit of `sign` is set.
#[operator]
fn flipped(x: F, sign: Bits) -> F {
    from_bits(x.to_bits() ^ (sign & (1 << (WORD - 1))))
}

#[operator]
pub(crate) fn sin_cos(x: F) -> (F, F) {
    let (n, (sine, _), (cosine, _)) = quadrant_sin_cos(x);
    let (sine, cosine) = if n & 1 == 0 { (sine, cosine) } else { (cosine, sine) };
    (flipped(sine, (n << (WORD - 2)) ^ x.to_bits()), flipped(cosine, (n + 1) << (WORD - 2)))
}

#[operator]
pub(crate) fn sin(x: F) -> F {
    sin_cos(x).0
}

#[operator]
pub(crate) fn cos(x: F) -> F {
    sin_cos(x).1
}

#[operator]
pub(crate) fn tan(x: F) -> F {
    let (n, sine, cosine) = quadrant_sin_cos(x);
    let (above, below) = if n & 1 == 0 { (sine, cosine) } else { (cosine, sine) };
    flipped(rounded(divide_pairs(above, below)), (n << (WORD - 1)) ^ x.to_bits())
}

/// Two independent normal numbers from two words of random bits, by Box and Muller's method.
#[operator]
pub(crate) fn box_muller(for_radius: Bits, for_angle: Bits) -> [F; 2] {
    const UNIT: F = two_to_the(-(WORD as i32));
    let radius = (-2.0 * ln_of_normal((for_radius as F).mul_add(UNIT, 0.5 * UNIT))).sqrt();
    // The two low bits choose the quadrant, so the angle needs no reduction.
    let r = ((for_angle & !3 | 2) as SignedBits) as F * (HALF_PI.0 * UNIT);
    let (square, radius) = (r * r, flipped(radius, for_angle << (WORD - 1)));
    let sine = (r * square).mul_add(sin_tail(square), r) * radius;
    let cosine = cos_tail(square).mul_add(square, -0.5).mul_add(square, 1.0) * radius;
    if for_angle & 2 == 0 { [sine, cosine] } else { [cosine, sine] }
}

/// The angle of the point `(x, y)`, or of `(-x, y)` if `is_left`, where neither is negative.
#[operator]
fn angle(y: Pair, x: Pair, is_left: bool) -> F {
    let is_steep = y.0 > x.0;
    let (small, large) = if is_steep { (x, y) } else { (y, x) };
    let (q, correction) = divide_pairs(small, large);
    let q = if small.0 == F::INFINITY { large.0.clamp(0.0, 1.0) } else { q };
    let q = if small.0 + large.0 == 0.0 { 0.0 } else { q };
    let square = q * q;
    // The derivative is 1 / (1 + q^2), and a correction needs only its first digit.
    let tail =
        (q * square).mul_add(atan_tail(square), finite_or_zero(correction) * square.mul_add(-0.5, 1.0));

    let level = if is_left { 2.0 } else { 0.0 };
    let quarter_turns: F = if is_steep { 1.0 } else { level };
    let (q, tail) = if is_steep == is_left { (q, tail) } else { (-q, -tail) };
    let (sum, error) = fast_two_sum(quarter_turns * HALF_PI.0, q);
    sum + (quarter_turns.mul_add(HALF_PI.1, error) + tail)
}

#[operator]
pub(crate) fn atan2(y: F, x: F) -> F {
    angle((y.abs(), 0.0), (x.abs(), 0.0), x.is_sign_negative()).copysign(y)
}

#[operator]
pub(crate) fn atan(x: F) -> F {
    atan2(x, 1.0)
}

/// `sqrt(1 - x^2)`.
#[operator]
fn other_leg(x: F) -> Pair {
    sqrt_of_pair(add_pairs((1.0, 0.0), two_product(x, -x)))
}

#[operator]
pub(crate) fn asin(x: F) -> F {
    angle((x.abs(), 0.0), other_leg(x), false).copysign(x)
}

#[operator]
pub(crate) fn acos(x: F) -> F {
    angle(other_leg(x), (x.abs(), 0.0), x < 0.0)
}
