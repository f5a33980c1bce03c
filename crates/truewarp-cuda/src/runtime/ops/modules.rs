//! Loading and unloading modules in the right context, and finding their variables.

use truewarp_vgpu::modules::{ModuleId, VariableInfo};

use crate::handles::Handle;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::memory::allocations::Kind;
use crate::runtime::reports::refusals::refused;
use crate::runtime::scheduler::stalls;
use crate::status::{Result, Status};

/// `context` is the only one that can use it, or null for a library.
pub fn load(runtime: &mut Runtime, texts: Vec<String>, context: Handle) -> Result<Handle> {
    let first = runtime.prospective_context();
    let device = runtime.contexts.device_of(first)?;
    runtime.modules.load(&mut runtime.gpu, texts, context, first, device)
}

/// The context in which a call that names none uses a module.
pub(super) fn home_of(runtime: &mut Runtime, module: Handle) -> Result<Handle> {
    let own = runtime.modules.get(module)?.context;
    Ok(if own == Handle::NULL { runtime.prospective_context() } else { own })
}

/// `what` names the part of the module that is needed.
pub(super) fn loaded(runtime: &mut Runtime, module: Handle, what: &str) -> Result<ModuleId> {
    let context = home_of(runtime, module)?;
    let device = runtime.contexts.device_of(context)?;
    runtime.modules.loaded_in(&mut runtime.gpu, module, context, device, what)
}

pub fn unload(call: &mut Call, module: Handle) -> Result {
    stalls::finish_or_abandon(call);
    let Runtime { modules, gpu, .. } = &mut **call;
    modules.unload(gpu, module)
}

/// Registered modules and libraries start afresh when the context next uses them.
pub(super) fn unload_all_of(call: &mut Call, context: Handle) {
    let Runtime { contexts, modules, gpu, .. } = &mut **call;
    let device = contexts.device_of(context).ok().filter(|_| contexts.is_primary(context));
    for module in modules.evict(gpu, context, device) {
        // Unloading lets go of the lock, so another thread may have unloaded this one meanwhile.
        _ = unload(call, module);
    }
}

pub fn kernel_names(runtime: &mut Runtime, module: Handle) -> Result<Vec<String>> {
    let loaded = loaded(runtime, module, "a module")?;
    runtime.gpu.kernel_names(loaded).map_err(|refusal| refused("a module", refusal))
}

pub fn variable(runtime: &mut Runtime, module: Handle, name: &str) -> Result<VariableInfo> {
    let what = format!("variable `{name}`");
    let loaded = loaded(runtime, module, &what)?;
    runtime.gpu.variable(loaded, name).map_err(|refusal| refused(&what, refusal))
}

/// The variable that a host variable stands for.
pub fn symbol(call: &mut Call, symbol: usize) -> Result<VariableInfo> {
    call.context()?;
    if let Some((module, name)) = call.modules.symbol(symbol) {
        return variable(call, module, &name);
    }
    // The host names a managed variable by its real address.
    let address = symbol as u64;
    let is_managed = call.memory().kind_near(address) == Some(Kind::Managed);
    let found = call
        .gpu
        .locate(address)
        .filter(|it| is_managed && it.start == address && call.allocations.get(it.number).is_none());
    let found = found.ok_or_else(|| Status::InvalidSymbol.because("the symbol is not a device variable"))?;
    Ok(VariableInfo { address, bytes: found.bytes, managed: true })
}
