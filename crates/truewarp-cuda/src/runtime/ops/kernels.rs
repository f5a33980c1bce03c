//! Decoding kernels in the right context, and checking their launches.

use truewarp_diagnostics::Role;
use truewarp_driver::Function;
use truewarp_vgpu::modules::{KernelError, KernelInfo};

use super::{capture, modules};
use crate::handles::Handle;
use crate::protocol::{Site, Stack};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::code::kernels::{Configuration, KernelArguments, Launch, NO_STREAM};
use crate::runtime::code::occupancy::ResourceUsage;
use crate::runtime::code::registers;
use crate::runtime::devices::card;
use crate::runtime::reports::findings::{self, frame};
use crate::runtime::reports::refusals::{about, refused};
use crate::status::{Api, Result, Status};

/// The context in which a call that names none uses a kernel.
pub fn home_of(runtime: &mut Runtime, kernel: Handle) -> Result<Handle> {
    let module = runtime.modules.kernel(kernel)?.module;
    modules::home_of(runtime, module)
}

pub fn decode(call: &mut Call, kernel: Handle) -> Result<(Function, KernelInfo)> {
    home_of(call, kernel).and_then(|context| decode_in(call, kernel, context))
}

pub fn decode_in(call: &mut Call, kernel: Handle, context: Handle) -> Result<(Function, KernelInfo)> {
    call.check_healthy()?;
    let Runtime { contexts, modules, gpu, .. } = &mut **call;
    modules.decode(gpu, kernel, context, contexts.device_of(context)?)
}

/// It holds for every context on the device of this one.
pub fn set_dynamic_shared_limit(call: &mut Call, kernel: Handle, context: Handle, bytes: u32) -> Result {
    let (device, _) = (call.contexts.device_of(context)?, decode_in(call, kernel, context)?);
    let Runtime { contexts, modules, gpu, .. } = &mut **call;
    modules.kernel(kernel)?.set_dynamic_shared_limit(gpu, contexts, device, bytes)
}

pub fn resource_usage(call: &mut Call, kernel: Handle, context: Handle) -> Result<ResourceUsage> {
    let info = decode_in(call, kernel, context)?.1;
    let registers = call.modules.registers(kernel, &info)?;
    let (device, fallback) = call.contexts.get(context).map(|it| (it.device, it.cache))?;
    let settings = call.modules.kernel(kernel)?.settings(device);
    Ok(ResourceUsage::new(info, registers, settings, fallback))
}

/// The context that a launch runs in, which is its stream's. With none, it is a node for a graph.
fn launch_context(call: &mut Call, kernel: Handle, stream: Option<Handle>) -> Result<Handle> {
    let (home, module) = (home_of(call, kernel)?, call.modules.kernel(kernel)?.module);
    let Some(stream) = stream else { return Ok(home) };
    let context = call.stream(stream)?.context;
    let (expected, actual) = (call.contexts.device_of(home)?, call.contexts.device_of(context)?);
    let cause = match call.modules.get(module)?.context != Handle::NULL {
        true if context != home => {
            "the kernel's module is loaded in another context than the stream's".into()
        }
        false if call.api == Api::Runtime && expected != actual => {
            format!("the stream is on device {}, but the current device is {}", actual.0, expected.0)
        }
        _ => return Ok(context),
    };
    Err(Status::InvalidHandle.because(cause))
}

fn check_shape(call: &mut Call, kernel: Handle, launch: &Launch) -> Result {
    let (module, shape) = (call.modules.kernel(kernel)?.module, launch.shape);
    let is_cuda_12 = call.modules.get(module)?.is_cuda_12;
    call.gpu.check_launch(launch.function, shape, launch.cooperative).map_err(|refusal| match refusal {
        KernelError::InvalidConfiguration(cause) if !is_cuda_12 => Status::InvalidValue.because(cause),
        refusal => refused(&about(&launch.info.name), refusal),
    })?;
    let threads = shape.block.iter().product();
    registers::check_block(&launch.info, threads, || call.modules.registers(kernel, &launch.info))?;
    if launch.cooperative {
        let each = resource_usage(call, kernel, launch.context)?
            .resident_blocks(threads, shape.dynamic_shared_bytes as usize);
        let room = each * card::card().multiprocessors;
        if shape.grid.iter().product::<u32>() > room {
            let cause = format_args!("only {room} blocks can be resident, not a grid of {:?}", shape.grid);
            return Err(Status::CooperativeTooLarge.because(cause));
        }
    }
    Ok(())
}

/// Checks a launch and copies its arguments. A shape that is refused invalidates the stream's capture.
pub fn prepare_launch(
    call: &mut Call,
    given: usize,
    at: Configuration,
    arguments: KernelArguments,
    cooperative: bool,
) -> Result<Launch> {
    let (kernel, stream) =
        (call.modules.resolve_kernel(given)?, Some(at.stream).filter(|&it| it != NO_STREAM));
    let context = launch_context(call, kernel, stream)?;
    let (function, info) = decode_in(call, kernel, context)?;
    compare_duplicates(call, kernel)?;
    let dynamic_shared_bytes = at.shared_bytes.try_into().unwrap_or(u32::MAX);
    // A block of one thread stands for the block that the kernel requires.
    let block = info.required_block.filter(|_| at.block.0 == [1; 3]).unwrap_or(at.block.0);
    let shape = truewarp_driver::Launch { grid: at.grid.0, block, dynamic_shared_bytes };
    let parameters = arguments.pack(&info)?;
    let launch = Launch { cooperative, ..Launch::new(given, context, (function, info), shape, parameters) };
    check_shape(call, kernel, &launch).map_err(|error| capture::invalidate_on(call, at.stream, error))?;
    call.contexts.get(context)?.limits.note_launch(&launch.info);
    Ok(launch)
}

/// Says why a launch cannot have its clusters. A graph's node may be given them later, so preparing it
/// leaves this.
pub fn check_clusters(runtime: &Runtime, launch: &Launch) -> Result {
    let shape = runtime.gpu.cluster_shape(launch.function, launch.shape.grid, launch.cluster);
    shape.map(drop).map_err(|refusal| refused(&about(&launch.info.name), refusal))
}

/// Reports the other modules that registered this kernel's stub. Waiting for a launch spares
/// reading them all at start-up, and a stub that is never launched does no harm.
fn compare_duplicates(call: &mut Call, kernel: Handle) -> Result {
    let Some(duplicates) = call.modules.new_duplicates(kernel)? else { return Ok(()) };
    let (mut definitions, mut fingerprints, mut objects) = (Vec::new(), Vec::new(), Vec::new());
    for duplicate in duplicates {
        let (KernelInfo { name, location, .. }, module) =
            (decode(call, duplicate)?.1, call.modules.kernel(duplicate)?.module);
        let fingerprint =
            modules::loaded(call, module, &about(&name)).map(|id| call.gpu.fingerprint(id, &name))?;
        fingerprints.push(fingerprint.map_err(|refusal| refused(&about(&name), refusal))?);
        let object = call.modules.object_of(module).unwrap_or_default();
        definitions.push(Site {
            role: Role::Definition(object.rsplit('/').next().unwrap_or_default().into()),
            stack: Stack::Device { kernel: name.to_string(), frames: vec![frame(&location)] },
        });
        objects.push(object);
    }
    let (name, differ) = (decode(call, kernel)?.1.name, fingerprints.iter().any(|it| *it != fingerprints[0]));
    // One executable or library has one runtime however it is linked, so equal copies in it do no harm.
    if differ || objects.iter().any(|object| object.is_empty() || *object != objects[0]) {
        findings::duplicate_kernel(&name, definitions, differ, call.origin());
    }
    Ok(())
}
