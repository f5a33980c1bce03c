//! Modules and their variables. Those that nvcc registers are read when they are first needed.

use std::collections::BTreeMap;

use truewarp_vgpu::modules::{KernelError, ModuleId, VariableInfo};
use truewarp_vgpu::system::{DeviceId, Start, System};

use super::allocations::Kind;
use super::call::Call;
use super::{card, memory, registers};
use crate::compilers::images::{self, Problem};
use crate::fatbin::FatbinError;
use crate::handles::{Handle, Object};
use crate::host::{process, stacks};
use crate::pointers::In;
use crate::protocol::{self, Event, Unchecked};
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

fn unchecked_kernel(what: &str, refusal: &KernelError) -> Unchecked {
    let remedy = match refusal {
        KernelError::Unfinished(reason) => {
            let remedy =
                "look for a loop or recursion that cannot end; for a long run, raise `--instruction-budget`";
            return Unchecked { reason: reason.clone(), remedy: remedy.into() };
        }
        KernelError::OutOfHostMemory { .. } => "check the program on a smaller input, or give it more memory",
        KernelError::Malformed(_) => "if `ptxas` accepts this PTX, report it as a bug in Truewarp",
        KernelError::NewerTarget(_) => "check it with that architecture as `--arch`",
        _ => "check the parts of the program that do without it, or build it for an older architecture",
    };
    Unchecked { reason: format!("{what} cannot be checked: {refusal}"), remedy: remedy.into() }
}

/// The error that a card would give. If the checker has fallen short instead, the run ends.
pub fn refused(what: &str, refusal: KernelError) -> Error {
    let status = match refusal {
        KernelError::NotFound(_) => Status::NotFound,
        KernelError::OutOfMemory { .. } => Status::OutOfMemory,
        KernelError::InvalidConfiguration(_) => Status::InvalidConfiguration,
        KernelError::InvalidValue(_) => Status::InvalidValue,
        KernelError::InvalidCluster(_) => Status::InvalidClusterSize,
        KernelError::CooperativeTooLarge(_) => Status::CooperativeTooLarge,
        KernelError::Unsupported(_)
        | KernelError::Malformed(_)
        | KernelError::Unfinished(_)
        | KernelError::OutOfHostMemory { .. }
        | KernelError::NewerTarget(_) => process::give_up(unchecked_kernel(what, &refusal)),
    };
    status.because(refusal)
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
                    Some(*addresses.push_mut(memory::map_for_both(gpu, bytes.max(1), Start::Written)))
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

impl Call {
    pub fn register_module(&mut self, wrapper: usize, is_cuda_12: bool) -> Handle {
        if self.modules.0.is_empty() {
            protocol::send(Event::Reached);
        }
        self.modules.add(Module { wrapper: Some(wrapper), is_cuda_12, ..Module::default() })
    }

    pub fn load_module(&mut self, texts: Vec<String>, context: Handle) -> Result<Handle> {
        let kept = if context == Handle::NULL || registers::has_ptxas() { texts.clone() } else { Vec::new() };
        let mut module = Module { texts: kept, context, ..Module::default() };
        let first = self.prospective_context();
        let device = self.device_of(first)?;
        module.load(&mut self.gpu, texts, first, device).map_err(|refusal| {
            protocol::send(Event::Unchecked(unchecked_kernel("a module", &refusal)));
            Status::InvalidPtx.because(refusal)
        })?;
        Ok(self.modules.add(module))
    }

    pub fn module_texts(&mut self, module: Handle) -> Result<Vec<String>> {
        let module = self.modules.get(module)?;
        // SAFETY: a registered wrapper lasts until it is unregistered.
        let read = |wrapper| images::texts_at(unsafe { In::at(wrapper) }, card::compute_capability()).ok();
        Ok(module.wrapper.and_then(read).unwrap_or_else(|| module.texts.clone()))
    }

    /// The context in which a call that names none uses a module.
    pub fn home_of(&mut self, module: Handle) -> Result<Handle> {
        let own = self.modules.get(module)?.context;
        Ok(if own == Handle::NULL { self.prospective_context() } else { own })
    }

    /// `what` names the part of the module that is needed.
    pub fn loaded(&mut self, module: Handle, what: &str) -> Result<ModuleId> {
        self.home_of(module).and_then(|context| self.loaded_in(module, context, what))
    }

    pub fn loaded_in(&mut self, module: Handle, context: Handle, what: &str) -> Result<ModuleId> {
        let device = self.device_of(context)?;
        let super::Runtime { modules, gpu, .. } = &mut **self;
        let module = modules.get(module)?;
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
        Some(stacks::object_of(self.modules.get(module).ok()?.wrapper?)?.0)
    }

    pub fn unload_module(&mut self, handle: Handle) -> Result {
        self.wind_down();
        let module = self.modules.remove(handle)?;
        module.loaded.into_values().for_each(|id| _ = self.gpu.unload_module(id));
        for kernel in module.kernels.values() {
            if let Ok(Some(stub)) = self.kernels.remove(*kernel).map(|it| it.stub) {
                self.stubs.entry(stub).or_default().retain(|other| other != kernel);
            }
        }
        self.symbols.retain(|_, (owner, _)| *owner != handle);
        stacks::forget_addresses();
        Ok(())
    }

    /// Registered modules and libraries start afresh when the context next uses them.
    pub fn unload_modules_of(&mut self, context: Handle) {
        let device = self.device_of(context).ok().filter(|_| self.contexts.is_primary(context));
        let runtime = &mut **self;
        for module in runtime.modules.0.values_mut() {
            module.loaded.remove(&context).map(|id| runtime.gpu.unload_module(id));
            // From CUDA 13 on, a kernel's attributes outlive a reset.
            let forgotten = device.filter(|_| module.is_cuda_12);
            for kernel in module.kernels.values() {
                _ = runtime.kernels.get(*kernel).map(|it| it.forget(context, forgotten));
            }
        }
        let owned = self.modules.0.iter().filter(|(_, module)| module.context == context);
        for module in owned.map(|(&handle, _)| handle).collect::<Vec<_>>() {
            self.unload_module(module).expect("it was just listed");
        }
    }

    pub fn variable(&mut self, module: Handle, name: &str) -> Result<VariableInfo> {
        let what = format!("variable `{name}`");
        let loaded = self.loaded(module, &what)?;
        self.gpu.variable(loaded, name).map_err(|refusal| refused(&what, refusal))
    }

    /// The variable that a host variable stands for.
    pub fn symbol(&mut self, symbol: usize) -> Result<VariableInfo> {
        self.context()?;
        if let Some((module, name)) = self.symbols.get(&symbol).cloned() {
            return self.variable(module, &name);
        }
        // The host names a managed variable by its real address.
        let address = symbol as u64;
        let is_managed = self.kind_near(address) == Some(Kind::Managed);
        let found = self
            .gpu
            .locate(address)
            .filter(|it| is_managed && it.start == address && self.allocations.get(it.number).is_none());
        let found =
            found.ok_or_else(|| Status::InvalidSymbol.because("the symbol is not a device variable"))?;
        Ok(VariableInfo { address, bytes: found.bytes, managed: true })
    }
}
