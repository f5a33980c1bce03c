//! Modules and their variables. Those that nvcc registers are read when they are first needed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use truewarp_driver::Function;
use truewarp_vgpu::modules::{KernelError, KernelInfo, ModuleId};
use truewarp_vgpu::system::{DeviceId, Start, System};

use super::kernels::Kernel;
use super::registers::{self, Registers};
use crate::compilers::images::{self, Problem};
use crate::fatbin::FatbinError;
use crate::handles::{Handle, Object, Table};
use crate::host::{process, stacks};
use crate::pointers::In;
use crate::protocol::{self, Event, Unchecked};
use crate::runtime::devices::card;
use crate::runtime::memory::allocations::map_for_both;
use crate::runtime::reports::refusals::{about, refused, unchecked_kernel};
use crate::status::{Error, Result, Status};

#[derive(Default)]
pub struct Module {
    /// The address of the wrapper that was registered, if one was.
    wrapper: Option<usize>,
    /// It is loaded anew, with variables of its own, in each context that uses it.
    loaded: BTreeMap<Handle, ModuleId>,
    /// The PTX of one that was not registered, if it may be loaded again or `ptxas` may be asked about it.
    texts: Vec<String>,
    /// The only context that can use it. Null for a registered module or a library.
    pub context: Handle,
    /// Whether the runtime of CUDA 12 registered it, whose answers differ in places.
    pub is_cuda_12: bool,
    /// Where the managed variables are, which every context shares, once it has been loaded.
    managed_addresses: Option<Vec<u64>>,
    pub kernels: BTreeMap<String, Handle>,
    /// The host's pointer to each `__managed__` variable, and its name.
    pub managed: Vec<(usize, String)>,
}

impl Object for Module {
    const NOUN: &str = "module";
}

/// `object` is the executable or library that registered the image, if one did.
fn unchecked_image(what: &str, object: Option<&str>, problem: &Problem) -> Unchecked {
    let (reason, remedy) = match problem {
        Problem::Fatbin(FatbinError::NoPtx) => {
            return Unchecked::no_ptx(what, object, card::compute_capability());
        }
        Problem::Fatbin(FatbinError::OtherArchitecture(other)) => (
            format!("{what} has no PTX that sm_{} can run", card::compute_capability()),
            format!("check it with `--arch {other}`, or build it for this architecture"),
        ),
        Problem::Fatbin(error) => (format!("{what} cannot be read: {error}"), "build it again".into()),
        Problem::NotAnImage => (format!("{what} is in no known format"), "build it again".into()),
    };
    Unchecked { reason, remedy }
}

impl Module {
    fn load(
        &mut self,
        gpu: &mut System,
        texts: Vec<String>,
        context: Handle,
        device: DeviceId,
    ) -> std::result::Result<ModuleId, KernelError> {
        let id = gpu.load_module_on(device, texts)?;
        match &self.managed_addresses {
            Some(addresses) => gpu.share_managed_variables(id, addresses)?,
            None => {
                let addresses = self.managed_addresses.insert(Vec::new());
                let allocate = |gpu: &mut System, bytes: u64| {
                    Some(*addresses.push_mut(map_for_both(gpu, bytes.max(1), Start::Written)))
                };
                gpu.place_managed_variables(id, allocate)?
            }
        }
        self.loaded.insert(context, id);
        Ok(id)
    }
}

/// The PTX of an image that the program hands over. It goes on after a failure, since it may have another.
pub fn offered(texts: std::result::Result<Vec<String>, Problem>) -> Result<Vec<String>> {
    texts.map_err(|problem| {
        let unchecked = unchecked_image("a module", None, &problem);
        let error = match problem {
            Problem::NotAnImage => return Status::InvalidImage.because(unchecked.reason),
            Problem::Fatbin(FatbinError::NoPtx | FatbinError::OtherArchitecture(_)) => Status::NoImage,
            Problem::Fatbin(_) => Status::InvalidImage,
        };
        protocol::send(Event::Unchecked(unchecked.clone()));
        error.because(unchecked.reason)
    })
}

#[derive(Default)]
pub struct Modules {
    table: Table<Module>,
    kernels: Table<Kernel>,
    /// The kernels that each host function stands for. The first one runs.
    stubs: FxHashMap<usize, Vec<Handle>>,
    /// The module and name that each host variable stands for.
    symbols: FxHashMap<usize, (Handle, String)>,
}

impl Modules {
    pub fn get(&mut self, module: Handle) -> Result<&mut Module> {
        self.table.get(module)
    }

    pub fn register(&mut self, wrapper: usize, is_cuda_12: bool) -> Handle {
        if self.table.0.is_empty() {
            protocol::send(Event::Reached);
        }
        self.table.add(Module { wrapper: Some(wrapper), is_cuda_12, ..Module::default() })
    }

    /// `context` is the only one that can use it, or null. It is loaded at once in `first`, which is on `device`.
    pub fn load(
        &mut self,
        gpu: &mut System,
        texts: Vec<String>,
        context: Handle,
        first: Handle,
        device: DeviceId,
    ) -> Result<Handle> {
        let kept = if context == Handle::NULL || registers::has_ptxas() { texts.clone() } else { Vec::new() };
        let mut module = Module { texts: kept, context, ..Module::default() };
        module.load(gpu, texts, first, device).map_err(|refusal| {
            protocol::send(Event::Unchecked(unchecked_kernel("a module", &refusal)));
            Status::InvalidPtx.because(refusal)
        })?;
        Ok(self.table.add(module))
    }

    fn texts(&mut self, module: Handle) -> Result<Vec<String>> {
        let module = self.table.get(module)?;
        // SAFETY: a registered wrapper lasts until it is unregistered.
        let read = |wrapper| images::texts_at(unsafe { In::at(wrapper) }, card::compute_capability()).ok();
        Ok(module.wrapper.and_then(read).unwrap_or_else(|| module.texts.clone()))
    }

    /// Loads a module in a context, unless it is there already. `what` names the part of it that is needed.
    pub fn loaded_in(
        &mut self,
        gpu: &mut System,
        module: Handle,
        context: Handle,
        device: DeviceId,
        what: &str,
    ) -> Result<ModuleId> {
        let module = self.table.get(module)?;
        if let Some(&id) = module.loaded.get(&context) {
            return Ok(id);
        }
        let texts = match module.wrapper {
            // SAFETY: a registered wrapper lasts until it is unregistered.
            Some(wrapper) => images::texts_at(unsafe { In::at(wrapper) }, card::compute_capability())
                .unwrap_or_else(|problem| {
                    let object = stacks::object_of(wrapper).map(|(path, _)| path);
                    process::give_up(unchecked_image(what, object.as_deref(), &problem))
                }),
            None => module.texts.clone(),
        };
        module.load(gpu, texts, context, device).map_err(|refusal| refused(what, refusal))
    }

    /// The file that a registered module came in.
    pub fn object_of(&mut self, module: Handle) -> Option<String> {
        Some(stacks::object_of(self.table.get(module).ok()?.wrapper?)?.0)
    }

    /// No kernel of it may be left to run.
    pub fn unload(&mut self, gpu: &mut System, handle: Handle) -> Result {
        let module = self.table.remove(handle)?;
        module.loaded.into_values().for_each(|id| _ = gpu.unload_module(id));
        for kernel in module.kernels.values() {
            if let Ok(Some(stub)) = self.kernels.remove(*kernel).map(|it| it.stub) {
                self.stubs.entry(stub).or_default().retain(|other| other != kernel);
            }
        }
        self.symbols.retain(|_, (owner, _)| *owner != handle);
        stacks::forget_addresses();
        Ok(())
    }

    /// Takes every module out of a context, and returns those that belong to it, which are still to be unloaded.
    /// `device` is given if the context is its primary one.
    pub fn evict(&mut self, gpu: &mut System, context: Handle, device: Option<DeviceId>) -> Vec<Handle> {
        for module in self.table.0.values_mut() {
            module.loaded.remove(&context).map(|id| gpu.unload_module(id));
            // From CUDA 13 on, a kernel's attributes outlive a reset.
            let forgotten = device.filter(|_| module.is_cuda_12);
            for kernel in module.kernels.values() {
                _ = self.kernels.get(*kernel).map(|it| it.forget(context, forgotten));
            }
        }
        let owned = self.table.0.iter().filter(|(_, module)| module.context == context);
        owned.map(|(&handle, _)| handle).collect()
    }

    /// The first module to register a host variable keeps it.
    pub fn register_symbol(&mut self, symbol: usize, module: Handle, name: String) {
        self.symbols.entry(symbol).or_insert((module, name));
    }

    /// The module and name that a host variable stands for.
    pub fn symbol(&self, symbol: usize) -> Option<(Handle, String)> {
        self.symbols.get(&symbol).cloned()
    }

    pub fn kernel(&mut self, kernel: Handle) -> Result<&mut Kernel> {
        self.kernels.get(kernel)
    }

    /// The one handle of a module's kernel. It does not look the kernel up.
    pub fn name_kernel(&mut self, module: Handle, name: String, stub: Option<usize>) -> Result<Handle> {
        if let Some(&known) = self.table.get(module)?.kernels.get(&name) {
            return Ok(known);
        }
        let kernel = self.kernels.add(Kernel::new(module, &name, stub));
        self.table.get(module)?.kernels.insert(name, kernel);
        stub.inspect(|&stub| self.stubs.entry(stub).or_default().push(kernel));
        Ok(kernel)
    }

    /// The kernel that a handle or a host stub stands for.
    pub fn resolve_kernel(&self, given: usize) -> Result<Handle> {
        let kernel =
            self.stubs.get(&given).and_then(|kernels| kernels.first()).copied().unwrap_or(Handle(given));
        // Only null is an invalid function. Anything else is taken for a handle.
        let status = if given == 0 { Status::InvalidFunction } else { Status::InvalidHandle };
        self.kernels.lookup(kernel).map(|_| kernel).map_err(|error| Error { status, ..error })
    }

    /// Decodes a kernel for a context on `device`, unless that has been done.
    pub fn decode(
        &mut self,
        gpu: &mut System,
        kernel: Handle,
        context: Handle,
        device: DeviceId,
    ) -> Result<(Function, KernelInfo)> {
        let found = self.kernels.get(kernel)?;
        let (module, decoded, name) =
            (found.module, found.decoded.get(&context).copied(), found.name.to_string_lossy().into_owned());
        let function = match decoded {
            Some(function) => function,
            None => {
                let id = self.loaded_in(gpu, module, context, device, &about(&name))?;
                gpu.find_kernel(id, &name).map_err(|refusal| match refusal {
                    // It was registered, so it must be in a part that has only machine code.
                    KernelError::NotFound(_) => process::give_up(Unchecked::no_ptx(
                        &about(&name),
                        Some("the program"),
                        card::compute_capability(),
                    )),
                    _ => refused(&about(&name), refusal),
                })?
            }
        };
        let found = self.kernels.get(kernel)?;
        if found.decoded.insert(context, function).is_none()
            && let Some(bytes) = found.settings(device).dynamic_shared_limit
        {
            gpu.set_dynamic_shared_limit(function, bytes).expect("another context's took it");
        }
        Ok((function, gpu.kernel_info(function).map_err(|refusal| refused(&about(&name), refusal))?))
    }

    pub fn registers(&mut self, kernel: Handle, info: &KernelInfo) -> Result<Registers> {
        let found = self.kernels.get(kernel)?;
        if let Some(known) = found.registers {
            return Ok(known);
        }
        let module = found.module;
        let counted = registers::count(info, || self.texts(module))?;
        Ok(*self.kernels.get(kernel)?.registers.insert(counted))
    }

    /// All the kernels that share this one's stub, if there are more than when this was last asked.
    pub fn new_duplicates(&mut self, kernel: Handle) -> Result<Option<Vec<Handle>>> {
        let found = self.kernels.get(kernel)?;
        let all = found.stub.map(|stub| &self.stubs[&stub]).filter(|all| all.len() > found.compared);
        Ok(all.inspect(|all| found.compared = all.len()).cloned())
    }
}
