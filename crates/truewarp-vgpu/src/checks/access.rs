//! A memory access, as the checks are told of it.

use super::copies::Completion;
use crate::address::PageId;
use crate::kernel::{Flavour, Scope, Transfer};
use crate::lanes::{self, Lanes};
use crate::report::Action;
use crate::shadow::footprint::Strength;
use crate::shadow::history::{AccessKind, Span};
use crate::shadow::vector_clock::Proxy;

/// The lanes of one operation that touch one page.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub page: PageId,
    /// The address at which the page starts.
    pub page_address: u64,
    pub span: Span<'a>,
    pub transfer: Transfer,
    pub action: Action,
    /// Whether an atomic is also a read, which `red` is not.
    pub returns: bool,
    /// For a compare-and-swap, the lanes that would change memory as it is now.
    pub swaps: Option<Lanes>,
    /// What completes it, if it is asynchronous.
    pub due: Option<&'a Completion>,
    pub is_mbarrier: bool,
    pub site: u32,
    /// How many instructions the launch had run.
    pub time: u32,
}

impl Access<'_> {
    #[inline(always)]
    pub fn kind(&self) -> AccessKind {
        let kind = AccessKind::new(self.transfer, self.action != Action::Read);
        if self.action == Action::Atomic { kind.atomic(self.returns, self.swaps.is_some()) } else { kind }
    }

    /// Whether it is strong outside its launch, and its thread sees what it finds.
    pub fn may_read_flag(&self) -> bool {
        let reads = self.action == Action::Read || self.returns && !self.transfer.is_result_unused;
        reads && Strength::of(self.transfer) != Strength::Weak
    }

    /// The proxy through which it takes in what global memory holds, if not the ordinary one.
    pub fn proxy(&self) -> Option<Proxy> {
        let start = self.page_address + u64::from(self.span.offsets[lanes::first(self.span.lanes)]);
        match self.transfer.flavour {
            Flavour::Asynchronous if self.action != Action::Write => Some(Proxy::GLOBAL),
            // The second half of a map may lie in the next page.
            Flavour::TensorMap => Some(Proxy::map(start - 16 * lanes::first(self.span.lanes) as u64)),
            _ => None,
        }
    }

    /// Shared memory reaches no further than the cluster, whatever scope an instruction names.
    pub fn narrowed(&self) -> Transfer {
        let scope =
            self.transfer.scope.map(|scope| if self.page.shared { scope.min(Scope::Cluster) } else { scope });
        Transfer { scope, ..self.transfer }
    }

    /// The address of each element of a lane's vector. A shared one has no owner, which it may have been given.
    pub fn elements(&self, lane: usize) -> impl Iterator<Item = u64> {
        let page = if self.page.shared { self.page_address % (1 << 32) } else { self.page_address };
        let start = page + u64::from(self.span.offsets[lane]);
        (start..start + u64::from(self.transfer.bytes)).step_by(self.transfer.element_bytes.into())
    }
}
