//! Kernels and their launches.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use truewarp_diagnostics::Role;
use truewarp_driver::Function;
use truewarp_vgpu::modules::{KernelError, KernelInfo};
use truewarp_vgpu::system::DeviceId;

use super::call::Call;
use super::findings;
use super::modules::refused;
use super::occupancy::CachePreference;
use super::registers::Registers;
use crate::handles::{Handle, Object};
use crate::host::process;
use crate::pointers::In;
use crate::protocol::{Site, Stack, Unchecked};
use crate::status::{Api, Error, Result, Status, require};

pub const MAX_PARAMETER_BYTES: usize = 32_764;
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_BYTES: usize = 2;

/// One handle serves as both `CUfunction` and `CUkernel`.
pub struct Kernel {
    pub module: Handle,
    pub name: CString,
    /// The host function that it was registered for.
    pub stub: Option<usize>,
    /// In each context that has used it.
    decoded: BTreeMap<Handle, Function>,
    pub registers: Option<Registers>,
    settings: BTreeMap<DeviceId, Settings>,
    /// How many kernels shared its stub when they were last compared.
    compared: usize,
}

/// What the program has set for a kernel on one device.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    dynamic_shared_limit: Option<u32>,
    /// A percentage of the most shared memory.
    pub carveout: Option<u32>,
    pub cache: CachePreference,
}

impl Kernel {
    pub fn settings(&mut self, device: DeviceId) -> &mut Settings {
        self.settings.entry(device).or_default()
    }

    /// Its module has left the context. If a device is given, its settings there go too.
    pub fn forget(&mut self, context: Handle, device: Option<DeviceId>) {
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

pub fn about(name: &str) -> String {
    format!("kernel `{name}`")
}

impl KernelArguments {
    pub fn each(each: In<In<u8>>) -> Self {
        Self { each, extra: In::NULL }
    }

    fn pack(self, info: &KernelInfo) -> Result<Vec<u8>> {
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

impl Call {
    /// The one handle of a module's kernel. It does not look the kernel up.
    pub fn name_kernel(&mut self, module: Handle, name: String, stub: Option<usize>) -> Result<Handle> {
        if let Some(&known) = self.modules.get(module)?.kernels.get(&name) {
            return Ok(known);
        }
        let text = CString::new(name.as_str()).expect("it came from a C string or from PTX");
        let kernel = self.kernels.add(Kernel {
            module,
            name: text,
            stub,
            decoded: BTreeMap::new(),
            registers: None,
            settings: BTreeMap::new(),
            compared: 1,
        });
        self.modules.get(module)?.kernels.insert(name, kernel);
        stub.inspect(|&stub| self.stubs.entry(stub).or_default().push(kernel));
        Ok(kernel)
    }

    pub fn kernel_names(&mut self, module: Handle) -> Result<Vec<String>> {
        let loaded = self.loaded(module, "a module")?;
        self.gpu.kernel_names(loaded).map_err(|refusal| refused("a module", refusal))
    }

    /// The kernel that a handle or a host stub stands for.
    pub fn kernel(&mut self, given: usize) -> Result<Handle> {
        let kernel =
            self.stubs.get(&given).and_then(|kernels| kernels.first()).copied().unwrap_or(Handle(given));
        // Only null is an invalid function. Anything else is taken for a handle.
        let status = if given == 0 { Status::InvalidFunction } else { Status::InvalidHandle };
        self.kernels.get(kernel).map(|_| kernel).map_err(|error| Error { status, ..error })
    }

    /// The context in which a call that names none uses a kernel.
    pub fn context_of_kernel(&mut self, kernel: Handle) -> Result<Handle> {
        let module = self.kernels.get(kernel)?.module;
        self.home_of(module)
    }

    pub fn decode(&mut self, kernel: Handle) -> Result<(Function, KernelInfo)> {
        self.context_of_kernel(kernel).and_then(|context| self.decode_in(kernel, context))
    }

    pub fn decode_in(&mut self, kernel: Handle, context: Handle) -> Result<(Function, KernelInfo)> {
        self.healthy()?;
        let device = self.device_of(context)?;
        let found = self.kernels.get(kernel)?;
        let (module, decoded, name) =
            (found.module, found.decoded.get(&context).copied(), found.name.to_string_lossy().into_owned());
        let function = match decoded {
            Some(function) => function,
            None => self
                .loaded_in(module, context, &about(&name))
                .map(|id| self.gpu.find_kernel(id, &name))?
                .map_err(|refusal| {
                    match refusal {
                        // It was registered, so it must be in a part that has only machine code.
                        KernelError::NotFound(_) => process::give_up(Unchecked::no_ptx(
                            &about(&name),
                            Some("the program"),
                            super::card::compute_capability(),
                        )),
                        _ => refused(&about(&name), refusal),
                    }
                })?,
        };
        let found = self.kernels.get(kernel)?;
        if found.decoded.insert(context, function).is_none()
            && let Some(bytes) = found.settings(device).dynamic_shared_limit
        {
            self.gpu.set_dynamic_shared_limit(function, bytes).expect("another context's took it");
        }
        Ok((function, self.gpu.kernel_info(function).map_err(|refusal| refused(&about(&name), refusal))?))
    }

    /// It holds for every context on the device of this one.
    pub fn set_dynamic_shared_limit(&mut self, kernel: Handle, context: Handle, bytes: u32) -> Result {
        let (device, _) = (self.device_of(context)?, self.decode_in(kernel, context)?);
        for (context, function) in self.kernels.get(kernel)?.decoded.clone() {
            if self.device_of(context)? == device {
                self.gpu
                    .set_dynamic_shared_limit(function, bytes)
                    .map_err(|refusal| refused("a kernel", refusal))?;
            }
        }
        self.kernels.get(kernel)?.settings(device).dynamic_shared_limit = Some(bytes);
        Ok(())
    }

    /// The context that a launch runs in, which is its stream's. With none, it is a node for a graph.
    fn launch_context(&mut self, kernel: Handle, stream: Option<Handle>) -> Result<Handle> {
        let (home, module) = (self.context_of_kernel(kernel)?, self.kernels.get(kernel)?.module);
        let Some(stream) = stream else { return Ok(home) };
        let context = self.stream(stream)?.context;
        let (expected, actual) = (self.device_of(home)?, self.device_of(context)?);
        let cause = match self.modules.get(module)?.context != Handle::NULL {
            true if context != home => {
                "the kernel's module is loaded in another context than the stream's".into()
            }
            false if self.api == Api::Runtime && expected != actual => {
                format!("the stream is on device {}, but the current device is {}", actual.0, expected.0)
            }
            _ => return Ok(context),
        };
        Err(Status::InvalidHandle.because(cause))
    }

    fn check_shape(&mut self, kernel: Handle, launch: &Launch) -> Result {
        let (module, shape) = (self.kernels.get(kernel)?.module, launch.shape);
        let is_cuda_12 = self.modules.get(module)?.is_cuda_12;
        self.gpu.check_launch(launch.function, shape, launch.cooperative).map_err(
            |refusal| match refusal {
                KernelError::InvalidConfiguration(cause) if !is_cuda_12 => {
                    Status::InvalidValue.because(cause)
                }
                refusal => refused(&about(&launch.info.name), refusal),
            },
        )?;
        let threads = shape.block.iter().product();
        self.check_registers(kernel, &launch.info, threads)?;
        if launch.cooperative {
            let each = self
                .resource_usage(kernel, launch.context)?
                .resident_blocks(threads, shape.dynamic_shared_bytes as usize);
            let room = each * super::card::card().multiprocessors;
            if shape.grid.iter().product::<u32>() > room {
                let cause =
                    format_args!("only {room} blocks can be resident, not a grid of {:?}", shape.grid);
                return Err(Status::CooperativeTooLarge.because(cause));
            }
        }
        Ok(())
    }

    /// Checks a launch and copies its arguments. A shape that is refused invalidates the stream's capture.
    pub fn prepare(
        &mut self,
        given: usize,
        at: Configuration,
        arguments: KernelArguments,
        cooperative: bool,
    ) -> Result<Launch> {
        let (kernel, stream) = (self.kernel(given)?, Some(at.stream).filter(|&it| it != NO_STREAM));
        let context = self.launch_context(kernel, stream)?;
        let (function, info) = self.decode_in(kernel, context)?;
        self.compare_duplicates(kernel)?;
        let dynamic_shared_bytes = at.shared_bytes.try_into().unwrap_or(u32::MAX);
        // A block of one thread stands for the block that the kernel requires.
        let block = info.required_block.filter(|_| at.block.0 == [1; 3]).unwrap_or(at.block.0);
        let shape = truewarp_driver::Launch { grid: at.grid.0, block, dynamic_shared_bytes };
        let parameters = arguments.pack(&info)?.into();
        let launch = Launch {
            given,
            context,
            function,
            info: info.into(),
            shape,
            parameters,
            cooperative,
            cluster: None,
            starts_early: false,
        };
        self.check_shape(kernel, &launch).map_err(|error| self.invalidate_capture_of(at.stream, error))?;
        self.contexts.table.get(context)?.limits.note_launch(&launch.info);
        Ok(launch)
    }

    /// Says why a launch cannot have its clusters. A graph's node may be given them later, so `prepare` leaves this.
    pub fn check_clusters(&self, launch: &Launch) -> Result {
        let shape = self.gpu.cluster_shape(launch.function, launch.shape.grid, launch.cluster);
        shape.map(drop).map_err(|refusal| refused(&about(&launch.info.name), refusal))
    }

    /// A launch that a kernel has made.
    pub fn packed_launch(
        &mut self,
        kernel: Handle,
        context: Handle,
        shape: truewarp_driver::Launch,
        parameters: Vec<u8>,
    ) -> Result<Launch> {
        let (function, info) = self.decode_in(kernel, context)?;
        Ok(Launch {
            given: kernel.0,
            context,
            function,
            info: info.into(),
            shape,
            parameters: parameters.into(),
            cooperative: false,
            cluster: None,
            starts_early: false,
        })
    }

    /// Reports the other modules that registered this kernel's stub. Waiting for a launch spares
    /// reading them all at start-up, and a stub that is never launched does no harm.
    fn compare_duplicates(&mut self, kernel: Handle) -> Result {
        let &mut Kernel { stub, compared, .. } = self.kernels.get(kernel)?;
        let Some(duplicates) =
            stub.map(|stub| &self.stubs[&stub]).filter(|duplicates| duplicates.len() > compared).cloned()
        else {
            return Ok(());
        };
        self.kernels.get(kernel)?.compared = duplicates.len();
        let (mut definitions, mut fingerprints, mut objects) = (Vec::new(), Vec::new(), Vec::new());
        for duplicate in duplicates {
            let (KernelInfo { name, location, .. }, module) =
                (self.decode(duplicate)?.1, self.kernels.get(duplicate)?.module);
            let fingerprint = self.loaded(module, &about(&name)).map(|id| self.gpu.fingerprint(id, &name))?;
            fingerprints.push(fingerprint.map_err(|refusal| refused(&about(&name), refusal))?);
            let object = self.object_of(module).unwrap_or_default();
            definitions.push(Site {
                role: Role::Definition(object.rsplit('/').next().unwrap_or_default().into()),
                stack: Stack::Device {
                    kernel: name.to_string(),
                    frames: vec![super::conversion::frame(&location)],
                },
            });
            objects.push(object);
        }
        let (name, differ) =
            (self.decode(kernel)?.1.name, fingerprints.iter().any(|it| *it != fingerprints[0]));
        // One executable or library has one runtime however it is linked, so equal copies in it do no harm.
        if differ || objects.iter().any(|object| object.is_empty() || *object != objects[0]) {
            findings::duplicate_kernel(&name, definitions, differ, self.origin());
        }
        Ok(())
    }
}
