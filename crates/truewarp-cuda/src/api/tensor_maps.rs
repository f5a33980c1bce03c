//! Making tensor maps. The virtual GPU has their layout and the driver's rules.

use truewarp_vgpu::tensor_map::{self, DataType, TensorMap};

use super::prelude::*;
use crate::runtime::devices::card;

type Encoded = [u8; tensor_map::BYTES];

/// The arguments that both kinds of map take, from the type to the strides.
type Tensor = (u32, u32, u64, In<u64>, In<u64>);

/// The first `count` items of a list, and then zeros.
fn array<T: Copy + Default, const N: usize>(list: In<T>, count: usize) -> Result<[T; N]> {
    let items = list.list(count)?;
    Ok(std::array::from_fn(|index| items.get(index).copied().unwrap_or_default()))
}

fn check_place(map: Out<Encoded>) -> Result {
    if card::compute_capability() < 90 {
        return Err(Status::NotSupported.because("tensor maps need compute capability 9.0"));
    }
    map.check()?;
    let is_aligned = (map.readable().address() as u64).is_multiple_of(tensor_map::ALIGNMENT);
    require(is_aligned, "the map is not aligned to 64 bytes")
}

/// A map that lacks only its box.
fn describe(
    call: &Call,
    (element, rank, address, extents, strides): Tensor,
    steps: In<u32>,
    [interleave, swizzle, promotion, fill]: [u32; 4],
) -> Result<TensorMap> {
    if card::compute_capability() >= 100 && (matches!(element, 13..=15) || matches!(swizzle, 4..=6)) {
        call.unsupported("a tensor map with one of Blackwell's packed types or swizzles");
    }
    require((1..=5).contains(&rank), "the rank is not from 1 to 5")?;
    require(promotion <= 3 && fill <= 1, "the L2 promotion or the fill is unknown")?;
    let rank = rank as usize;
    Ok(TensorMap {
        address,
        element: DataType::from_driver(element).ok_or(Status::InvalidValue.because("the type is unknown"))?,
        rank,
        extents: array(extents, rank)?,
        strides: array(strides, rank - 1)?,
        span: [0; 5],
        steps: array(steps, rank)?,
        interleave,
        swizzle,
        fills_with_nan: fill == 1,
        corners: None,
    })
}

fn encode(to: Out<Encoded>, map: TensorMap) -> Result {
    map.validate().map_err(|rule| Status::InvalidValue.because(rule))?;
    to.set(map.to_bytes())
}

exports!(
    #[export(cuTensorMapEncodeTiled)]
    fn tiled(
        call: &mut Call,
        to: Out<Encoded>,
        element: u32,
        rank: u32,
        address: u64,
        extents: In<u64>,
        strides: In<u64>,
        span: In<u32>,
        steps: In<u32>,
        interleave: u32,
        swizzle: u32,
        promotion: u32,
        fill: u32,
    ) -> Result {
        check_place(to)?;
        let modes = [interleave, swizzle, promotion, fill];
        let map = describe(call, (element, rank, address, extents, strides), steps, modes)?;
        encode(to, TensorMap { span: array(span, map.rank)?, ..map })
    }

    #[export(cuTensorMapEncodeIm2col)]
    fn im2col(
        call: &mut Call,
        to: Out<Encoded>,
        element: u32,
        rank: u32,
        address: u64,
        extents: In<u64>,
        strides: In<u64>,
        lower: In<i32>,
        upper: In<i32>,
        channels: u32,
        pixels: u32,
        steps: In<u32>,
        interleave: u32,
        swizzle: u32,
        promotion: u32,
        fill: u32,
    ) -> Result {
        check_place(to)?;
        let modes = [interleave, swizzle, promotion, fill];
        let map = describe(call, (element, rank, address, extents, strides), steps, modes)?;
        let axes = map.rank.saturating_sub(2);
        let corners = Some([array(lower, axes)?, array(upper, axes)?]);
        encode(to, TensorMap { span: [channels, pixels, 0, 0, 0], corners, ..map })
    }

    #[export(cuTensorMapReplaceAddress)]
    fn replace_address(_: &mut Call, to: Out<Encoded>, address: u64) -> Result {
        check_place(to)?;
        let map = TensorMap::from_bytes(&to.get()?).map_err(|rule| Status::InvalidValue.because(rule))?;
        encode(to, TensorMap { address, ..map })
    }
);
