//! Finding a library kernel, and tracing and compiling it the first time.

use std::any::TypeId;
use std::marker::PhantomData;

use super::Call;
use super::context::Loaded;
use super::stack::with_room_to_trace;
use crate::kernel::{BlockShape, Dev, Kernel, TileShape, block};
use crate::tuning::Tuning;
use crate::{Element, Result, fault};

/// The driver compiles about this many instructions in a third of a second.
const MAX_INSTRUCTIONS: usize = 5400;

/// A block shrinks to this if it must. The sort needs a thread for each digit.
const MIN_THREADS: u32 = 256;

/// The compute capability from which a kernel may start while the one before it ends.
const DEPENDENT_LAUNCH: u32 = 90;

/// The numbers that tell one variant of a kernel from the others.
pub(crate) type Key = [u32; 8];

/// What a kernel is traced with, besides the type of its code.
pub(crate) trait Variant: Copy + Sync + 'static {
    fn key(self) -> Key;

    fn block(self) -> BlockShape;

    /// The variant to try if this one is slow to compile, or else if it `overflows` shared memory.
    fn smaller(self, overflows: bool) -> Option<Self>;
}

impl Variant for Tuning {
    fn key(self) -> Key {
        [self.tile.threads, self.tile.rows, self.tile.width, self.resident, self.knob, 0, 0, 0]
    }

    fn block(self) -> BlockShape {
        BlockShape::new(self.tile.threads).min_resident(self.resident)
    }

    fn smaller(self, overflows: bool) -> Option<Tuning> {
        let tile = match self.tile {
            TileShape { rows: rows @ 2.., .. } => TileShape { rows: rows / 2, ..self.tile },
            TileShape { threads, .. } if overflows && threads > MIN_THREADS => {
                TileShape { threads: MIN_THREADS, ..self.tile }
            }
            _ => return None,
        };
        Some(Tuning { tile, ..self })
    }
}

/// A compiled kernel, as the cache holds it.
#[derive(Clone, Copy)]
pub(super) struct Cached {
    pub loaded: Loaded,
    pub raises_faults: bool,
    /// It waits for the kernel before it by itself, so it may be launched while that ends.
    pub is_dependent: bool,
    /// How often the variant that was asked for shrank, and a bit for each time that it overflowed shared memory.
    shrunk: (u32, u32),
}

/// A library kernel that takes `A`, and the variant that it was traced with.
pub(crate) struct Tuned<A, V = Tuning> {
    pub(super) cached: Cached,
    pub tuning: V,
    arguments: PhantomData<fn(A)>,
}

impl Call<'_> {
    /// The kernel that `trace` records, with a smaller tile than asked for if long operators would make it
    /// slow to compile, or large items overflow shared memory.
    ///
    /// It is found by the closure's type, with no tracing. So what the closure records must depend on
    /// nothing but that type and the tuning.
    pub fn kernel<A: Element, F>(&self, name: &str, tuning: Tuning, trace: F) -> Result<Tuned<A>>
    where
        F: Fn(Tuning, Dev<A>) + Sync + 'static,
    {
        self.cached(TypeId::of::<F>(), name, tuning, true, &trace)
    }

    /// As [`kernel`](Self::kernel), for a tile that other work already depends on.
    pub fn exact_kernel<A: Element, F>(&self, name: &str, tuning: Tuning, trace: F) -> Result<Tuned<A>>
    where
        F: Fn(Tuning, Dev<A>) + Sync + 'static,
    {
        self.cached(TypeId::of::<(F,)>(), name, tuning, false, &trace)
    }

    /// As [`kernel`](Self::kernel). What `trace` records depends on `code` and the variant alone.
    pub fn cached<A: Element, V: Variant>(
        &self,
        code: TypeId,
        name: &str,
        asked: V,
        may_shrink: bool,
        trace: &(dyn Fn(V, Dev<A>) + Sync),
    ) -> Result<Tuned<A, V>> {
        let context = self.queue().context();
        let known = context.kernels.read().get(&(code, asked.key())).copied();
        if let Some(cached @ Cached { shrunk: (steps, overflows), .. }) = known {
            let tuning =
                (0..steps).fold(asked, |own, step| own.smaller(overflows >> step & 1 == 1).unwrap_or(own));
            return Ok(Tuned { cached, tuning, arguments: PhantomData });
        }
        let (mut tuning, mut shrunk, card) = (asked, (0, 0), context.gpu.properties());
        let is_dependent = card.compute_capability >= DEPENDENT_LAUNCH && crate::gpu::call::experiment() != 0;
        let (kernel, raises_faults) = loop {
            let block = tuning.block();
            let block =
                block.min_resident(block.resident().min(card.threads_per_multiprocessor / block.threads()));
            let (kernel, raises_faults) = with_room_to_trace(&|| {
                fault::is_raised_in(|| {
                    Kernel::<A>::trace_for(card.compute_capability, name, block, |arguments| {
                        if is_dependent {
                            block::follow_previous_launch(crate::gpu::call::experiment() == 2);
                        }
                        trace(tuning, arguments);
                    })
                })
            });
            let kernel = kernel?;
            let overflows = kernel.shared_bytes() > card.shared_bytes_per_block;
            let must_shrink = may_shrink && (overflows || kernel.instructions() > MAX_INSTRUCTIONS);
            match tuning.smaller(overflows).filter(|_| must_shrink) {
                Some(smaller) => {
                    (tuning, shrunk) = (smaller, (shrunk.0 + 1, shrunk.1 | u32::from(overflows) << shrunk.0))
                }
                None => break (kernel, raises_faults),
            }
        };
        let cached = Cached { loaded: context.load_once(&kernel)?, raises_faults, is_dependent, shrunk };
        context.kernels.write().insert((code, asked.key()), cached);
        Ok(Tuned { cached, tuning, arguments: PhantomData })
    }
}
