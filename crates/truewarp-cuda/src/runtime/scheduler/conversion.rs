//! Puts the virtual GPU's findings into the protocol's terms, with what the host knows of them.

use truewarp_diagnostics::{Defect, Description, LabelledLocation, MemoryObject, Role, Source};
use truewarp_vgpu::system::{Found, Origin};

use crate::host::stacks::StackId;
use crate::protocol::{self, Batch, Finding, Occurrences, Site, Stack};
use crate::runtime::memory::allocations::Allocations;
use crate::runtime::reports::findings::{frame, site};

/// The command shows a finding as soon as it hears of it, and its count only at the end.
pub fn report(allocations: &Allocations, found: &Found) {
    let finding = convert(allocations, found);
    for count in [1, finding.occurrences.count - 1].into_iter().filter(|&count| count > 0) {
        protocol::report(Finding {
            occurrences: Occurrences { count, ..finding.occurrences },
            ..finding.clone()
        });
    }
}

pub fn convert(allocations: &Allocations, &Found { ref finding, batch, origin, block }: &Found) -> Finding {
    let Description { locations, context: context_locations, allocation, .. } = finding.defect().describe();
    let launches = locations.iter().filter_map(|it| it.kernel.clone().zip(it.call));
    let mut context: Vec<_> = launches.map(|(kernel, call)| site(Role::Launch(Some(kernel)), call)).collect();
    let unnamed = origin.filter(|it| locations.iter().all(|named| named.call != Some(it.call)));
    let mut sites: Vec<_> = locations.into_iter().map(site_of).collect();
    if let Some(Origin { name, call, .. }) = unnamed {
        let is_launch = name.contains("Launch") || name.starts_with('<');
        let role = if is_launch { Role::Launch(None) } else { Role::Call(name.into()) };
        let places = if sites.is_empty() { &mut sites } else { &mut context };
        places.push(site(role, call));
    }
    context.extend(context_locations.into_iter().map(site_of));
    let allocation = unwritten_allocation(finding.defect(), &context).or(allocation);
    Finding {
        context,
        allocation: allocation.and_then(|number| allocations.describe(number)),
        annotations: allocation.into_iter().flat_map(|it| allocations.regions.annotations(it)).collect(),
        block_shape: block,
        occurrences: Occurrences {
            count: finding.count(),
            batch: Some(Batch { work: batch, cause: finding.cause() }),
        },
        ..Finding::new(finding.defect().clone(), sites)
    }
}

/// A framework copies results to the host from its own temporaries, so the allocation to show is the unwritten one.
fn unwritten_allocation(defect: &Defect, context: &[Site]) -> Option<usize> {
    let Defect::UndefinedOutput {
        source: Source::Load(_, MemoryObject::Allocation { number, .. }, _), ..
    } = defect
    else {
        return None;
    };
    context.iter().any(|call| matches!(call.stack, Stack::Python { .. })).then_some(*number)
}

fn site_of(location: LabelledLocation) -> Site {
    let stack = match &location.kernel {
        Some(kernel) => {
            Stack::Device { kernel: kernel.to_string(), frames: location.frames.iter().map(frame).collect() }
        }
        None => location.call.map_or(Stack::Unknown, |call| StackId(call).stack()),
    };
    Site { role: location.role, stack }
}
