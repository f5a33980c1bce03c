//! Puts the virtual GPU's findings into the protocol's terms, with what the host knows of them.

use truewarp_vgpu::hosted::Origin;
use truewarp_vgpu::{self as vgpu, Mention};

use super::findings::site;
use super::{launches, memory, regions};
use crate::host::stacks::StackId;
use crate::protocol::{Facts, Finding, Frame, Severity, Site, Stack, Thread};

/// `running` is the call whose work made the finding.
pub fn convert(found: &vgpu::Finding, running: Option<Origin>) -> Finding {
    let vgpu::Description { message, mentions, allocation, mut notes, why, hint, .. } = found.describe();
    notes.extend(allocation.into_iter().flat_map(regions::notes));
    let launches = mentions.iter().filter_map(|it| it.kernel.as_ref().zip(it.call));
    let mut context: Vec<_> =
        launches.map(|(kernel, call)| site(Site::launch_label(format_args!("`{kernel}`")), call)).collect();
    let unnamed = running.filter(|it| mentions.iter().all(|named| named.call != Some(it.call)));
    let mut sites: Vec<_> = mentions.into_iter().map(site_of).collect();
    if let Some(Origin { name, call, .. }) = unnamed {
        let is_launch = name.contains("Launch") || name.starts_with('<');
        let label = if is_launch { Site::launch_label("the kernel") } else { format!("`{name}` was called") };
        let places = if sites.is_empty() { &mut sites } else { &mut context };
        places.push(site(label, call));
    }
    let describe =
        |number| memory::block(number).map(|it| it.describe()).or_else(|| regions::describe(number));
    Finding {
        kind: found.kind().name().into(),
        severity: match found.severity() {
            vgpu::Severity::Note => Severity::Note,
            vgpu::Severity::Warning => Severity::Warning,
            vgpu::Severity::Error => Severity::Error,
        },
        message,
        sites,
        context,
        allocation: allocation.and_then(describe),
        notes,
        why: why.into(),
        hint: hint.into(),
        count: found.count(),
        facts: facts(found.facts(), launches::block_shape()),
    }
}

fn site_of(mention: Mention) -> Site {
    let stack = match &mention.kernel {
        Some(kernel) => {
            Stack::Device { kernel: kernel.to_string(), frames: mention.frames.iter().map(frame).collect() }
        }
        None => mention.call.map_or(Stack::Unknown, |call| StackId(call).stack()),
    };
    Site { label: mention.label, stack }
}

fn facts(facts: vgpu::Facts, [x, y, _]: [u32; 3]) -> Facts {
    let thread = |(block, n)| Thread { block, index: [n % x, n / x % y, n / x / y] };
    Facts {
        space: facts.space.map(String::from),
        offset: facts.offset,
        bytes: facts.bytes,
        actions: facts.actions,
        is_double_free: facts.is_double_free,
        threads: facts.threads.into_iter().map(thread).collect(),
        ..Facts::default()
    }
}

/// A position in device code.
pub fn frame(location: &vgpu::Location) -> Frame {
    let function = location.function.as_deref().map(String::from);
    Frame { file: location.file.to_string(), line: location.line, column: location.column, function }
}
