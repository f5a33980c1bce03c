//! Code for `sm_1x`, which leaves unsaid what later code spells out. Drivers still compile it, and NVIDIA's
//! sample `matrixMulDynlinkJIT` carries nothing else.

use truewarp_ptx::Instruction;

use crate::decode::decoder::{Modifiers, Result};

const FIRST_MODERN_TARGET: u32 = 20;
const FLUSHING: [&str; 20] = [
    "add", "sub", "mul", "mad", "div", "abs", "neg", "min", "max", "rcp", "sqrt", "rsqrt", "sin", "cos",
    "lg2", "ex2", "set", "setp", "slct", "cvt",
];

/// Adds the modifiers that make the instruction mean the same on a current card.
pub(super) fn imply_modifiers(
    modifiers: &mut Modifiers<'_>,
    instruction: &Instruction<'_>,
    target: u32,
) -> Result<()> {
    if target >= FIRST_MODERN_TARGET {
        return Ok(());
    }
    // Most of these targets compute them as floats.
    if instruction.has("f64") {
        return Err("doubles are not supported for `sm_1x`".into());
    }
    let reads_floats = instruction.modifiers.last() == Some(&"f32");
    let gives_64_bits = instruction.has("s64") || instruction.has("u64");
    if reads_floats && !gives_64_bits && FLUSHING.contains(&instruction.opcode) {
        modifiers.imply("ftz");
        if instruction.opcode == "mad" {
            modifiers.imply("rn");
        }
    }
    Ok(())
}
