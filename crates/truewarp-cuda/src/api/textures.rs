//! Texture and surface objects.

use truewarp_vgpu::system::{Channel, Edge, Sampler, Texel};

use super::arrays::{DriverFormat, RuntimeFormat};
use super::prelude::*;
use crate::runtime::Runtime;
use crate::runtime::memory::arrays::Resource;
use crate::runtime::ops::{arrays, capture};

const ARRAY: u32 = 0;
const MIPMAPS: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;
/// In the order of both interfaces.
const EDGES: [Edge; 4] = [Edge::Wrap, Edge::Clamp, Edge::Mirror, Edge::Border];
const AS_INTEGER: u32 = 1;
const NORMALIZED: u32 = 2;
const SRGB: u32 = 0x10;
const SEAMLESS: u32 = 0x40;

/// The start of `cudaResourceDesc` or `CUDA_RESOURCE_DESC`. Only the fields of its type have values.
#[derive(Clone, Copy)]
#[repr(C)]
struct ResourceDescription<Format> {
    resource_type: u32,
    memory: u64,
    format: Format,
    sizes: [u64; 3],
}

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeSampler {
    edges: [u32; 3],
    filter: u32,
    read_mode: u32,
    srgb: u32,
    border: [u32; 4],
    normalized: u32,
    for_mipmaps: [u32; 6],
    seamless: u32,
}

const _: () = assert!(size_of::<RuntimeSampler>() == 72);

/// The start of `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverSampler {
    edges: [u32; 3],
    filter: u32,
    flags: u32,
    for_mipmaps: [u32; 5],
    border: [u32; 4],
}

const _: () = assert!(size_of::<DriverSampler>() == 56);

fn read_resource<Format: Copy>(
    call: &Call,
    given: In<u8>,
    texel: fn(Format) -> Result<Texel>,
) -> Result<Resource> {
    let (address, format) = (given.item(8).cast().get()?, given.item(16).cast::<Format>());
    let size =
        |index| given.item(std::mem::offset_of!(ResourceDescription<Format>, sizes)).cast().item(index).get();
    Ok(match given.cast().get()? {
        ARRAY => Resource::Array(Handle(address as usize)),
        MIPMAPS => call.unsupported("a mipmapped array"),
        LINEAR => Resource::Linear { address, texel: texel(format.get()?)?, bytes: size(0)? },
        PITCHED => Resource::Pitched {
            address,
            texel: texel(format.get()?)?,
            size: [size(0)?, size(1)?],
            pitch: size(2)?,
        },
        _ => return Err(Status::InvalidValue.because("the type of resource is unknown")),
    })
}

fn resource(call: &Call, given: In<u8>) -> Result<Resource> {
    match call.api {
        Api::Runtime => read_resource(call, given, RuntimeFormat::texel),
        Api::Driver => read_resource(call, given, DriverFormat::texel),
    }
}

fn write_resource<Format: Copy>(to: Out<u8>, resource: Resource, format: fn(Texel) -> Format) -> Result {
    let (resource_type, memory, texel, sizes) = match resource {
        Resource::Array(array) => return to.cast().set([ARRAY as usize, array.0]),
        Resource::Linear { address, texel, bytes } => (LINEAR, address, texel, [bytes, 0, 0]),
        Resource::Pitched { address, texel, size: [width, height], pitch } => {
            (PITCHED, address, texel, [width, height, pitch])
        }
    };
    to.cast().set(ResourceDescription { resource_type, memory, format: format(texel), sizes })
}

fn sampler(call: &Call, given: In<u8>, texel: Texel) -> Result<Sampler> {
    let can_be_fraction = texel.kind != Channel::Float && texel.bits < 32;
    let DriverSampler { edges, filter, flags, border, .. } = match call.api {
        Api::Driver => given.cast().get()?,
        Api::Runtime => {
            let RuntimeSampler { edges, filter, read_mode, srgb, border, normalized, seamless, .. } =
                given.cast().get()?;
            if read_mode != 0 && texel.bits == 32 && texel.kind != Channel::Float {
                return Err(
                    Status::InvalidNormalization.because("integers of 32 bits cannot be read as fractions")
                );
            }
            if filter != 0 && read_mode == 0 && texel.kind != Channel::Float {
                return Err(Status::InvalidFilter.because("linear filtering needs floats or fractions"));
            }
            let flags = [
                (AS_INTEGER, read_mode == 0),
                (NORMALIZED, normalized != 0),
                (SRGB, srgb != 0),
                (SEAMLESS, seamless != 0),
            ];
            let flags = flags.into_iter().map(|(flag, is_set)| flag * u32::from(is_set)).sum();
            DriverSampler { edges, filter, flags, border, for_mipmaps: [0; 5] }
        }
    };
    require(filter < 2 && edges.iter().all(|&edge| edge < 4), "an address or filter mode is unknown")?;
    let gives_fractions = can_be_fraction && flags & AS_INTEGER == 0;
    if flags & (SRGB | SEAMLESS) != 0 || filter != 0 && !gives_fractions && texel.kind != Channel::Float {
        call.unsupported("sRGB, a seamless cubemap or filtered integers");
    }
    let (edges, is_normalized) = (edges.map(|edge| EDGES[edge as usize]), flags & NORMALIZED != 0);
    Ok(Sampler { edges, is_linear: filter != 0, is_normalized, gives_fractions, border })
}

exports!(
    #[export(cudaCreateTextureObject, cuTexObjectCreate)]
    fn create_texture(
        call: &mut Call,
        texture: Out<Handle>,
        memory: In<u8>,
        sampling: In<u8>,
        object: In<u8>,
    ) -> Result {
        if !object.is_null() {
            call.unsupported("a resource view");
        }
        let resource = texture.check().and(resource(call, memory))?;
        let texel = call.images.image(call.memory(), resource)?.texel;
        let sampler = sampler(call, sampling, texel)?;
        texture.set(arrays::create_texture_object(call, resource, Some(sampler))?)
    }

    #[export(cudaCreateSurfaceObject, cuSurfObjectCreate)]
    fn create_surface(call: &mut Call, surface: Out<Handle>, memory: In<u8>) -> Result {
        let resource = surface.check().and(resource(call, memory))?;
        surface.set(arrays::create_texture_object(call, resource, None)?)
    }

    #[export(cudaDestroyTextureObject, cudaDestroySurfaceObject, cuTexObjectDestroy, cuSurfObjectDestroy)]
    fn destroy(call: &mut Call, object: Handle) -> Result {
        capture::forbid_strict(call)?;
        if object == Handle::NULL {
            call.check_healthy()
        } else {
            let Runtime { images, gpu, .. } = &mut **call;
            images.remove_object(gpu, object)
        }
    }

    #[export(
        cudaGetTextureObjectResourceDesc,
        cudaGetSurfaceObjectResourceDesc,
        cuTexObjectGetResourceDesc,
        cuSurfObjectGetResourceDesc
    )]
    fn memory(call: &mut Call, memory: Out<u8>, object: Handle) -> Result {
        match (call.images.resource_of(object)?, call.api) {
            (resource, Api::Runtime) => write_resource(memory, resource, RuntimeFormat::of),
            (resource, Api::Driver) => write_resource(memory, resource, DriverFormat::of),
        }
    }
);
