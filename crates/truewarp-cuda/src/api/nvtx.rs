//! NVTX's memory extension. NVTX lives in headers, which load the library that `NVTX_INJECTION64_PATH`
//! names and let it fill in a table of functions. Its other calls, such as ranges, stay empty.
//!
//! The calls return no code, so one that names memory the GPU cannot reach does nothing.

use super::prelude::*;
use crate::entry::enter;
use crate::protocol::{self, Event, Unchecked};
use crate::runtime::Runtime;

const MEMORY_MODULE: u16 = 1;
/// The layout of the structures below.
const COMPATIBILITY: u16 = 0x0102;
const SUB_ALLOCATOR: u32 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
const BY_HANDLE: u32 = 2;
const ASCII: u32 = 1;

#[derive(Clone, Copy)]
#[repr(C)]
struct ExtensionModule {
    versions: [u16; 2],
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: In<Segment>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: Out<*const ()>,
}

const _: () = assert!(size_of::<Segment>() == 24);

#[derive(Clone, Copy)]
#[repr(C)]
struct Span {
    bytes: u64,
    address: u64,
}

const _: () = assert!(size_of::<Span>() == 16);

#[derive(Clone, Copy)]
#[repr(C)]
struct Heap {
    header: u64,
    usage: u32,
    kind: u32,
    span_bytes: usize,
    span: In<Span>,
}

/// An array whose items may have grown in later versions.
#[derive(Clone, Copy)]
#[repr(C)]
struct Items<T> {
    count: usize,
    stride: usize,
    first: In<T>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Batch<T> {
    header: u32,
    kind: u32,
    items: Items<T>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Registration {
    header: u32,
    kind: u32,
    heap: Handle,
    spans: Items<Span>,
    handles: Out<usize>,
}

const _: () = assert!(size_of::<Registration>() == 48);

#[derive(Clone, Copy)]
#[repr(C)]
struct Naming {
    reference_kind: u32,
    text_kind: u32,
    reference: u64,
    text: In<c_char>,
}

impl<T: Copy> Items<T> {
    fn list(self) -> Result<Vec<T>> {
        let item = |index: usize| self.first.cast::<u8>().item(index.wrapping_mul(self.stride)).cast().get();
        (0..self.count).map(item).collect()
    }
}

/// A region's handle is its number.
fn address_of(call: &Call, kind: u32, reference: u64) -> Option<u64> {
    if kind == BY_HANDLE { call.allocations.regions.address_of(reference as usize) } else { Some(reference) }
}

fn unchecked(what: &str) {
    protocol::send(Event::Unchecked(Unchecked {
        reason: format!("the program declares {what} through NVTX, which the checker does not support"),
        remedy: "pass `--nvtx no` to check it without its annotations".into(),
    }));
}

/// Returns whether the functions of `module` were filled in.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: In<ExtensionModule>) -> i32 {
    // By the numbers that NVTX gives them.
    let functions = [
        (0, register_heap as *const ()),
        (1, unregister_heap as _),
        (2, reset_heap as _),
        (3, register_regions as _),
        (4, resize_regions as _),
        (5, unregister_regions as _),
        (6, name_regions as _),
        (7, restrict as _),
        (11, restrict as _),
        (16, mark_initialised as _),
    ];
    let Some(module) = module.get().ok().filter(|module| module.id == MEMORY_MODULE) else { return 0 };
    let Some(segment) = module.segments.get().ok().filter(|_| module.compatibility == COMPATIBILITY) else {
        unchecked(&format!("its memory in version {:#x} of the format", module.compatibility));
        return 0;
    };
    let mut wanted = functions.into_iter().filter(|&(slot, _)| slot < segment.slot_count);
    wanted.all(|(slot, function)| segment.slots.item(slot).set(function).is_ok()).into()
}

unsafe extern "C" fn register_heap(_domain: usize, heap: In<Heap>) -> Handle {
    let mut handle = Handle::fresh();
    enter("nvtxMemHeapRegister", |call| {
        if let Heap { usage: SUB_ALLOCATOR, kind: VIRTUAL_ADDRESS, span, .. } = heap.get()? {
            let Runtime { allocations, gpu, .. } = &mut **call;
            handle = span.get().map(|span| allocations.regions.add_pool(gpu, span.address, span.bytes))?;
        }
        Ok(())
    });
    handle
}

extern "C" fn unregister_heap(_domain: usize, heap: Handle) {
    enter("nvtxMemHeapUnregister", |call| {
        let stack = call.stack();
        let Runtime { allocations, gpu, .. } = &mut **call;
        allocations.empty_pool(gpu, heap, false, stack);
        Ok(())
    });
}

extern "C" fn reset_heap(_domain: usize, heap: Handle) {
    enter("nvtxMemHeapReset", |call| {
        let stack = call.stack();
        let Runtime { allocations, gpu, .. } = &mut **call;
        allocations.empty_pool(gpu, heap, true, stack);
        Ok(())
    });
}

unsafe extern "C" fn register_regions(_domain: usize, batch: In<Registration>) {
    enter("nvtxMemRegionsRegister", |call| {
        let Registration { kind: VIRTUAL_ADDRESS, heap, spans, handles, .. } = batch.get()? else {
            return Ok(());
        };
        let stack = call.stack();
        let Runtime { allocations, gpu, .. } = &mut **call;
        let add = |it: Span| allocations.add_region(gpu, heap, it.address, it.bytes, stack).unwrap_or(0);
        let numbers: Vec<_> = spans.list()?.into_iter().map(add).collect();
        if handles.is_null() { Ok(()) } else { handles.set_all(numbers) }
    });
}

fn for_each_span(name: &'static str, batch: In<Batch<Span>>, act: fn(&mut Call, u64, u64)) {
    enter(name, |call| {
        if let Batch { kind: VIRTUAL_ADDRESS, items, .. } = batch.get()? {
            items.list()?.into_iter().for_each(|span| act(call, span.address, span.bytes));
        }
        Ok(())
    });
}

unsafe extern "C" fn resize_regions(_domain: usize, batch: In<Batch<Span>>) {
    for_each_span("nvtxMemRegionsResize", batch, |call, address, bytes| {
        let Runtime { allocations, gpu, .. } = &mut **call;
        allocations.regions.resize(gpu, address, bytes)
    });
}

unsafe extern "C" fn mark_initialised(_domain: usize, _stream: Handle, _: u8, batch: In<Batch<Span>>) {
    for_each_span("nvtxMemCudaMarkInitialized", batch, |call, address, bytes| {
        call.gpu.define(address, bytes)
    });
}

unsafe extern "C" fn unregister_regions(_domain: usize, batch: In<Batch<u64>>) {
    enter("nvtxMemRegionsUnregister", |call| {
        let Batch { kind, items, .. } = batch.get()?;
        let stack = call.stack();
        for reference in items.list()? {
            if let Some(address) = address_of(call, kind, reference) {
                let Runtime { allocations, gpu, .. } = &mut **call;
                allocations.free_region(gpu, address, stack);
            }
        }
        Ok(())
    });
}

unsafe extern "C" fn name_regions(_domain: usize, batch: In<Batch<Naming>>) {
    enter("nvtxMemRegionsName", |call| {
        for naming in batch.get()?.items.list()?.into_iter().filter(|naming| naming.text_kind == ASCII) {
            if let Some(address) = address_of(call, naming.reference_kind, naming.reference) {
                let Runtime { allocations, gpu, .. } = &mut **call;
                allocations.regions.set_name(gpu, address, naming.text.text()?);
            }
        }
        Ok(())
    });
}

extern "C" fn restrict() {
    unchecked("permissions on memory");
}
