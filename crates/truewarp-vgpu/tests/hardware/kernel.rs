//! Runs forms on any [`Gpu`], one thread for each case.

use std::fmt::Write;

use truewarp_driver::{Gpu, Launch, Result};

use crate::forms::{Form, bytes_of};
use crate::operands::Case;

pub const THREADS: usize = 128;

/// One kernel for several forms, since the driver takes long over each module.
///
/// Every form has its own copy of its operands, so that the compiler cannot merge two of them.
pub fn module(forms: &[Form], count: usize) -> String {
    let mut text = format!(
        ".version 8.8\n.target sm_90\n.address_size 64
        .visible .entry forms(.param .u64 inputs, .param .u64 outputs) {{
        .reg .pred p, q; .reg .b32 x, y, in_shared, own_half;
        .reg .b64 in_global, generic_global, generic_shared, out;
        .shared .align 8 .b8 cells[{}];
        mov.u32 x, %tid.x; mov.u32 in_shared, cells; mad.lo.u32 in_shared, x, 8, in_shared;
        cvt.u64.u32 generic_shared, in_shared; cvta.shared.u64 generic_shared, generic_shared;
        and.b32 y, x, 16; shl.b32 own_half, 0xffff, y;
        mov.u32 y, %ctaid.x; mad.lo.u32 x, y, {THREADS}, x;
        ld.param.u64 in_global, [inputs]; cvta.to.global.u64 in_global, in_global;
        ld.param.u64 out, [outputs]; cvta.to.global.u64 out, out;
        mad.wide.u32 in_global, x, 32, in_global; mad.wide.u32 out, x, 8, out;\n",
        8 * THREADS
    );
    for form in forms {
        text += "{ cvta.global.u64 generic_global, in_global; ";
        for ((name, of), offset) in ["a", "b", "c", "e"].iter().zip(form.inputs()).zip([0, 8, 16, 24]) {
            let bits = 8 * bytes_of(of);
            _ = match of {
                "pred" => write!(
                    text,
                    ".reg .pred {name}; ld.global.b32 x, [in_global+{offset}]; setp.ne.b32 {name}, x, 0; "
                ),
                _ => write!(text, ".reg .b{bits} {name}; ld.global.b{bits} {name}, [in_global+{offset}]; "),
            };
        }
        let (code, bits) = (form.code(), 8 * bytes_of(form.result()));
        _ = match form.result() {
            "pred" => write!(text, ".reg .pred d; {code}; selp.b32 x, 1, 0, d; st.global.b32 [out], x; "),
            _ => write!(text, ".reg .b{bits} d; {code}; st.global.b{bits} [out], d; "),
        };
        _ = writeln!(
            text,
            "add.u64 in_global, in_global, {}; add.u64 out, out, {}; }}",
            32 * count,
            8 * count
        );
    }
    text + "ret; }\n"
}

/// The results of each form. All have the same number of cases, a multiple of [`THREADS`].
pub fn run(gpu: &dyn Gpu, forms: &[Form], cases: &[&[Case]]) -> Result<Vec<Vec<u64>>> {
    let (count, inputs) = (cases[0].len(), cases.concat());
    let kernel = gpu.load(&module(forms, count), "forms", 0)?;
    let mut results = vec![0u64; inputs.len()];
    let (input_bytes, output_bytes) = (size_of_val(&inputs[..]), size_of_val(&results[..]));
    let (stream, input, output) =
        (gpu.create_stream()?, gpu.allocate(input_bytes as u64)?, gpu.allocate(output_bytes as u64)?);
    let shape = Launch {
        grid: [(count / THREADS) as u32, 1, 1],
        block: [THREADS as u32, 1, 1],
        dynamic_shared_bytes: 0,
    };
    // SAFETY: the handles are this GPU's, each range is a whole buffer, and each thread keeps to its
    // own case. The stream is waited for, failure or not, before the buffers go.
    unsafe {
        let queued = gpu
            .upload(stream, inputs.as_ptr().cast(), input, input_bytes)
            .and_then(|()| gpu.fill(stream, output, 0, output_bytes as u64))
            .and_then(|()| {
                gpu.launch(stream, kernel, shape, [input, output].map(u64::to_le_bytes).as_flattened())
            })
            .and_then(|()| gpu.download(stream, output, results.as_mut_ptr().cast(), output_bytes));
        gpu.synchronize(stream).and(queued)?;
        gpu.free(input)?;
        gpu.free(output)?;
        gpu.destroy_stream(stream)?;
    }
    Ok(results.chunks(count).map(<[u64]>::to_vec).collect())
}
