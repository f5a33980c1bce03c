//! CUDA arrays and the formats of their texels.

use truewarp_vgpu::system::{Channel, Texel};

use super::prelude::*;
use super::shapes::RuntimeExtent;
use crate::runtime::call::give_up_on;
use crate::runtime::devices::attributes::DeviceAttribute;
use crate::runtime::ops::arrays;

/// `cudaChannelFormatDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RuntimeFormat {
    bits: [u32; 4],
    kind: u32,
}

const _: () = assert!(size_of::<RuntimeFormat>() == 20);

/// A `CUarray_format`, and a number of channels.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverFormat(u32, u32);

/// `CUDA_ARRAY_DESCRIPTOR`, or with three axes the start of `CUDA_ARRAY3D_DESCRIPTOR`, whose flags follow.
#[derive(Clone, Copy)]
#[repr(C)]
struct Description<const AXES: usize>([u64; AXES], DriverFormat);

const _: () = assert!(size_of::<Description<2>>() == 24);
const _: () = assert!(size_of::<Description<3>>() == 32);

/// In the runtime's order.
const KINDS: [Channel; 3] = [Channel::Signed, Channel::Unsigned, Channel::Float];
const FORMATS: [(u32, Channel, u32); 8] = [
    (1, Channel::Unsigned, 8),
    (2, Channel::Unsigned, 16),
    (3, Channel::Unsigned, 32),
    (8, Channel::Signed, 8),
    (9, Channel::Signed, 16),
    (10, Channel::Signed, 32),
    (16, Channel::Float, 16),
    (32, Channel::Float, 32),
];

fn texel(kind: Option<Channel>, bits: u32, channels: u32) -> Result<Texel> {
    let kind = kind.filter(|&kind| {
        FORMATS.iter().any(|it| (it.1, it.2) == (kind, bits)) && matches!(channels, 1 | 2 | 4)
    });
    let cause = "a texel has 1, 2 or 4 equal channels of 8, 16 or 32 bits";
    Ok(Texel { kind: kind.ok_or_else(|| Status::InvalidChannels.because(cause))?, bits, channels })
}

fn unusual_format() -> ! {
    give_up_on("a function with a normalised, compressed or video format of texels")
}

impl RuntimeFormat {
    pub fn texel(self) -> Result<Texel> {
        if self.kind as usize > KINDS.len() {
            unusual_format();
        }
        let channels = self.bits.iter().take_while(|&&bits| bits == self.bits[0]).count();
        let is_regular = self.bits[channels..].iter().all(|&bits| bits == 0);
        texel(KINDS.get(self.kind as usize).copied().filter(|_| is_regular), self.bits[0], channels as u32)
    }

    pub fn of(texel: Texel) -> Self {
        let bits = [0, 1, 2, 3].map(|channel| if channel < texel.channels { texel.bits } else { 0 });
        Self { bits, kind: KINDS.iter().take_while(|&&kind| kind != texel.kind).count() as u32 }
    }
}

impl DriverFormat {
    pub fn texel(self) -> Result<Texel> {
        if self.0 > 32 {
            unusual_format();
        }
        let format = FORMATS.iter().find(|it| it.0 == self.0);
        texel(format.map(|it| it.1), format.map_or(0, |it| it.2), self.1)
    }

    pub fn of(texel: Texel) -> Self {
        let format = FORMATS.iter().find(|it| (it.1, it.2) == (texel.kind, texel.bits));
        Self(format.expect("it was checked").0, texel.channels)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: u32, y: u32, z: u32, w: u32, kind: u32) -> RuntimeFormat {
    RuntimeFormat { bits: [x, y, z, w], kind }
}

exports!(
    #[export(cudaMalloc3DArray)]
    fn create(
        call: &mut Call,
        array: Out<Handle>,
        format: In<RuntimeFormat>,
        extent: RuntimeExtent,
        flags: u32,
    ) -> Result {
        array.check()?;
        array.set(arrays::create(call, format.get()?.texel()?, extent.0, flags)?)
    }

    #[export(cudaMallocArray)]
    fn create_flat(
        call: &mut Call,
        array: Out<Handle>,
        format: In<RuntimeFormat>,
        width: u64,
        height: u64,
        flags: u32,
    ) -> Result {
        create(call, array, format, RuntimeExtent([width, height, 0]), flags)
    }

    #[export(cuArray3DCreate_v2)]
    fn driver_create(call: &mut Call, array: Out<Handle>, description: In<Description<3>>) -> Result {
        let Description(extent, format) = array.check().and(description.get())?;
        array.set(arrays::create(call, format.texel()?, extent, description.item(1).cast().get()?)?)
    }

    #[export(cuArrayCreate_v2)]
    fn driver_create_flat(call: &mut Call, array: Out<Handle>, description: In<Description<2>>) -> Result {
        let Description([width, height], format) = array.check().and(description.get())?;
        array.set(arrays::create(call, format.texel()?, [width, height, 0], 0)?)
    }

    #[export(cudaFreeArray, cuArrayDestroy)]
    fn destroy(call: &mut Call, array: Handle) -> Result {
        if array == Handle::NULL && call.api == Api::Runtime {
            call.check_healthy()
        } else {
            arrays::destroy(call, array)
        }
    }

    #[export(cudaArrayGetInfo)]
    fn describe(
        call: &mut Call,
        format: Out<RuntimeFormat>,
        extent: Out<RuntimeExtent>,
        flags: Out<u32>,
        array: Handle,
    ) -> Result {
        let array = call.images.array(array)?;
        format.set_if_wanted(RuntimeFormat::of(array.image.texel))?;
        extent.set_if_wanted(RuntimeExtent(array.extent)).and(flags.set_if_wanted(array.flags))
    }

    #[export(cudaGetChannelDesc)]
    fn format(call: &mut Call, format: Out<RuntimeFormat>, array: Handle) -> Result {
        format.set(RuntimeFormat::of(call.images.array(array)?.image.texel))
    }

    #[export(cuArray3DGetDescriptor_v2)]
    fn driver_describe(call: &mut Call, description: Out<Description<3>>, array: Handle) -> Result {
        let array = call.images.array(array)?;
        description.set(Description(array.extent, DriverFormat::of(array.image.texel)))?;
        description.item(1).cast().set(array.flags)
    }

    #[export(cuArrayGetDescriptor_v2)]
    fn driver_describe_flat(call: &mut Call, description: Out<Description<2>>, array: Handle) -> Result {
        let array = call.images.array(array)?;
        description.set(Description([array.extent[0], array.extent[1]], DriverFormat::of(array.image.texel)))
    }

    #[export(cudaDeviceGetTexture1DLinearMaxWidth)]
    fn linear_limit(call: &mut Call, texels: Out<u64>, _format: usize, device: i32) -> Result {
        texels.set(DeviceAttribute::Texture1DLinearWidth.value(call.card(device)?) as u64)
    }

    #[export(cuDeviceGetTexture1DLinearMaxWidth)]
    fn driver_linear_limit(
        call: &mut Call,
        texels: Out<u64>,
        _format: u32,
        _channels: u32,
        device: i32,
    ) -> Result {
        linear_limit(call, texels, 0, device)
    }
);
