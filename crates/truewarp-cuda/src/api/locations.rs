//! Where memory is, or is to be reached from.

use truewarp_vgpu::system::DeviceId;

use super::prelude::*;

const PINNED: i32 = 1;

/// `cudaMemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: i32,
    pub id: i32,
}

const _: () = assert!(size_of::<Location>() == 8);

/// `cudaMemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

const _: () = assert!(size_of::<Access>() == 12);

impl Access {
    pub const NONE: u32 = 0;
    pub const READ: u32 = 1;
    pub const READ_AND_WRITE: u32 = 3;
}

impl Location {
    pub const DEVICE: i32 = 1;
    pub const HOST: i32 = 2;
    /// The two after that are NUMA nodes of the host.
    const LAST: i32 = 4;

    /// As CUDA 12 names one: by a device's ordinal, or -1 for the host.
    pub fn of_ordinal(id: i32) -> Self {
        Self { kind: if id == -1 { Self::HOST } else { Self::DEVICE }, id }
    }

    pub fn check_kind(self) -> Result {
        require((Self::DEVICE..=Self::LAST).contains(&self.kind), "the type of location is invalid")
    }

    /// For a call to which a wrong ordinal is only an invalid value.
    pub fn device(self, call: &Call) -> Result<DeviceId> {
        call.check_initialised().and(require(self.kind == Self::DEVICE, "the location is not a device"))?;
        call.device(self.id).map_err(|error| Error { status: Status::InvalidValue, ..error })
    }

    /// The device on which memory of this type is to be allocated.
    pub fn for_allocating(self, call: &Call, allocation_type: i32) -> Result<DeviceId> {
        self.check_kind().and(require(allocation_type != 0, "the type of allocation is invalid"))?;
        if (allocation_type, self.kind) != (PINNED, Self::DEVICE) {
            call.unsupported("host or managed memory");
        }
        call.device(self.id)
    }
}
