//! Times the virtual GPU, with every check on, on kernels that stress its different parts.
//!
//!     cargo run -p truewarp-vgpu --example speed

use std::time::Instant;

use truewarp_driver::{Gpu, Launch, Result};
use truewarp_vgpu::{Config, VirtualGpu};

const THREADS: u32 = 256;
const BLOCKS: u32 = 1024;
const BUFFER_BYTES: u64 = 16 * (THREADS * BLOCKS) as u64;

/// Kernels have no branches, so each thread runs one instruction per semicolon.
const PROLOGUE: &str = "ld.param.u64 %data, [data]; mov.u32 %t, %tid.x; mov.u32 %g, %ctaid.x;
    mad.lo.u32 %g, %g, 256, %t; mad.wide.u32 %mine, %g, 16, %data; mov.u32 %base, tile;
    mad.lo.u32 %slot, %t, 4, %base; mul.lo.u32 %x, %g, 0x9e3779b9;";

fn kernels() -> [(&'static str, String); 11] {
    let mix = "shr.u32 %y, %x, 15; xor.b32 %x, %x, %y; mad.lo.u32 %x, %x, 0x2c1b3c6d, %t;";
    let stream = "ld.global.v4.b32 {%x, %y, %z, %w}, [%mine]; add.u32 %x, %x, 1; add.u32 %y, %y, 1;
        add.u32 %z, %z, 1; add.u32 %w, %w, 1; st.global.v4.b32 [%mine], {%x, %y, %z, %w};";
    let scan = "shfl.sync.up.b32 %y|%p, %x, 1, 0, -1; @%p add.u32 %x, %x, %y;";
    let exchange = "st.shared.b32 [%slot], %x; bar.sync 0; xor.b32 %y, %slot, 292; ld.shared.b32 %z, [%y];
        add.u32 %x, %x, %z; bar.sync 0;";
    let count = "bfe.u32 %y, %x, 8, 8; mad.lo.u32 %y, %y, 4, %base; red.shared.add.u32 [%y], 1;";
    let bytes: String = (0..16)
        .map(|at| format!("ld.global.u8 %x, [%mine+{at}]; {mix} st.global.b8 [%mine+{at}], %x;"))
        .collect();
    [
        ("arithmetic", mix.repeat(100)),
        (
            "f32 arithmetic",
            "mov.f32 %x, 1.0;".to_owned() + &"fma.rn.f32 %x, %x, 0.5, %x; mul.f32 %x, %x, 0.75;".repeat(100),
        ),
        (
            "f64 arithmetic",
            "mov.f64 %data, 1.0;".to_owned()
                + &"fma.rn.f64 %data, %data, 0.5, %data; mul.f64 %data, %data, 0.75;".repeat(100),
        ),
        (
            "directed rounding",
            "cvt.rn.f32.u32 %x, %x;".to_owned() + &"fma.rm.f32 %y, %x, 0.3, 1.0;".repeat(20),
        ),
        ("f16x2 arithmetic", "fma.rn.f16x2 %y, %x, %x, %x;".repeat(20)),
        ("16-byte loads and stores", stream.to_owned()),
        ("1-byte loads and stores", bytes),
        ("shuffles", scan.repeat(50)),
        ("shared memory and barriers", exchange.repeat(16)),
        (
            "shared atomics",
            "st.shared.b32 [%slot], 0; bar.sync 0;".to_owned() + &format!("{mix}{count}").repeat(16),
        ),
        ("arithmetic on undefined values", "ld.shared.b32 %x, [%slot];".to_owned() + &mix.repeat(20)),
    ]
}

fn module(body: &str) -> String {
    format!(
        ".version 8.0 .target sm_90 .address_size 64 .entry kernel(.param .u64 data) {{
         .reg .pred %p; .reg .b32 %t, %g, %base, %slot, %x, %y, %z, %w; .reg .b64 %data, %mine;
         .shared .align 16 .b8 tile[1024]; .loc 1 1 1 {body} }}"
    )
}

/// The best of five runs, in seconds.
fn time(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..5).try_fold(f64::MAX, |best, _| {
        let start = Instant::now();
        work()?;
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

fn main() -> Result<()> {
    let gpu = VirtualGpu::new(Config::default());
    let (stream, data) = (gpu.create_stream()?, gpu.allocate(BUFFER_BYTES)?);
    // SAFETY: the virtual GPU checks every handle and device address itself.
    unsafe { gpu.fill(stream, data, 1, BUFFER_BYTES) }?;
    let run = |kernel, blocks| {
        let shape = Launch { grid: [blocks, 1, 1], block: [THREADS, 1, 1], dynamic_shared_bytes: 0 };
        // SAFETY: as above.
        unsafe {
            gpu.launch(stream, kernel, shape, &data.to_le_bytes()).and_then(|()| gpu.synchronize(stream))
        }
    };
    for (name, body) in kernels() {
        let body = PROLOGUE.to_owned() + &body;
        let kernel = gpu.load(&module(&body), "kernel", 0)?;
        let instructions = body.matches(';').count() as f64 * f64::from(THREADS * BLOCKS);
        let (rate, one_block) = (instructions / time(|| run(kernel, BLOCKS))?, time(|| run(kernel, 1))?);
        println!(
            "{name}: {:.2} billion thread-instructions/s, one block in {:.0} µs",
            rate / 1e9,
            one_block * 1e6
        );
    }
    let large = module(&PROLOGUE.repeat(1250));
    println!(
        "loading 10,000 instructions: {:.1} ms",
        1e3 * time(|| gpu.load(&large, "kernel", 0).map(drop))?
    );
    Ok(())
}
