//! How far an approximate instruction may be from the card's result, by the PTX manual.

use std::f64::consts::PI;

use crate::forms::{Form, bytes_of};
use crate::operands::{Case, Float};

/// The documented error for an operand and a result, where `unit` is that in the result's last place.
fn bound(opcode: &str, of: &str, operand: f64, result: f64, unit: f64) -> f64 {
    let (absolute, relative) = (|power: f64| power.exp2(), |power: f64| power.exp2() * result.abs());
    match (opcode, of.trim_end_matches("x2")) {
        ("sin" | "cos", _) if operand.abs() <= 2.0 * PI => absolute(-20.5),
        ("sin" | "cos", _) if operand.abs() <= 100.0 * PI => absolute(-14.7),
        ("sin" | "cos", _) => 2.0,
        ("lg2", _) if (0.5..2.0).contains(&operand) => absolute(-22.0),
        ("lg2", _) => relative(-22.0),
        ("ex2", "f16") => relative(-9.9),
        ("ex2", "bf16") => relative(-7.0),
        ("ex2" | "div", _) => 2.0 * unit,
        ("tanh", "f16") => absolute(-10.987),
        ("tanh", "bf16") => absolute(-8.0),
        ("tanh", _) => relative(-11.0),
        ("sqrt", _) => relative(-23.0),
        ("rsqrt", "f32") => relative(-22.9),
        // For the three forms on doubles, the manual gives no figure.
        ("rcp" | "rsqrt", _) => unit,
        _ => panic!("no error is known for `{opcode}.{of}`"),
    }
}

pub fn accepts(form: &Form, case: &Case, recorded: u64, found: u64) -> bool {
    let (code, of) = (form.code(), form.result());
    if recorded == found || !code.contains(".approx") && !code.contains(".full") {
        return recorded == found;
    }
    let (float, opcode) = (Float::of(of).unwrap(), code.split('.').next().unwrap());
    // With `.ftz`, only the high word of a double is computed.
    let last_place = if code.contains("ftz.f64") { 1 << 32 } else { 1 };
    (0..8 * bytes_of(of) as u32).step_by(float.bits as usize).all(|shift| {
        let [operand, recorded, found] =
            [case[0], recorded, found].map(|bits| bits >> shift & u64::MAX >> (64 - float.bits));
        let [input, wanted, got] = [operand, recorded, found].map(|bits| float.value(bits));
        // The manual fixes the results for zeros, infinities and NaNs, and those that are NaN.
        if recorded == found || input == 0.0 || !input.is_finite() || wanted.is_nan() || got.is_nan() {
            return recorded == found;
        }
        // Infinity counts as one unit past the greatest number.
        let unit_below = |bits: u64| (float.value(bits) - float.value(bits - last_place)).abs();
        let magnitude = |bits: u64| bits & u64::MAX >> (65 - float.bits);
        let larger = magnitude(recorded).max(magnitude(found)).max(last_place);
        let unit = unit_below(if float.value(larger).is_finite() { larger } else { larger - last_place });
        let finite = |value: f64| value.abs().min(float.value(larger - last_place) + unit).copysign(value);
        // Relative errors say nothing of subnormals, and `.ftz` may flush one of two close results.
        let least = float.value(1 << float.fraction);
        let slack = if code.contains(".ftz") && wanted * got == 0.0 {
            least
        } else if wanted.abs() < least {
            unit
        } else {
            0.0
        };
        // Our own result is the exact one, rounded.
        (finite(wanted) - finite(got)).abs()
            <= bound(opcode, of, input, finite(wanted), unit) + unit / 2.0 + slack
    })
}
