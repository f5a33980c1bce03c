//! Finds the slices that an operator borrows among a launch's arguments. `view/capture.rs` puts them there.

use std::ptr;

use super::Call;
use crate::Result;
use crate::kernel::slices::SliceArgument;

/// Makes a call read the lender at an address.
pub(crate) type Bind = unsafe fn(*const (), &Call) -> Result<()>;

/// Makes `call` read the slice whose [`SliceArgument`] starts `bytes`, and gives that the call's fault word.
///
/// # Safety
///
/// The operator that the argument came from is alive.
pub(super) unsafe fn bind(call: &Call, bytes: &mut [u8]) -> Result<()> {
    let argument = bytes[..size_of::<SliceArgument>()].as_mut_ptr().cast::<SliceArgument>();
    // SAFETY: any bytes make such an argument, and `memory::capture` wrote this one's owner: a lender and its `Bind`.
    unsafe {
        let given = argument.read_unaligned();
        argument.write_unaligned(SliceArgument { fault_word: call.fault_word(), ..given });
        let [lender, bind] = given.owner.map(|address| ptr::with_exposed_provenance::<()>(address as usize));
        std::mem::transmute::<*const (), Bind>(bind)(lender, call)
    }
}
