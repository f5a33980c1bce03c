//! `cudaDeviceProp`, whose layout changed in CUDA 13.

use super::prelude::*;
use crate::runtime::devices::attributes::DeviceAttribute::{self, *};

/// A run of fields, each of which holds an attribute.
enum Fields {
    Ints(&'static [DeviceAttribute]),
    /// Dropped in CUDA 13.
    OldInts(&'static [DeviceAttribute]),
    /// Added in CUDA 13.
    NewInts(&'static [DeviceAttribute]),
    Sizes(&'static [DeviceAttribute]),
}

use Fields::*;

/// What follows `totalGlobalMem`.
const LAYOUT: &[Fields] = &[
    Sizes(&[MaxSharedMemoryPerBlock]),
    Ints(&[MaxRegistersPerBlock, WarpSize]),
    Sizes(&[MaxPitch]),
    Ints(&[
        MaxThreadsPerBlock,
        MaxBlockDimX,
        MaxBlockDimY,
        MaxBlockDimZ,
        MaxGridDimX,
        MaxGridDimY,
        MaxGridDimZ,
    ]),
    OldInts(&[ClockRate]),
    Sizes(&[TotalConstantMemory]),
    Ints(&[ComputeCapabilityMajor, ComputeCapabilityMinor]),
    Sizes(&[TextureAlignment, TexturePitchAlignment]),
    OldInts(&[GpuOverlap]),
    Ints(&[MultiProcessorCount]),
    OldInts(&[KernelExecTimeout]),
    Ints(&[Integrated, CanMapHostMemory]),
    OldInts(&[ComputeMode]),
    Ints(&[Texture1DWidth, Texture1DMipmappedWidth]),
    OldInts(&[Texture1DLinearWidth]),
    Ints(&[
        Texture2DWidth,
        Texture2DHeight,
        Texture2DMipmappedWidth,
        Texture2DMipmappedHeight,
        Texture2DLinearWidth,
        Texture2DLinearHeight,
        Texture2DLinearPitch,
        Texture2DGatherWidth,
        Texture2DGatherHeight,
        Texture3DWidth,
        Texture3DHeight,
        Texture3DDepth,
        Texture3DWidthAlt,
        Texture3DHeightAlt,
        Texture3DDepthAlt,
        TextureCubemapWidth,
        Texture1DLayeredWidth,
        Texture1DLayeredLayers,
        Texture2DLayeredWidth,
        Texture2DLayeredHeight,
        Texture2DLayeredLayers,
        TextureCubemapLayeredWidth,
        TextureCubemapLayeredLayers,
    ]),
    Ints(&[
        Surface1DWidth,
        Surface2DWidth,
        Surface2DHeight,
        Surface3DWidth,
        Surface3DHeight,
        Surface3DDepth,
        Surface1DLayeredWidth,
        Surface1DLayeredLayers,
        Surface2DLayeredWidth,
        Surface2DLayeredHeight,
        Surface2DLayeredLayers,
        SurfaceCubemapWidth,
        SurfaceCubemapLayeredWidth,
        SurfaceCubemapLayeredLayers,
    ]),
    Sizes(&[SurfaceAlignment]),
    Ints(&[
        ConcurrentKernels,
        EccEnabled,
        PciBusId,
        PciDeviceId,
        PciDomainId,
        TccDriver,
        AsyncEngineCount,
        UnifiedAddressing,
    ]),
    OldInts(&[MemoryClockRate]),
    Ints(&[
        GlobalMemoryBusWidth,
        L2CacheSize,
        MaxPersistingL2CacheSize,
        MaxThreadsPerMultiProcessor,
        StreamPrioritiesSupported,
        GlobalL1CacheSupported,
        LocalL1CacheSupported,
    ]),
    Sizes(&[MaxSharedMemoryPerMultiprocessor]),
    Ints(&[
        MaxRegistersPerMultiprocessor,
        ManagedMemory,
        IsMultiGpuBoard,
        MultiGpuBoardGroupId,
        HostNativeAtomicSupported,
    ]),
    OldInts(&[SingleToDoublePrecisionPerfRatio]),
    Ints(&[
        PageableMemoryAccess,
        ConcurrentManagedAccess,
        ComputePreemptionSupported,
        CanUseHostPointerForRegisteredMem,
        CooperativeLaunch,
    ]),
    OldInts(&[CooperativeMultiDeviceLaunch]),
    Sizes(&[MaxSharedMemoryPerBlockOptin]),
    Ints(&[
        PageableMemoryAccessUsesHostPageTables,
        DirectManagedMemAccessFromHost,
        MaxBlocksPerMultiprocessor,
        MaxAccessPolicyWindowSize,
    ]),
    Sizes(&[ReservedSharedMemoryPerBlock]),
    Ints(&[
        HostRegisterSupported,
        SparseCudaArraySupported,
        HostRegisterReadOnlySupported,
        TimelineSemaphoreInteropSupported,
        MemoryPoolsSupported,
        GpuDirectRdmaSupported,
        GpuDirectRdmaFlushWritesOptions,
        GpuDirectRdmaWritesOrdering,
        MemoryPoolSupportedHandleTypes,
        DeferredMappingCudaArraySupported,
        IpcEventSupport,
        ClusterLaunch,
        UnifiedFunctionPointers,
    ]),
    NewInts(&[
        NumaConfig,
        NumaId,
        MpsEnabled,
        HostNumaId,
        GpuPciDeviceId,
        GpuPciSubsystemId,
        HostNumaMultinodeIpcSupported,
    ]),
];

/// The fields up to `totalGlobalMem`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Identity {
    name: [u8; 256],
    uuid: [u8; 16],
    luid: [u8; 8],
    luid_node_mask: u32,
    memory_bytes: u64,
}

const _: () = assert!(size_of::<Identity>() == 296);

/// The sizes of the whole in CUDA 12 and 13. Both end in reserved fields.
const BYTES: [usize; 2] = [1032, 1008];

fn write(call: &mut Call, properties: Out<Identity>, device: i32, is_new: bool) -> Result {
    let (card, gpu, mut bytes) = (call.card(device)?, call.gpu.properties(), Vec::new());
    for fields in LAYOUT {
        match (fields, is_new) {
            (Ints(run), _) | (OldInts(run), false) | (NewInts(run), true) => {
                bytes.extend(run.iter().flat_map(|it| it.value(card).to_ne_bytes()))
            }
            (Sizes(run), _) => {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend(run.iter().flat_map(|it| i64::from(it.value(card)).to_ne_bytes()));
            }
            (OldInts(_) | NewInts(_), _) => {}
        }
    }
    bytes.resize(BYTES[usize::from(is_new)] - size_of::<Identity>(), 0);
    let name = std::array::from_fn(|index| gpu.name.as_bytes().get(index).copied().unwrap_or(0));
    let (uuid, memory_bytes) = (crate::protocol::card_uuid(card), gpu.memory_bytes);
    properties.set(Identity { name, uuid, luid: [0; 8], luid_node_mask: 0, memory_bytes })?;
    properties.item(1).cast().set_all(bytes)
}

exports!(
    #[export(cudaGetDeviceProperties)]
    fn properties(call: &mut Call, properties: Out<Identity>, device: i32) -> Result {
        write(call, properties, device, true)
    }

    #[export(cudaGetDeviceProperties_v2, cudaGetDeviceProperties_cuda12)]
    fn properties_12(call: &mut Call, properties: Out<Identity>, device: i32) -> Result {
        write(call, properties, device, false)
    }
);
