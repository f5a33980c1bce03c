//! The structures that describe copies and fills.

use truewarp_vgpu::system::Rows;

use super::prelude::*;
use crate::runtime::memory::transfers::{Direction, Fill, Memcpy, rows};
use crate::runtime::ops::modules;

const DEFAULT_KIND: u32 = 4;
const ON_HOST: u32 = 1;
const ON_DEVICE: u32 = 2;
const IN_ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// `cudaExtent`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RuntimeExtent(pub [u64; 3]);

const _: () = assert!(size_of::<RuntimeExtent>() == 24);

/// `cudaPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

const _: () = assert!(size_of::<Pitched>() == 32);

/// The rows that start at a position in pitched memory.
fn rows_at(address: u64, pitch: u64, height: u64, [x, y, z]: [u64; 3]) -> Rows {
    let slice = pitch.saturating_mul(height);
    let offset = slice.saturating_mul(z).saturating_add(pitch.saturating_mul(y)).saturating_add(x);
    Rows { address: address.saturating_add(offset), pitch, slice }
}

/// Fails if an extent at this position leaves the rows or the slices of pitched memory. Zero stands for any size.
pub fn check_rows([x, y, _]: [u64; 3], pitch: u64, height: u64, extent: [u64; 3]) -> Result {
    let fits = |start: u64, size: u64, room: u64| room == 0 || start.saturating_add(size) <= room;
    let is_inside = fits(x, extent[0], pitch) && fits(y, extent[1], height);
    require(is_inside || extent.contains(&0), "the copy leaves the rows or the slices of pitched memory")
}

impl Pitched {
    pub fn rows(self) -> Rows {
        rows_at(self.address, self.pitch, self.height, [0; 3])
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeSide {
    array: Handle,
    position: [u64; 3],
    memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RuntimeCopy {
    sides: [RuntimeSide; 2],
    extent: RuntimeExtent,
    kind: u32,
}

const _: () = assert!(size_of::<RuntimeCopy>() == 160);

impl RuntimeCopy {
    /// An array's position counts texels, and so does the extent if either side is one.
    pub fn memcpy(self, call: &mut Call) -> Result<Memcpy> {
        let [from, to] =
            self.sides.map(|side| (side.array != Handle::NULL).then(|| call.images.array(side.array)));
        let arrays = [from.transpose()?, to.transpose()?];
        let unit = arrays[0].or(arrays[1]).map_or(1, |array| array.image.texel.bytes().into());
        let in_bytes = |[x, y, z]: [u64; 3]| [x.saturating_mul(unit), y, z];
        let [from, to] = [0, 1].map(|side| match (arrays[side], self.sides[side]) {
            (Some(array), RuntimeSide { position, .. }) => {
                array.rows(in_bytes(position), in_bytes(self.extent.0))
            }
            (None, RuntimeSide { position, memory, .. }) => {
                Ok(rows_at(memory.address, memory.pitch, memory.height, position))
            }
        });
        let copy =
            Memcpy::new(call.memory(), to?, from?, in_bytes(self.extent.0), Direction::of(self.kind)?)?;
        let mut pitched = self.sides.iter().filter(|side| side.array == Handle::NULL);
        pitched.try_for_each(|it| check_rows(it.position, it.memory.pitch, it.memory.height, copy.extent))?;
        Ok(copy)
    }

    pub fn of(Memcpy { from, to, extent }: Memcpy) -> Self {
        let sides = [from, to].map(|Rows { address, pitch, slice }| {
            let height = slice.checked_div(pitch).unwrap_or(0).max(extent[1]);
            RuntimeSide {
                array: Handle::NULL,
                position: [0; 3],
                memory: Pitched { address, pitch, width: extent[0], height },
            }
        });
        Self { sides, extent: RuntimeExtent(extent), kind: DEFAULT_KIND }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PeerSide {
    side: RuntimeSide,
    device: i32,
}

/// `cudaMemcpy3DPeerParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PeerCopy {
    sides: [PeerSide; 2],
    extent: RuntimeExtent,
}

const _: () = assert!(size_of::<PeerCopy>() == 168);

impl PeerCopy {
    pub fn memcpy(self, call: &mut Call) -> Result<Memcpy> {
        self.sides.iter().try_for_each(|side| call.device(side.device).map(drop))?;
        RuntimeCopy { sides: self.sides.map(|it| it.side), extent: self.extent, kind: DEFAULT_KIND }
            .memcpy(call)
    }
}

/// The part that the driver's two structures share.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverPointer {
    memory_type: u32,
    host: u64,
    device: u64,
    array: Handle,
}

fn driver_copy(
    call: &mut Call,
    sides: [(DriverPointer, u64, u64, [u64; 3]); 2],
    extent: [u64; 3],
) -> Result<Memcpy> {
    let [from, to] = sides.map(|(pointer, pitch, height, position)| {
        if pointer.memory_type == IN_ARRAY {
            return call.images.array(pointer.array)?.rows(position, extent);
        }
        let address = if pointer.memory_type == ON_HOST { pointer.host } else { pointer.device };
        require(
            matches!(pointer.memory_type, ON_HOST | ON_DEVICE | UNIFIED),
            "the type of memory is invalid",
        )?;
        Ok(rows_at(address, if pitch == 0 { extent[0] } else { pitch }, height, position))
    });
    let [from_device, to_device] = sides.map(|(pointer, ..)| pointer.memory_type == ON_DEVICE);
    Memcpy::new(call.memory(), to?, from?, extent, Direction { from_device, to_device })
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side2D {
    position: [u64; 2],
    pointer: DriverPointer,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    sides: [Side2D; 2],
    extent: [u64; 2],
}

const _: () = assert!(size_of::<Copy2D>() == 128);

impl Copy2D {
    pub fn memcpy(self, call: &mut Call) -> Result<Memcpy> {
        let sides =
            self.sides.map(|Side2D { position: [x, y], pointer, pitch }| (pointer, pitch, 0, [x, y, 0]));
        driver_copy(call, sides, [self.extent[0], self.extent[1], 1])
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side3D {
    position: [u64; 3],
    level: u64,
    pointer: DriverPointer,
    /// Where `CUDA_MEMCPY3D_PEER` has its context.
    reserved: usize,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    sides: [Side3D; 2],
    extent: [u64; 3],
}

const _: () = assert!(size_of::<Copy3D>() == 200);

impl Copy3D {
    pub fn memcpy(self, call: &mut Call) -> Result<Memcpy> {
        driver_copy(
            call,
            self.sides.map(|side| (side.pointer, side.pitch, side.height, side.position)),
            self.extent,
        )
    }

    pub fn of(copy: Memcpy) -> Self {
        let sides = RuntimeCopy::of(copy).sides.map(|RuntimeSide { memory, position, .. }| {
            let pointer =
                DriverPointer { memory_type: UNIFIED, host: 0, device: memory.address, array: Handle::NULL };
            Side3D { position, level: 0, pointer, reserved: 0, pitch: memory.pitch, height: memory.height }
        });
        Self { sides, extent: copy.extent }
    }
}

/// The structure for three dimensions of whichever interface is being called.
pub fn any_copy(call: &mut Call, copy: In<u8>) -> Result<Memcpy> {
    match call.api {
        Api::Runtime => copy.cast::<RuntimeCopy>().get()?.memcpy(call),
        Api::Driver => copy.cast::<Copy3D>().get()?.memcpy(call),
    }
}

/// `cudaMemsetParams`, and the driver's like it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FillParams {
    address: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    height: u64,
}

const _: () = assert!(size_of::<FillParams>() == 40);

impl FillParams {
    pub fn fill(self, call: &Call) -> Result<Fill> {
        require(self.width > 0 && self.height > 0, "a node must fill something")?;
        Fill::new(
            call.memory(),
            rows(self.address, self.pitch),
            self.value,
            self.element_bytes,
            [self.width, self.height, 1],
        )
    }

    pub fn of(Fill { to, value, element_bytes, extent: [bytes, height, _] }: Fill) -> Self {
        let width = bytes / u64::from(element_bytes);
        Self { address: to.address, pitch: to.pitch, value, element_bytes, width, height }
    }
}

/// A copy to or from part of a device variable.
pub fn symbol_copy(
    call: &mut Call,
    symbol: usize,
    offset: u64,
    other: u64,
    bytes: u64,
    kind: u32,
    is_to: bool,
) -> Result<Memcpy> {
    if bytes == 0 {
        return Memcpy::linear(call.memory(), other, other, 0, Direction::INFERRED);
    }
    let (address, direction) =
        (modules::symbol(call, symbol)?.address.saturating_add(offset), Direction::of(kind)?);
    if kind != DEFAULT_KIND && !(if is_to { direction.to_device } else { direction.from_device }) {
        return Err(Status::InvalidDirection.because("the direction says that the symbol is on the host"));
    }
    let (to, from) = if is_to { (address, other) } else { (other, address) };
    Memcpy::linear(call.memory(), to, from, bytes, direction)
}
