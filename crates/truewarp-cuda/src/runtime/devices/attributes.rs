//! A device's attributes, under CUDA's names and numbers. What no architecture changes is as on an H100.

use super::card;

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// What a block may have unless its kernel opts in to more.
pub const SHARED_BYTES_PER_BLOCK: u32 = 48 << 10;
const LAST_NUMBER: i32 = 147;

macro_rules! attributes {
    (|$number:ident, $card:ident, $capability:ident, $since:ident| $($name:ident = $code:literal => $value:expr,)*) => {
        #[derive(Clone, Copy)]
        pub enum DeviceAttribute {
            $($name,)*
        }

        impl DeviceAttribute {
            /// For the card with this number on the machine.
            pub fn value(self, $number: u8) -> i32 {
                let ($card, $capability) = (card::card(), card::compute_capability() as i32);
                let $since = |least| i32::from($capability >= least);
                match self {
                    $(DeviceAttribute::$name => $value,)*
                }
            }
        }

        /// The value of the attribute that CUDA gives this code. Those not listed are features that are absent.
        pub fn by_code(code: i32, card: u8) -> Option<i32> {
            match code {
                $($code => Some(DeviceAttribute::$name.value(card)),)*
                _ => (1..=LAST_NUMBER).contains(&code).then_some(0),
            }
        }
    };
}

attributes! { |number, card, capability, since|
    MaxThreadsPerBlock = 1 => MAX_THREADS_PER_BLOCK as i32,
    MaxBlockDimX = 2 => 1024,
    MaxBlockDimY = 3 => 1024,
    MaxBlockDimZ = 4 => 64,
    MaxGridDimX = 5 => i32::MAX,
    MaxGridDimY = 6 => 65_535,
    MaxGridDimZ = 7 => 65_535,
    MaxSharedMemoryPerBlock = 8 => SHARED_BYTES_PER_BLOCK as i32,
    TotalConstantMemory = 9 => 64 << 10,
    WarpSize = 10 => 32,
    MaxPitch = 11 => i32::MAX,
    MaxRegistersPerBlock = 12 => 65_536,
    ClockRate = 13 => 1_980_000,
    TextureAlignment = 14 => 512,
    GpuOverlap = 15 => 1,
    MultiProcessorCount = 16 => card.multiprocessors as i32,
    KernelExecTimeout = 17 => 0,
    Integrated = 18 => 0,
    CanMapHostMemory = 19 => 1,
    ComputeMode = 20 => 0,
    Texture1DWidth = 21 => 1 << 17,
    Texture2DWidth = 22 => 1 << 17,
    Texture2DHeight = 23 => 1 << 16,
    Texture3DWidth = 24 => 1 << 14,
    Texture3DHeight = 25 => 1 << 14,
    Texture3DDepth = 26 => 1 << 14,
    Texture2DLayeredWidth = 27 => 1 << 15,
    Texture2DLayeredHeight = 28 => 1 << 15,
    Texture2DLayeredLayers = 29 => 2048,
    SurfaceAlignment = 30 => 512,
    ConcurrentKernels = 31 => 1,
    EccEnabled = 32 => (capability < 120).into(),
    PciBusId = 33 => card::pci_bus(number).into(),
    PciDeviceId = 34 => 0,
    TccDriver = 35 => 0,
    MemoryClockRate = 36 => 2_619_000,
    GlobalMemoryBusWidth = 37 => 5120,
    L2CacheSize = 38 => card.cache_bytes as i32,
    MaxThreadsPerMultiProcessor = 39 => card.threads as i32,
    AsyncEngineCount = 40 => 3,
    UnifiedAddressing = 41 => 1,
    Texture1DLayeredWidth = 42 => 1 << 15,
    Texture1DLayeredLayers = 43 => 2048,
    CanTex2DGather = 44 => 1,
    Texture2DGatherWidth = 45 => 1 << 15,
    Texture2DGatherHeight = 46 => 1 << 15,
    Texture3DWidthAlt = 47 => 1 << 13,
    Texture3DHeightAlt = 48 => 1 << 13,
    Texture3DDepthAlt = 49 => 1 << 15,
    PciDomainId = 50 => 0,
    TexturePitchAlignment = 51 => 32,
    TextureCubemapWidth = 52 => 1 << 15,
    TextureCubemapLayeredWidth = 53 => 1 << 15,
    TextureCubemapLayeredLayers = 54 => 2046,
    Surface1DWidth = 55 => 1 << 15,
    Surface2DWidth = 56 => 1 << 17,
    Surface2DHeight = 57 => 1 << 16,
    Surface3DWidth = 58 => 1 << 14,
    Surface3DHeight = 59 => 1 << 14,
    Surface3DDepth = 60 => 1 << 14,
    Surface1DLayeredWidth = 61 => 1 << 15,
    Surface1DLayeredLayers = 62 => 2048,
    Surface2DLayeredWidth = 63 => 1 << 15,
    Surface2DLayeredHeight = 64 => 1 << 15,
    Surface2DLayeredLayers = 65 => 2048,
    SurfaceCubemapWidth = 66 => 1 << 15,
    SurfaceCubemapLayeredWidth = 67 => 1 << 15,
    SurfaceCubemapLayeredLayers = 68 => 2046,
    Texture1DLinearWidth = 69 => 1 << 28,
    Texture2DLinearWidth = 70 => 1 << 17,
    Texture2DLinearHeight = 71 => 65_000,
    Texture2DLinearPitch = 72 => (1 << 21) - 32,
    Texture2DMipmappedWidth = 73 => 1 << 15,
    Texture2DMipmappedHeight = 74 => 1 << 15,
    ComputeCapabilityMajor = 75 => capability / 10,
    ComputeCapabilityMinor = 76 => capability % 10,
    Texture1DMipmappedWidth = 77 => 1 << 15,
    StreamPrioritiesSupported = 78 => 1,
    GlobalL1CacheSupported = 79 => 1,
    LocalL1CacheSupported = 80 => 1,
    MaxSharedMemoryPerMultiprocessor = 81 => card.shared_bytes() as i32,
    MaxRegistersPerMultiprocessor = 82 => 65_536,
    ManagedMemory = 83 => 1,
    IsMultiGpuBoard = 84 => 0,
    MultiGpuBoardGroupId = 85 => 0,
    HostNativeAtomicSupported = 86 => 0,
    SingleToDoublePrecisionPerfRatio = 87 => 2,
    PageableMemoryAccess = 88 => 0,
    ConcurrentManagedAccess = 89 => 1,
    ComputePreemptionSupported = 90 => 1,
    CanUseHostPointerForRegisteredMem = 91 => 1,
    CooperativeLaunch = 95 => 1,
    CooperativeMultiDeviceLaunch = 96 => 0,
    MaxSharedMemoryPerBlockOptin = 97 => (card.shared_bytes() - card.reserved_bytes) as i32,
    HostRegisterSupported = 99 => 1,
    PageableMemoryAccessUsesHostPageTables = 100 => 0,
    DirectManagedMemAccessFromHost = 101 => 0,
    VirtualMemoryManagementSupported = 102 => 1,
    HandleTypePosixFileDescriptorSupported = 103 => 1,
    MaxBlocksPerMultiprocessor = 106 => card.blocks as i32,
    GenericCompressionSupported = 107 => 1,
    MaxPersistingL2CacheSize = 108 => since(80) * (card.cache_bytes as i32 / 8 * 5),
    MaxAccessPolicyWindowSize = 109 => since(80) * (128 << 20),
    ReservedSharedMemoryPerBlock = 111 => card.reserved_bytes as i32,
    SparseCudaArraySupported = 112 => 0,
    HostRegisterReadOnlySupported = 113 => 1,
    TimelineSemaphoreInteropSupported = 114 => 0,
    MemoryPoolsSupported = 115 => 1,
    GpuDirectRdmaSupported = 116 => 0,
    GpuDirectRdmaFlushWritesOptions = 117 => 0,
    GpuDirectRdmaWritesOrdering = 118 => 0,
    MemoryPoolSupportedHandleTypes = 119 => 1,
    ClusterLaunch = 120 => since(90),
    DeferredMappingCudaArraySupported = 121 => 0,
    CanUse64BitStreamMemOps = 122 => 1,
    CanUseStreamWaitValueNor = 123 => 1,
    IpcEventSupport = 125 => 0,
    MemSyncDomainCount = 126 => 1 + 3 * since(90),
    TensorMapAccessSupported = 127 => since(90),
    UnifiedFunctionPointers = 129 => 0,
    NumaConfig = 130 => 0,
    NumaId = 131 => -1,
    MpsEnabled = 133 => 0,
    HostNumaId = 134 => 0,
    GpuPciDeviceId = 139 => 0,
    GpuPciSubsystemId = 140 => 0,
    HostNumaMultinodeIpcSupported = 143 => 0,
}
