//! Modules, libraries and links that the program loads itself. A library is a module of no context.

use super::prelude::*;
use crate::compilers::images::{self, Link};
use crate::runtime::code::modules::offered;
use crate::runtime::code::validity;
use crate::runtime::devices::card::compute_capability;
use crate::runtime::ops::{capture, modules};

const INFO_LOG: i32 = 3;
const ERROR_LOG: i32 = 5;
/// The options that change how many registers a kernel has: a limit on them, the threads and blocks to
/// allow for, the level of optimisation, and debug information.
const TUNING: [i32; 7] = [0, 1, 7, 11, 31, 32, 33];
const LAZY_LOADING: i32 = 2;
const INPUT_NVVM: i32 = 5;

/// The compiler's options. All but the logs are about machine code.
#[derive(Clone, Copy)]
struct Options {
    count: u32,
    keys: In<i32>,
    values: In<Out<u8>>,
}

impl Options {
    const NONE: Options = Options { count: 0, keys: In::NULL, values: In::NULL };

    /// Writes the cause of a failure to the error log.
    fn log<T>(self, outcome: Result<T>) -> Result<T> {
        let keys = self.keys.list(self.count as usize)?;
        let value = |key| Some(self.values.item(keys.iter().position(|&it| it == key)?));
        let cause = outcome.as_ref().err().and_then(|error| error.cause.as_deref());
        for (key, text) in [(INFO_LOG, ""), (ERROR_LOG, cause.unwrap_or_default())] {
            // Each log's size has the next key.
            if let Some((log, capacity)) = value(key).zip(value(key + 1))
                && let capacity @ 1.. = capacity.cast::<u32>().get()?
            {
                log.get()?.set_text(text, capacity.into())?;
            }
        }
        outcome
    }
}

fn load(
    call: &mut Call,
    module: Out<Handle>,
    texts: impl FnOnce() -> Result<Vec<String>>,
    options: Options,
) -> Result {
    call.check_healthy().and(module.check())?;
    let context = if call.name.contains("Library") { Handle::NULL } else { call.context()? };
    let is_tuned = options.keys.list(options.count as usize)?.iter().any(|key| TUNING.contains(key));
    let mark = |text| if is_tuned { images::with_unknown_options(text) } else { text };
    let texts = texts().map(|texts| texts.into_iter().map(mark).collect());
    module.set(options.log(texts.and_then(|texts| modules::load(call, texts, context)))?)
}

fn valid(texts: Vec<String>) -> Result<Vec<String>> {
    texts.iter().try_for_each(|text| validity::check(text)).map(|()| texts)
}

fn in_memory(image: In<u8>) -> Result<Vec<String>> {
    require(!image.is_null(), "the image is null")?;
    valid(offered(images::texts_at(image, compute_capability()))?)
}

fn in_file(path: In<c_char>) -> Result<Vec<String>> {
    valid(offered(images::texts(images::file(&path.text()?)?, compute_capability()))?)
}

fn add_to_link(
    call: &mut Call,
    link: Handle,
    input_type: i32,
    image: impl FnOnce() -> Result<Vec<u8>>,
) -> Result {
    if input_type == INPUT_NVVM {
        call.unsupported("code for link-time optimisation");
    }
    call.links
        .get(link)?
        .texts
        .extend(valid(offered(images::texts_to_link(image()?, compute_capability()))?)?);
    Ok(())
}

exports!(
    #[export(cuModuleLoadData, cuModuleLoadFatBinary)]
    fn load_data(call: &mut Call, module: Out<Handle>, image: In<u8>) -> Result {
        load(call, module, || in_memory(image), Options::NONE)
    }

    #[export(cuModuleLoadDataEx)]
    fn load_with_options(
        call: &mut Call,
        module: Out<Handle>,
        image: In<u8>,
        count: u32,
        keys: In<i32>,
        values: In<Out<u8>>,
    ) -> Result {
        load(call, module, || in_memory(image), Options { count, keys, values })
    }

    #[export(cuModuleLoad)]
    fn load_file(call: &mut Call, module: Out<Handle>, path: In<c_char>) -> Result {
        load(call, module, || in_file(path), Options::NONE)
    }

    #[export(cudaLibraryLoadData, cuLibraryLoadData)]
    fn load_library(
        call: &mut Call,
        library: Out<Handle>,
        image: In<u8>,
        keys: In<i32>,
        values: In<Out<u8>>,
        count: u32,
    ) -> Result {
        load(call, library, || in_memory(image), Options { count, keys, values })
    }

    #[export(cudaLibraryLoadFromFile, cuLibraryLoadFromFile)]
    fn load_library_file(
        call: &mut Call,
        library: Out<Handle>,
        path: In<c_char>,
        keys: In<i32>,
        values: In<Out<u8>>,
        count: u32,
    ) -> Result {
        load(call, library, || in_file(path), Options { count, keys, values })
    }

    #[export(cudaLibraryUnload, cuModuleUnload, cuLibraryUnload)]
    fn unload(call: &mut Call, module: Handle) -> Result {
        call.check_initialised().and_then(|()| capture::forbid_strict(call))?;
        modules::unload(call, module)
    }

    #[export(cuLibraryGetModule)]
    fn module_of(call: &mut Call, module: Out<Handle>, library: Handle) -> Result {
        call.modules.get(library).and_then(|_| module.set(library))
    }

    #[export(cuModuleGetLoadingMode)]
    fn loading_mode(call: &mut Call, mode: Out<i32>) -> Result {
        call.check_initialised().and_then(|()| mode.set(LAZY_LOADING))
    }

    #[export(cudaLibraryGetKernel, cuModuleGetFunction, cuLibraryGetKernel)]
    fn kernel(call: &mut Call, kernel: Out<Handle>, module: Handle, name: In<c_char>) -> Result {
        let name = name.text()?;
        if !call.modules.get(module)?.kernels.contains_key(&name)
            && !modules::kernel_names(call, module)?.contains(&name)
        {
            return Err(Status::NotFound.because(format_args!("the module has no kernel named `{name}`")));
        }
        kernel.set(call.modules.name_kernel(module, name, None)?)
    }

    #[export(cudaLibraryGetKernelCount, cuModuleGetFunctionCount, cuLibraryGetKernelCount)]
    fn kernel_count(call: &mut Call, count: Out<u32>, module: Handle) -> Result {
        count.set(modules::kernel_names(call, module)?.len() as u32)
    }

    #[export(cudaLibraryEnumerateKernels, cuModuleEnumerateFunctions, cuLibraryEnumerateKernels)]
    fn kernels(call: &mut Call, kernels: Out<Handle>, count: u32, module: Handle) -> Result {
        let names = modules::kernel_names(call, module)?.into_iter().take(count as usize);
        let handles = names.map(|name| call.modules.name_kernel(module, name, None));
        kernels.set_all(handles.collect::<Result<Vec<_>>>()?)
    }

    #[export(
        cudaLibraryGetGlobal,
        cudaLibraryGetManaged,
        cuModuleGetGlobal_v2,
        cuLibraryGetGlobal,
        cuLibraryGetManaged
    )]
    fn variable(
        call: &mut Call,
        address: Out<u64>,
        bytes: Out<u64>,
        module: Handle,
        name: In<c_char>,
    ) -> Result {
        require(!address.is_null() || !bytes.is_null(), "neither result is wanted")?;
        let variable = modules::variable(call, module, &name.text()?)?;
        address.set_if_wanted(variable.address).and(bytes.set_if_wanted(variable.bytes))
    }

    #[export(cuLinkCreate, cuLinkCreate_v2)]
    fn begin_link(
        call: &mut Call,
        count: u32,
        keys: In<i32>,
        values: In<Out<u8>>,
        link: Out<Handle>,
    ) -> Result {
        Options { count, keys, values }.log(call.context()).and(link.check())?;
        link.set(call.links.add(Link::default()))
    }

    #[export(cuLinkAddData, cuLinkAddData_v2)]
    fn link_data(call: &mut Call, link: Handle, input_type: i32, image: In<u8>, size: usize) -> Result {
        add_to_link(call, link, input_type, || images::bytes(image, size))
    }

    #[export(cuLinkAddFile, cuLinkAddFile_v2)]
    fn link_file(call: &mut Call, link: Handle, input_type: i32, path: In<c_char>) -> Result {
        add_to_link(call, link, input_type, || images::file(&path.text()?))
    }

    #[export(cuLinkComplete)]
    fn complete_link(call: &mut Call, link: Handle, image: Out<*const u8>, size: Out<usize>) -> Result {
        let linked = call.links.get(link)?.complete();
        image.set(linked.as_ptr()).and(size.set_if_wanted(linked.len()))
    }

    #[export(cuLinkDestroy)]
    fn end_link(call: &mut Call, link: Handle) -> Result {
        call.links.remove(link).map(drop)
    }
);
