//! What the code that nvcc generates calls as an executable or library is loaded and unloaded.

use super::prelude::*;
use crate::entry::enter;
use crate::host::process;
use crate::protocol::Unchecked;
use crate::runtime::devices::card;
use crate::runtime::ops::modules;

fn register(wrapper: usize, is_cuda_12: bool) -> Handle {
    let mut module = Handle::NULL;
    enter("__cudaRegisterFatBinary", |call| {
        module = call.modules.register(wrapper, is_cuda_12);
        Ok(())
    });
    module
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFatBinary(wrapper: usize) -> Handle {
    register(wrapper, false)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFatBinary_cuda12(wrapper: usize) -> Handle {
    register(wrapper, true)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(module: Handle) {
    enter("__cudaUnregisterFatBinary", |call| modules::unload(call, module));
}

/// The arguments after these say nothing that the PTX does not.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFunction(module: Handle, stub: usize, _: usize, name: In<c_char>) {
    enter("__cudaRegisterFunction", |call| {
        call.modules.name_kernel(module, name.text()?, Some(stub)).map(drop)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterVar(module: Handle, symbol: usize, _: usize, name: In<c_char>) {
    enter("__cudaRegisterVar", |call| {
        call.modules.register_symbol(symbol, module, name.text()?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterManagedVar(module: Handle, pointer: usize, _: usize, name: In<c_char>) {
    enter("__cudaRegisterManagedVar", |call| {
        call.modules.get(module)?.managed.push((pointer, name.text()?));
        Ok(())
    });
}

/// Comes before the host's first use of a `__managed__` variable, which cannot fail.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(module: Handle) -> bool {
    let status = enter("__cudaInitModule", |call| {
        for (pointer, name) in call.modules.get(module)?.managed.clone() {
            let variable = modules::variable(call, module, &name);
            let address = variable.unwrap_or_else(|_| {
                process::give_up(Unchecked::no_ptx(
                    &format!("variable `{name}`"),
                    Some("the program"),
                    card::compute_capability(),
                ))
            });
            // SAFETY: the pointer was registered, and lasts until its module is unregistered.
            unsafe { Out::at(pointer) }.set(address.address)?;
        }
        Ok(())
    });
    status == 0
}
