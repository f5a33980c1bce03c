//! A memory operation on its way from a warp to the pages that it touches.

use crate::address::layout::Window;
use crate::address::{Object, PAGE_BYTES, PageId};
use crate::alu::Value;
use crate::checks::access::Access;
use crate::checks::copies::Completion;
use crate::kernel::{Space, Transfer};
use crate::lanes::{self, ALL, LaneVector, Lanes};
use crate::report::Action;
use crate::shadow::history::{Layout, Span};

/// One memory operation of a warp, and the lanes that have yet to do it.
pub(in crate::exec) struct Request<'d> {
    pub pc: u32,
    pub transfer: Transfer,
    pub action: Action,
    /// Whether an atomic is also a read, which `red` is not.
    pub returns: bool,
    /// As in [`Access`].
    pub swaps: Option<Lanes>,
    pub is_mbarrier: bool,
    pub time: u32,
    /// Within each lane's page.
    pub offsets: LaneVector,
    /// The one thread that makes the access, if the lanes are only pieces of its copy.
    pub sole: Option<usize>,
    /// What completes it, if it is asynchronous.
    pub due: Option<&'d Completion>,
    /// While running ahead: whether any lanes have been postponed, and those that could not be.
    pub is_in_journal: bool,
    pub held: Lanes,
    low: LaneVector,
    pub high: LaneVector,
    pub remaining: Lanes,
}

/// The lanes of a request that may access one page.
#[derive(Clone, Copy)]
pub(in crate::exec) struct Group {
    pub lanes: Lanes,
    pub layout: Layout,
    pub object: Object,
    pub page: PageId,
}

impl Request<'_> {
    #[inline(always)]
    pub fn new(
        pc: u32,
        transfer: Transfer,
        action: Action,
        lanes: Lanes,
        [low, high]: [LaneVector; 2],
    ) -> Self {
        let offsets = lanes::lane_vector(|lane| low[lane] % PAGE_BYTES as u32);
        Request {
            pc,
            transfer,
            action,
            returns: false,
            swaps: None,
            is_mbarrier: false,
            time: 0,
            offsets,
            sole: None,
            due: None,
            is_in_journal: false,
            held: 0,
            low,
            high,
            remaining: lanes,
        }
    }

    /// The first `count` lanes go through memory from `start`, on behalf of one thread.
    pub fn for_thread(
        pc: u32,
        transfer: Transfer,
        action: Action,
        thread: usize,
        start: u64,
        count: u32,
    ) -> Self {
        let address = |lane: usize| start.wrapping_add(lane as u64 * u64::from(transfer.bytes)).split();
        let lane_vectors = [0, 1].map(|half| lanes::lane_vector(|lane| address(lane)[half]));
        Request {
            sole: Some(thread),
            ..Request::new(pc, transfer, action, !ALL.unbounded_shl(count), lane_vectors)
        }
    }

    /// One lane's access to an address.
    pub fn single(pc: u32, transfer: Transfer, action: Action, lane: usize, address: u64) -> Self {
        Request::new(pc, transfer, action, 1 << lane, address.split().map(|half| [half; 32]))
    }

    /// A copy for the journal, which takes only plain accesses.
    #[inline(always)]
    pub fn to_keep(&self) -> Request<'static> {
        assert!(self.due.is_none() && self.sole.is_none() && self.transfer.scope.is_none());
        Request {
            time: self.time,
            ..Request::new(self.pc, self.transfer, self.action, 0, [self.low, self.high])
        }
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        u64::join(self.low[lane], self.high[lane])
    }

    /// The first word that a lane touches, and a mask of the bytes in each of its words.
    #[inline(always)]
    pub fn words_at(&self, lane: usize) -> (usize, u8) {
        crate::address::words_at(self.offsets[lane], self.transfer.bytes.into())
    }

    #[inline(always)]
    pub fn span(&self, group: Group) -> Span<'_> {
        let Group { lanes, layout, .. } = group;
        Span { offsets: &self.offsets, lanes, bytes: self.transfer.bytes.into(), layout, sole: self.sole }
    }

    /// What the checks are told of a group.
    #[inline(always)]
    pub fn access(&self, group: Group, site: u32) -> Access<'_> {
        let &Request { transfer, action, returns, swaps, due, is_mbarrier, time, .. } = self;
        let (page, span) = (group.page, self.span(group));
        let page_address = self.address(lanes::first(group.lanes)) & !(PAGE_BYTES as u64 - 1);
        Access { page, page_address, span, transfer, action, returns, swaps, due, is_mbarrier, site, time }
    }

    /// Takes the lanes whose addresses differ from the leader's only in these bits of each word.
    #[inline(always)]
    pub fn take_alike(&mut self, leader: usize, free: [u32; 2]) -> Lanes {
        let (low, high) = (self.low[leader], self.high[leader]);
        let differences =
            |lane: usize| (self.high[lane] ^ high) & !free[1] | (self.low[lane] ^ low) & !free[0];
        let alike = self.remaining & lanes::select(|lane| differences(lane) == 0);
        self.remaining &= !alike;
        alike
    }
}

/// Whether an instruction for one space can take an address in a window.
#[inline(always)]
pub(in crate::exec) fn reaches(space: Space, window: Window) -> bool {
    match space {
        Space::Generic => true,
        Space::Shared => window == Window::Shared,
        Space::Local => window == Window::Local,
        // A function's parameter moves to the stack when its address is taken.
        Space::Parameter => matches!(window, Window::Parameters | Window::Local),
        Space::Global => !matches!(window, Window::Shared | Window::Local),
        Space::Constant => window == Window::Other,
    }
}
