//! The work that kernels queue. Each piece runs after its parent has ended, on its parent's lane.

use truewarp_vgpu::hosted::Origin;
use truewarp_vgpu::modules::ChildWork;

use super::GPU;
use super::kernels::Launch;
use super::queue::Lane;
use super::transfers::{Copying, Direction, Fill, rows};
use crate::call::Call;
use crate::handles::Handle;
use crate::host::process;
use crate::protocol::Gap;
use crate::status::{Result, Status};

/// Ends a chain of launches that never would.
const MAX_DESCENDANTS: usize = 1 << 20;

fn give_up(parent: &Launch, problem: impl std::fmt::Display) -> ! {
    process::give_up(Gap {
        reason: format!("kernel `{}` or a child of it queues {problem}", parent.info.name),
        remedy: "correct that call, or check the parts of the program that do without it".into(),
    })
}

impl Call {
    /// Runs a kernel and all its descendants. Returns the error that aborted one, if one did.
    pub fn run_family(&mut self, lane: Lane, origin: Origin, parent: &Launch) -> Result<Option<Status>> {
        let (mut fault, mut pending) = (parent.run(lane, origin)?, Vec::new());
        for count in 0.. {
            let mut wishes = GPU.take_wishes();
            for (condition, value) in wishes.conditions {
                self.conditions.get(Handle(condition as usize))?.value = value;
            }
            wishes.children.sort_by_key(|child| child.is_tail);
            // A child is complete only when its own children are, so they go before its siblings.
            pending.extend(wishes.children.into_iter().rev());
            let Some(child) = pending.pop().filter(|_| fault.is_none()) else { break };
            if count == MAX_DESCENDANTS {
                give_up(parent, format_args!("more than {MAX_DESCENDANTS} pieces of work"));
            }
            // The kernel was told that its call succeeded. A failure with no cause has a finding of its own.
            fault = self.run_child(lane, origin, parent, child.work).unwrap_or_else(|error| {
                give_up(parent, format_args!("work that a card would refuse: {}", error.cause?))
            });
        }
        Ok(fault)
    }

    fn run_child(
        &mut self,
        lane: Lane,
        origin: Origin,
        parent: &Launch,
        work: ChildWork,
    ) -> Result<Option<Status>> {
        match work {
            ChildWork::Kernel { name, shape, parameters } => {
                let first = self.kernel(parent.given)?;
                let module = self.kernels.get(first)?.module;
                let kernel = self.name_kernel(module, name.to_string(), None)?;
                return self.packed_launch(kernel, shape, parameters)?.run(lane, origin);
            }
            ChildWork::Copy { to, from, bytes } => {
                Copying::linear(to, from, bytes, Direction::WITHIN_DEVICE)?.run(
                    lane,
                    origin,
                    &Default::default(),
                )?
            }
            ChildWork::Fill { to, value, bytes } => {
                Fill::new(rows(to, 0), value, 1, [bytes, 1, 1])?.run(lane, origin)?
            }
        }
        Ok(None)
    }
}
