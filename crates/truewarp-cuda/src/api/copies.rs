//! Copies and fills.

use truewarp_vgpu::system::Rows;

use super::prelude::*;
use super::shapes::{Copy2D, PeerCopy, Pitched, RuntimeExtent, any_copy, check_rows, symbol_copy};
use crate::runtime::memory::transfers::{Direction, Fill, Memcpy, rows};
use crate::runtime::ops::{capture, copies};

/// Exports a call in both its forms. The second takes a stream after the arguments of the first.
/// Functions after an `@` are exported as they stand.
macro_rules! both_forms {
    ($(
        #[export($($waiting:ident),+; $($queued:ident),+)]
        fn $plain:ident, $asynchronous:ident($call:ident $(, $argument:ident: $type:ty)*)
            => $($submit:ident)::+($work:expr);
    )* $(@ $($rest:tt)*)?) => {
        exports!(
            $(
                #[export($($waiting),+)]
                fn $plain($call: &mut Call $(, $argument: $type)*) -> Result {
                    let work = $work?;
                    $($submit)::+($call, work, None)
                }

                #[export($($queued),+)]
                fn $asynchronous($call: &mut Call $(, $argument: $type)*, stream: Handle) -> Result {
                    let work = $work?;
                    $($submit)::+($call, work, Some(stream))
                }
            )*
            $($($rest)*)?
        );
    };
}

pub(super) use both_forms;

/// `cudaMemcpyAttributes`. All but its first field are hints.
#[derive(Clone, Copy)]
#[repr(C)]
struct BatchAttributes {
    source_order: u32,
    hints: [u32; 5],
}

const _: () = assert!(size_of::<BatchAttributes>() == 24);

const DURING_CALL: u32 = 2;

/// A copy of nothing is not judged by its direction.
fn direction(kind: u32, extent: [u64; 2]) -> Result<Direction> {
    if extent.contains(&0) { Ok(Direction::INFERRED) } else { Direction::of(kind) }
}

fn rectangle(
    call: &Call,
    to: Rows,
    from: Rows,
    size @ [width, height]: [u64; 2],
    kind: u32,
) -> Result<Memcpy> {
    let copy = Memcpy::new(call.memory(), to, from, [width, height, 1], direction(kind, size)?)?;
    [to, from].iter().try_for_each(|side| check_rows([0; 3], side.pitch, 0, copy.extent)).map(|()| copy)
}

/// No graph can hold one.
fn copy_between_peers(call: &mut Call, copy: Memcpy, stream: Option<Handle>) -> Result {
    if let Some(stream) = stream {
        capture::resolve_uncaptured(call, stream)?;
    }
    copies::route_copy(call, copy, stream)
}

/// Queues copies that may run in any order, so they must not depend on each other. Each of the attributes
/// holds from its start to the next one's.
fn batch(
    call: &mut Call,
    (lists, count): ([In<u64>; 3], usize),
    (attributes, starts, attribute_count): (In<BatchAttributes>, In<usize>, usize),
    stream: Handle,
) -> Result {
    let [to, from, bytes] = lists.map(|list| list.list(count));
    let (attributes, starts) = (attributes.list(attribute_count)?, starts.list(attribute_count)?);
    let covers =
        starts.first() == Some(&0) && starts.is_sorted_by(|a, b| a < b) && starts.last() < Some(&count);
    require(covers, "the attributes must start at the first copy, and rise to one that there is")?;
    require(attributes.iter().all(|it| (1..=3).contains(&it.source_order)), "an order of access is invalid")?;
    let is_legacy = call.resolve_stream(stream).map(|stream| call.is_legacy(stream))?;
    require(!is_legacy, "a batch cannot use the legacy stream")?;
    if call.stream(stream)?.capturing.is_some() {
        return Err(Status::CaptureUnsupported.because("a batch cannot be captured"));
    }
    let copies = to?.into_iter().zip(from?).zip(bytes?);
    let copies =
        copies.map(|((to, from), bytes)| Memcpy::linear(call.memory(), to, from, bytes, Direction::INFERRED));
    copies.collect::<Result<Vec<_>>>()?.into_iter().enumerate().try_for_each(|(index, copy)| {
        let own = starts.iter().rposition(|&start| start <= index).map(|position| attributes[position]);
        match own.is_some_and(|own| own.source_order != DURING_CALL) {
            true => copies::submit_deferred(call, copy, stream),
            false => copies::submit(call, copy, Some(stream)),
        }
    })
}

both_forms! {
    #[export(cudaMemcpy, cudaMemcpy_ptds; cudaMemcpyAsync, cudaMemcpyAsync_ptsz)]
    fn linear, queue_linear(call, to: u64, from: u64, bytes: u64, kind: u32)
        => copies::route_copy(Memcpy::linear(call.memory(), to, from, bytes, direction(kind, [bytes, 1])?));

    #[export(cudaMemcpyPeer; cudaMemcpyPeerAsync)]
    fn peer, queue_peer(call, to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64)
        => copy_between_peers(
            [to_device, from_device].into_iter().filter(|_| bytes > 0)
                .try_for_each(|ordinal| call.device(ordinal).map(drop))
                .and(Memcpy::linear(call.memory(), to, from, bytes, Direction::WITHIN_DEVICE))
        );

    #[export(cudaMemcpy2D, cudaMemcpy2D_ptds; cudaMemcpy2DAsync, cudaMemcpy2DAsync_ptsz)]
    fn flat, queue_flat(
        call, to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32
    ) => copies::route_copy(
        rectangle(call, rows(to, to_pitch), rows(from, from_pitch), [width, height], kind)
    );

    #[export(
        cudaMemcpy3D, cudaMemcpy3D_ptds, cuMemcpy3D_v2, cuMemcpy3D_v2_ptds, cuMemcpy3DPeer,
        cuMemcpy3DPeer_ptds;
        cudaMemcpy3DAsync, cudaMemcpy3DAsync_ptsz, cuMemcpy3DAsync_v2, cuMemcpy3DAsync_v2_ptsz,
        cuMemcpy3DPeerAsync, cuMemcpy3DPeerAsync_ptsz
    )]
    fn deep, queue_deep(call, shape: In<u8>) => copies::route_copy(any_copy(call, shape));

    #[export(cudaMemcpy3DPeer, cudaMemcpy3DPeer_ptds; cudaMemcpy3DPeerAsync, cudaMemcpy3DPeerAsync_ptsz)]
    fn deep_peer, queue_deep_peer(call, shape: In<PeerCopy>)
        => copy_between_peers(shape.get()?.memcpy(call));

    #[export(
        cudaMemcpyToSymbol, cudaMemcpyToSymbol_ptds;
        cudaMemcpyToSymbolAsync, cudaMemcpyToSymbolAsync_ptsz
    )]
    fn to_symbol, queue_to_symbol(call, symbol: usize, from: u64, bytes: u64, offset: u64, kind: u32)
        => copies::route_copy(symbol_copy(call, symbol, offset, from, bytes, kind, true));

    #[export(
        cudaMemcpyFromSymbol, cudaMemcpyFromSymbol_ptds;
        cudaMemcpyFromSymbolAsync, cudaMemcpyFromSymbolAsync_ptsz
    )]
    fn from_symbol, queue_from_symbol(call, to: u64, symbol: usize, bytes: u64, offset: u64, kind: u32)
        => copies::route_copy(symbol_copy(call, symbol, offset, to, bytes, kind, false));

    #[export(cuMemcpy, cuMemcpy_ptds; cuMemcpyAsync, cuMemcpyAsync_ptsz)]
    fn inferred, queue_inferred(call, to: u64, from: u64, bytes: u64)
        => copies::route_copy(Memcpy::linear(call.memory(), to, from, bytes, Direction::INFERRED));

    #[export(cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds; cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2_ptsz)]
    fn upload, queue_upload(call, to: u64, from: u64, bytes: u64)
        => copies::route_copy(Memcpy::linear(call.memory(), to, from, bytes, Direction::TO_DEVICE));

    #[export(cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds; cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2_ptsz)]
    fn download, queue_download(call, to: u64, from: u64, bytes: u64)
        => copies::route_copy(Memcpy::linear(call.memory(), to, from, bytes, Direction::FROM_DEVICE));

    #[export(cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds; cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v2_ptsz)]
    fn within, queue_within(call, to: u64, from: u64, bytes: u64)
        => copies::route_copy(Memcpy::linear(call.memory(), to, from, bytes, Direction::WITHIN_DEVICE));

    #[export(cuMemcpyPeer, cuMemcpyPeer_ptds; cuMemcpyPeerAsync, cuMemcpyPeerAsync_ptsz)]
    fn across, queue_across(call, to: u64, _to_context: Handle, from: u64, _from_context: Handle, bytes: u64)
        => copy_between_peers(Memcpy::linear(call.memory(), to, from, bytes, Direction::WITHIN_DEVICE));

    #[export(
        cuMemcpy2D_v2, cuMemcpy2D_v2_ptds, cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned_v2_ptds;
        cuMemcpy2DAsync_v2, cuMemcpy2DAsync_v2_ptsz
    )]
    fn described, queue_described(call, shape: In<Copy2D>) => copies::route_copy(shape.get()?.memcpy(call));

    #[export(
        cudaMemset, cudaMemset_ptds, cuMemsetD8_v2, cuMemsetD8_v2_ptds;
        cudaMemsetAsync, cudaMemsetAsync_ptsz, cuMemsetD8Async, cuMemsetD8Async_ptsz
    )]
    fn set_8, queue_set_8(call, to: u64, value: u32, count: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, 0), value, 1, [count, 1, 1]));

    #[export(cuMemsetD16_v2, cuMemsetD16_v2_ptds; cuMemsetD16Async, cuMemsetD16Async_ptsz)]
    fn set_16, queue_set_16(call, to: u64, value: u32, count: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, 0), value, 2, [count, 1, 1]));

    #[export(cuMemsetD32_v2, cuMemsetD32_v2_ptds; cuMemsetD32Async, cuMemsetD32Async_ptsz)]
    fn set_32, queue_set_32(call, to: u64, value: u32, count: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, 0), value, 4, [count, 1, 1]));

    #[export(
        cudaMemset2D, cudaMemset2D_ptds, cuMemsetD2D8_v2, cuMemsetD2D8_v2_ptds;
        cudaMemset2DAsync, cudaMemset2DAsync_ptsz, cuMemsetD2D8Async, cuMemsetD2D8Async_ptsz
    )]
    fn set_rows_8, queue_set_rows_8(call, to: u64, pitch: u64, value: u32, width: u64, height: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, pitch), value, 1, [width, height, 1]));

    #[export(cuMemsetD2D16_v2, cuMemsetD2D16_v2_ptds; cuMemsetD2D16Async, cuMemsetD2D16Async_ptsz)]
    fn set_rows_16, queue_set_rows_16(call, to: u64, pitch: u64, value: u32, width: u64, height: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, pitch), value, 2, [width, height, 1]));

    #[export(cuMemsetD2D32_v2, cuMemsetD2D32_v2_ptds; cuMemsetD2D32Async, cuMemsetD2D32Async_ptsz)]
    fn set_rows_32, queue_set_rows_32(call, to: u64, pitch: u64, value: u32, width: u64, height: u64)
        => copies::route_fill(Fill::new(call.memory(), rows(to, pitch), value, 4, [width, height, 1]));

    #[export(cudaMemset3D, cudaMemset3D_ptds; cudaMemset3DAsync, cudaMemset3DAsync_ptsz)]
    fn set_slices, queue_set_slices(call, to: Pitched, value: u32, extent: RuntimeExtent)
        => copies::route_fill(Fill::new(call.memory(), to.rows(), value, 1, extent.0));

    @
    #[export(
        cudaMemcpyBatchAsync, cudaMemcpyBatchAsync_ptsz, cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync_v2_ptsz
    )]
    fn queue_batch(
        call: &mut Call, to: In<u64>, from: In<u64>, bytes: In<u64>, count: usize,
        attributes: In<BatchAttributes>, starts: In<usize>, attribute_count: usize, stream: Handle,
    ) -> Result {
        batch(call, ([to, from, bytes], count), (attributes, starts, attribute_count), stream)
    }

    #[export(
        cudaMemcpyBatchAsync_cuda12, cudaMemcpyBatchAsync_ptsz_cuda12, cuMemcpyBatchAsync,
        cuMemcpyBatchAsync_ptsz
    )]
    fn queue_batch_12(
        call: &mut Call, to: In<u64>, from: In<u64>, bytes: In<u64>, count: usize,
        attributes: In<BatchAttributes>, starts: In<usize>, attribute_count: usize, failed: Out<usize>, stream: Handle,
    ) -> Result {
        failed.set_if_wanted(usize::MAX)?;
        batch(call, ([to, from, bytes], count), (attributes, starts, attribute_count), stream)
    }
}
