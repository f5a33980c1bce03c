//! Kernels, and the arguments of their launches.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use truewarp_driver::Function;
use truewarp_vgpu::modules::KernelInfo;
use truewarp_vgpu::system::{DeviceId, System};

use super::registers::Registers;
use crate::handles::{Handle, Object};
use crate::pointers::In;
use crate::runtime::devices::contexts::{CachePreference, Contexts};
use crate::runtime::reports::refusals::refused;
use crate::status::{Result, Status, require};

pub const MAX_PARAMETER_BYTES: usize = 32_764;
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_BYTES: usize = 2;

/// One handle serves as both `CUfunction` and `CUkernel`.
pub struct Kernel {
    pub module: Handle,
    pub name: CString,
    /// The host function that it was registered for.
    pub(super) stub: Option<usize>,
    /// In each context that has used it.
    pub(super) decoded: BTreeMap<Handle, Function>,
    pub(super) registers: Option<Registers>,
    settings: BTreeMap<DeviceId, Settings>,
    /// How many kernels shared its stub when they were last compared.
    pub(super) compared: usize,
}

/// What the program has set for a kernel on one device.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub(super) dynamic_shared_limit: Option<u32>,
    /// A percentage of the most shared memory.
    pub carveout: Option<u32>,
    pub cache: CachePreference,
}

impl Kernel {
    pub(super) fn new(module: Handle, name: &str, stub: Option<usize>) -> Self {
        let name = CString::new(name).expect("it came from a C string or from PTX");
        Self {
            module,
            name,
            stub,
            decoded: BTreeMap::new(),
            registers: None,
            settings: BTreeMap::new(),
            compared: 1,
        }
    }

    /// It holds for every context on the device.
    pub fn set_dynamic_shared_limit(
        &mut self,
        gpu: &mut System,
        contexts: &Contexts,
        device: DeviceId,
        bytes: u32,
    ) -> Result {
        for (&context, &function) in &self.decoded {
            if contexts.device_of(context)? == device {
                gpu.set_dynamic_shared_limit(function, bytes)
                    .map_err(|refusal| refused("a kernel", refusal))?;
            }
        }
        self.settings(device).dynamic_shared_limit = Some(bytes);
        Ok(())
    }

    pub fn settings(&mut self, device: DeviceId) -> &mut Settings {
        self.settings.entry(device).or_default()
    }

    /// Its module has left the context. If a device is given, its settings there go too.
    pub(super) fn forget(&mut self, context: Handle, device: Option<DeviceId>) {
        self.decoded.remove(&context);
        device.map(|device| self.settings.remove(&device));
    }
}

impl Object for Kernel {
    const NOUN: &str = "kernel";
    const INVALID: Status = Status::InvalidFunction;
}

/// `dim3`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dimensions(pub [u32; 3]);

const _: () = assert!(size_of::<Dimensions>() == 12);

/// The stream in the configuration of a graph's node.
pub const NO_STREAM: Handle = Handle(usize::MAX);

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct Configuration {
    pub grid: Dimensions,
    pub block: Dimensions,
    pub shared_bytes: usize,
    pub stream: Handle,
}

/// A kernel's arguments: a pointer to each, or a list of keys and values that names one buffer of all.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelArguments {
    pub each: In<In<u8>>,
    pub extra: In<In<u8>>,
}

#[derive(Clone)]
pub struct Launch {
    /// As the program named the kernel.
    pub given: usize,
    pub context: Handle,
    pub function: Function,
    pub info: Arc<KernelInfo>,
    pub shape: truewarp_driver::Launch,
    pub parameters: Arc<[u8]>,
    pub cooperative: bool,
    /// The shape of its clusters, if an attribute gives one.
    pub cluster: Option<[u32; 3]>,
    /// Whether it may start before the kernel ahead of it has ended.
    pub starts_early: bool,
}

impl Launch {
    /// One with no attributes.
    pub fn new(
        given: usize,
        context: Handle,
        (function, info): (Function, KernelInfo),
        shape: truewarp_driver::Launch,
        parameters: Vec<u8>,
    ) -> Self {
        Self {
            given,
            context,
            function,
            info: info.into(),
            shape,
            parameters: parameters.into(),
            cooperative: false,
            cluster: None,
            starts_early: false,
        }
    }
}

impl KernelArguments {
    pub fn each(each: In<In<u8>>) -> Self {
        Self { each, extra: In::NULL }
    }

    pub fn pack(self, info: &KernelInfo) -> Result<Vec<u8>> {
        let mut packed = vec![0; info.parameter_bytes];
        require(self.each.is_null() || self.extra.is_null(), "the arguments are given in both forms")?;
        if self.extra.is_null() {
            for (index, &(offset, bytes)) in info.parameters.iter().enumerate() {
                require(!self.each.is_null(), "the kernel takes arguments, but none are given")?;
                self.each.item(index).get()?.read(&mut packed[offset..offset + bytes])?;
            }
            return Ok(packed);
        }
        let (mut buffer, mut bytes) = (In::NULL, 0);
        for index in [0, 2, 4] {
            match self.extra.item(index).get()?.address() {
                EXTRA_END => break,
                EXTRA_BUFFER if index < 4 => buffer = self.extra.item(index + 1).get()?,
                EXTRA_BUFFER_BYTES if index < 4 => bytes = self.extra.item(index + 1).get()?.cast().get()?,
                _ => return Err(Status::InvalidValue.because("the extra options have an unknown key")),
            }
        }
        let cause = || format!("the kernel takes {} bytes of arguments, not {bytes}", packed.len());
        require((packed.len()..=MAX_PARAMETER_BYTES).contains(&bytes), &cause())?;
        if bytes > packed.len() {
            return Err(Status::OutOfResources.because(cause()));
        }
        if !packed.is_empty() {
            buffer.read(&mut packed)?;
        }
        Ok(packed)
    }
}
