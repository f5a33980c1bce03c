//! Creating and destroying arrays, and texture and surface objects.

use truewarp_vgpu::system::{Image, Sampler, Texel, Texture};

use super::{capture, memory};
use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::memory::arrays::{self, Resource, SUPPORTED_FLAGS};
use crate::runtime::memory::transfers::Extent;
use crate::status::{Result, require};

pub fn create(call: &mut Call, texel: Texel, extent: Extent, flags: u32) -> Result<Handle> {
    if flags > SUPPORTED_FLAGS {
        call.unsupported("a sparse, deferred or graphics array");
    }
    let ((geometry, size), context) = (arrays::shape(extent, flags)?, call.context()?);
    let [width, height, depth] = extent;
    let pitch = arrays::pitch(width, texel);
    let address = memory::allocate(call, Kind::Array, pitch * height.max(1) * depth.max(1))?;
    let image = Image { address, pitch, extent: size, geometry, texel };
    Ok(call.images.add_array(image, extent, flags, context))
}

pub fn destroy(call: &mut Call, array: Handle) -> Result {
    let address = call.images.array(array)?.image.address;
    memory::free(call, address, |kind| kind == Kind::Array)?;
    call.images.remove_array(array)
}

/// With no sampler it is a surface.
pub fn create_texture_object(
    call: &mut Call,
    resource: Resource,
    sampler: Option<Sampler>,
) -> Result<Handle> {
    let (image, context) = (call.images.image(call.memory(), resource)?, call.context()?);
    require(sampler.is_some() || matches!(resource, Resource::Array(_)), "a surface needs an array")?;
    capture::forbid_strict(call)?;
    let Runtime { images, gpu, .. } = &mut **call;
    Ok(images.add_object(gpu, resource, Texture { image, sampler }, context))
}
