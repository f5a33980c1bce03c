//! CUDA arrays, and texture and surface objects. An array is an allocation in rows, so every check applies to it.

use truewarp_vgpu::system::{Geometry, Image, Rows, System, Texel, Texture};

use super::transfers::Extent;
use super::view::MemoryView;
use crate::handles::{Handle, Object, Table};
use crate::runtime::devices::attributes::DeviceAttribute::{self, *};
use crate::status::{Result, Status, require};

const LAYERED: u32 = 1;
const FOR_SURFACES: u32 = 2;
const CUBEMAP: u32 = 4;
const FOR_GATHERING: u32 = 8;
pub const SUPPORTED_FLAGS: u32 = LAYERED | FOR_SURFACES | CUBEMAP | FOR_GATHERING;
/// Lets the widest access to a surface be aligned in every row.
const ROW_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy)]
pub struct Array {
    pub image: Image,
    /// As the program gave it, with zero for an axis that it lacks.
    pub extent: Extent,
    pub flags: u32,
    context: Handle,
}

impl Object for Array {
    const NOUN: &str = "array";
}

/// The memory of a texture or surface.
#[derive(Clone, Copy)]
pub enum Resource {
    Array(Handle),
    Linear { address: u64, texel: Texel, bytes: u64 },
    Pitched { address: u64, texel: Texel, size: [u64; 2], pitch: u64 },
}

/// A texture or surface object.
struct TextureObject {
    resource: Resource,
    context: Handle,
}

impl Object for TextureObject {
    const NOUN: &str = "texture or surface object";
    const INVALID: Status = Status::InvalidValue;
}

/// `limits` are the device's attributes for each axis that the extent has.
fn within(extent: Extent, limits: &[DeviceAttribute]) -> Result<[u32; 3]> {
    let mut sizes = limits.iter().map(|limit| limit.value(0) as u64);
    let fits = extent[0] > 0
        && extent.iter().all(|&size| size == 0 || sizes.next().is_some_and(|most| size <= most));
    require(fits, "the size is zero, or more than a texture of that kind can have")?;
    Ok(extent.map(|size| size.max(1) as u32))
}

impl Array {
    pub fn row_bytes(&self) -> u64 {
        u64::from(self.image.extent[0] * self.image.texel.bytes())
    }

    /// A part of it, for a copy. Both the position and the extent start with bytes.
    pub fn rows(&self, position: [u64; 3], extent: Extent) -> Result<Rows> {
        let (Image { address, pitch, .. }, [_, height, depth]) =
            (self.image, self.image.extent.map(u64::from));
        let size = [self.row_bytes(), height, depth];
        require(
            (0..3).all(|axis| position[axis].saturating_add(extent[axis]) <= size[axis]),
            "the copy leaves the array",
        )?;
        let ([x, y, z], slice) = (position, pitch * height);
        Ok(Rows { address: address + z * slice + y * pitch + x, pitch, slice })
    }
}

/// The geometry of a new array, and its size along each axis.
pub fn shape(extent: Extent, flags: u32) -> Result<(Geometry, [u32; 3])> {
    let can_gather = extent[1] > 0 && extent[2] == 0;
    require(flags & FOR_GATHERING == 0 || can_gather, "only an array of two axes can be gathered from")?;
    let ([width, height, depth], is_layered, is_cube) = (extent, flags & LAYERED != 0, flags & CUBEMAP != 0);
    let (axes, limits): (_, &[_]) = match (height, depth, is_layered, is_cube) {
        (_, 6.., _, true) if width == height && depth % 6 == 0 && (is_layered || depth == 6) => {
            (2, &[Texture2DLayeredWidth, Texture2DLayeredHeight, Texture3DDepth])
        }
        (0, 0, false, false) => (1, &[Texture1DWidth]),
        (1.., 0, false, false) => (2, &[Texture2DWidth, Texture2DHeight]),
        (1.., 1.., false, false) => (
            3,
            if depth > 16_384 {
                &[Texture3DWidthAlt, Texture3DHeightAlt, Texture3DDepthAlt]
            } else {
                &[Texture3DWidth, Texture3DHeight, Texture3DDepth]
            },
        ),
        (0, 1.., true, false) => (1, &[Texture1DLayeredWidth, Texture1DLayeredLayers]),
        (1.., 1.., true, false) => {
            (2, &[Texture2DLayeredWidth, Texture2DLayeredHeight, Texture2DLayeredLayers])
        }
        _ => return Err(Status::InvalidValue.because("the extent does not suit the flags")),
    };
    Ok((Geometry { axes, is_layered, is_cube }, within(extent, limits)?))
}

pub fn pitch(width: u64, texel: Texel) -> u64 {
    (width * u64::from(texel.bytes())).next_multiple_of(ROW_ALIGNMENT)
}

/// The program's arrays, and its texture and surface objects.
#[derive(Default)]
pub struct Images {
    arrays: Table<Array>,
    objects: Table<TextureObject>,
}

impl Images {
    pub fn add_array(&mut self, image: Image, extent: Extent, flags: u32, context: Handle) -> Handle {
        self.arrays.add(Array { image, extent, flags, context })
    }

    pub fn array(&self, array: Handle) -> Result<Array> {
        self.arrays.lookup(array).copied()
    }

    pub fn remove_array(&mut self, array: Handle) -> Result {
        self.arrays.remove(array).map(drop)
    }

    pub fn image(&self, memory: MemoryView<'_>, resource: Resource) -> Result<Image> {
        let (address, texel, extent, pitch, axes) = match resource {
            Resource::Array(array) => return Ok(self.array(array)?.image),
            Resource::Linear { address, texel, bytes } => (
                address,
                texel,
                within([(bytes / u64::from(texel.bytes())).max(1), 0, 0], &[Texture1DLinearWidth])?,
                0,
                1,
            ),
            Resource::Pitched { address, texel, size: [width, height], pitch } => {
                let extent = within([width, height, 0], &[Texture2DLinearWidth, Texture2DLinearHeight])?;
                let is_sound =
                    (width * u64::from(texel.bytes())..1 << 21).contains(&pitch) && pitch % 32 == 0;
                require(is_sound, "the pitch must hold a row, be a multiple of 32, and be under 2 MiB")?;
                (address, texel, extent, pitch, 2)
            }
        };
        require(memory.kind_near(address).is_some(), "the device cannot reach the memory")?;
        require(address % 512 == 0, "the memory is not aligned to 512 bytes")?;
        Ok(Image {
            address,
            pitch,
            extent,
            geometry: Geometry { axes, is_layered: false, is_cube: false },
            texel,
        })
    }

    pub fn add_object(
        &mut self,
        gpu: &mut System,
        resource: Resource,
        texture: Texture,
        context: Handle,
    ) -> Handle {
        let object = self.objects.add(TextureObject { resource, context });
        gpu.set_texture(object.0 as u64, Some(texture));
        object
    }

    pub fn resource_of(&self, object: Handle) -> Result<Resource> {
        Ok(self.objects.lookup(object)?.resource)
    }

    pub fn remove_object(&mut self, gpu: &mut System, object: Handle) -> Result {
        self.objects.remove(object).map(|_| gpu.set_texture(object.0 as u64, None))
    }

    pub fn remove_all_of(&mut self, gpu: &mut System, context: Handle) {
        self.arrays.0.retain(|_, array| array.context != context);
        let objects = self.objects.0.extract_if(.., |_, object| object.context == context);
        objects.for_each(|(object, _)| gpu.set_texture(object.0 as u64, None));
    }
}
