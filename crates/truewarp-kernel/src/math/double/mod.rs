//! The functions for `f64`. `single` explains the constants.

#[path = "../functions/mod.rs"]
mod functions;
mod polynomials;

pub(crate) use functions::*;

type F = f64;
type Bits = u64;
type SignedBits = i64;
type TwoWords = u128;

const EXP_RANGE: (F, F) = (-746.0, 711.0);
const EXP_SATURATES: F = 40.0;
const ERF_SATURATES: F = 6.0;
const LARGE_ANGLE: F = (1u64 << 40) as F;
const HYPOT_POWERS: (i32, i32) = (400, 600);

const LN_2: Pair = (std::f64::consts::LN_2, 2.3190468138462996e-17);
const LOG2_E: Pair = (std::f64::consts::LOG2_E, 2.0355273740931033e-17);
const LOG10_E: Pair = (std::f64::consts::LOG10_E, 1.098319650216765e-17);
const TWO_THIRDS: Pair = (2.0 / 3.0, 3.700743415417188e-17);
const HALF_PI: (F, F, F) = (std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33);

#[rustfmt::skip]
const TWO_OVER_PI: [Bits; 20] = [
    0x0000_0000_0000_0000, 0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561, 0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484, 0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f, 0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b, 0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_6bab,
];

#[crate::operator]
fn from_bits(bits: u64) -> f64 {
    f64::from_bits(bits)
}
