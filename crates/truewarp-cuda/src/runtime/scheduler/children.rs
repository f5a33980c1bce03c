//! The work that kernels queue. The virtual GPU gives each piece a channel of its own.

use std::sync::atomic::Ordering;

use truewarp_vgpu::modules::ChildWork;
use truewarp_vgpu::system::Payload;

use super::transfers;
use crate::host::process;
use crate::protocol::Unchecked;
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::code::kernels::Launch;
use crate::runtime::memory::transfers::{Direction, Fill, Memcpy, rows};
use crate::runtime::work::{Channel, QueuedWork, Work};
use crate::status::Result;

/// Ends a chain of launches that never would.
const MAX_DESCENDANTS: usize = 1 << 20;

fn give_up(parent: &Launch, problem: impl std::fmt::Display) -> ! {
    process::give_up(Unchecked {
        reason: format!("kernel `{}` or a child of it queues {problem}", parent.info.name),
        remedy: "correct that call, or check the parts of the program that do without it".into(),
    })
}

/// `payload` holds the launch that it descends from.
pub fn run(call: &mut Call, channel: Channel, payload: &Payload, work: ChildWork) {
    let QueuedWork { work: Work::Launch(ancestor), descendants, .. } = QueuedWork::of(payload) else {
        unreachable!("only a launch has children")
    };
    if descendants.fetch_add(1, Ordering::Relaxed) == MAX_DESCENDANTS {
        give_up(ancestor, format_args!("more than {MAX_DESCENDANTS} pieces of work"));
    }
    // The kernel was told that its call succeeded. A failure with no cause has a finding of its own.
    if let Some(cause) = try_run(call, channel, payload, ancestor, work).err().and_then(|error| error.cause) {
        give_up(ancestor, format_args!("work that a card would refuse: {cause}"));
    }
}

fn try_run(
    call: &mut Call,
    channel: Channel,
    payload: &Payload,
    ancestor: &Launch,
    work: ChildWork,
) -> Result {
    let origin = QueuedWork::of(payload).origin;
    match work {
        ChildWork::Kernel { name, shape, parameters } => {
            let first = call.modules.resolve_kernel(ancestor.given)?;
            let module = call.modules.kernel(first)?.module;
            let kernel = call.modules.name_kernel(module, name.to_string(), None)?;
            call.check_healthy()?;
            let Runtime { contexts, modules, launches, gpu, .. } = &mut **call;
            let context = ancestor.context;
            let decoded = modules.decode(gpu, kernel, context, contexts.device_of(context)?)?;
            launches.begin(gpu, channel, payload, &Launch::new(kernel.0, context, decoded, shape, parameters))
        }
        ChildWork::Copy { to, from, bytes } => {
            let copy = Memcpy::linear(call.memory(), to, from, bytes, Direction::WITHIN_DEVICE)?;
            transfers::run_copy(call, &copy, channel, origin, &Default::default())
        }
        ChildWork::Fill { to, value, bytes } => {
            let fill = Fill::new(call.memory(), rows(to, 0), value, 1, [bytes, 1, 1])?;
            transfers::run_fill(call, &fill, channel, origin)
        }
    }
}
