//! The work that kernels queue. The virtual GPU gives each piece a channel of its own.

use std::sync::atomic::Ordering;

use truewarp_vgpu::modules::ChildWork;
use truewarp_vgpu::system::Payload;

use super::call::Call;
use super::kernels::Launch;
use super::queue::{Channel, QueuedWork};
use super::transfers::{Direction, Fill, Memcpy, rows};
use super::work::Work;
use crate::host::process;
use crate::protocol::Unchecked;
use crate::status::Result;

/// Ends a chain of launches that never would.
const MAX_DESCENDANTS: usize = 1 << 20;

fn give_up(parent: &Launch, problem: impl std::fmt::Display) -> ! {
    process::give_up(Unchecked {
        reason: format!("kernel `{}` or a child of it queues {problem}", parent.info.name),
        remedy: "correct that call, or check the parts of the program that do without it".into(),
    })
}

impl Call {
    /// `payload` is the job of the launch that it descends from.
    pub(super) fn run_child(&mut self, channel: Channel, payload: &Payload, work: ChildWork) {
        let QueuedWork { work: Work::Launch(ancestor), descendants, .. } = QueuedWork::of(payload) else {
            unreachable!("only a launch has children")
        };
        if descendants.fetch_add(1, Ordering::Relaxed) == MAX_DESCENDANTS {
            give_up(ancestor, format_args!("more than {MAX_DESCENDANTS} pieces of work"));
        }
        // The kernel was told that its call succeeded. A failure with no cause has a finding of its own.
        if let Some(cause) =
            self.try_child(channel, payload, ancestor, work).err().and_then(|error| error.cause)
        {
            give_up(ancestor, format_args!("work that a card would refuse: {cause}"));
        }
    }

    fn try_child(
        &mut self,
        channel: Channel,
        payload: &Payload,
        ancestor: &Launch,
        work: ChildWork,
    ) -> Result {
        let origin = QueuedWork::of(payload).origin;
        match work {
            ChildWork::Kernel { name, shape, parameters } => {
                let first = self.kernel(ancestor.given)?;
                let module = self.kernels.get(first)?.module;
                let kernel = self.name_kernel(module, name.to_string(), None)?;
                let launch = self.packed_launch(kernel, ancestor.context, shape, parameters)?;
                self.begin_launch(channel, payload, &launch)
            }
            ChildWork::Copy { to, from, bytes } => {
                let copy = Memcpy::linear(self, to, from, bytes, Direction::WITHIN_DEVICE)?;
                self.run_copy(&copy, channel, origin, &Default::default())
            }
            ChildWork::Fill { to, value, bytes } => {
                let fill = Fill::new(self, rows(to, 0), value, 1, [bytes, 1, 1])?;
                self.run_fill(&fill, channel, origin)
            }
        }
    }
}
