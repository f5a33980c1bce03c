//! The findings that only the host's side can make, and the sites that they point to.

use truewarp_diagnostics::{Defect, HostDefect, Location, Role, is_product};
use truewarp_vgpu::system::Origin;

use crate::host::stacks::StackId;
use crate::protocol::{self, Finding, Frame, Site};

pub fn site(role: Role, call: u32) -> Site {
    Site { role, stack: StackId(call).stack() }
}

pub fn finding(defect: HostDefect, role: Role, call: u32) -> Finding {
    Finding::new(Defect::Host(defect), vec![site(role, call)])
}

/// A position in device code.
pub fn frame(location: &Location) -> Frame {
    let function = location.function.as_deref().map(String::from);
    Frame { file: location.file.to_string(), line: location.line, column: location.column, function }
}

pub fn overlapping_copy(by: Origin) {
    let role = if is_product(by.name) { Role::Call(by.name.into()) } else { Role::Copy };
    protocol::report(finding(HostDefect::OverlappingCopy { function: by.name.into() }, role, by.call));
}

/// `definitions` says where each module's kernel is.
pub fn duplicate_kernel(name: &str, definitions: Vec<Site>, bodies_differ: bool, launch: Origin) {
    let defect = HostDefect::DuplicateKernel { name: name.into(), modules: definitions.len(), bodies_differ };
    let context = vec![site(Role::Launch(None), launch.call)];
    protocol::report(Finding { context, ..Finding::new(Defect::Host(defect), definitions) });
}
