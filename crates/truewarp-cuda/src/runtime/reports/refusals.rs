//! What it comes to when the virtual GPU refuses a request: a card's error, or the end of the run.

use truewarp_vgpu::modules::KernelError;

use crate::host::process;
use crate::protocol::Unchecked;
use crate::status::{Error, Status};

pub fn about(name: &str) -> String {
    format!("kernel `{name}`")
}

pub fn unchecked_kernel(what: &str, refusal: &KernelError) -> Unchecked {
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
