//! Numbers for places in a kernel's source, each with the calls that led there.
//!
//! A *site* is the first operation that comes from the same place, so the copies of an unrolled loop
//! count as one. Inside a callee it is a number past the operations, given out when first needed.

use std::cell::RefCell;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::report::{Location, Site};

/// Past this many, further call chains are cut short.
const MAX_LINKS: usize = 1 << 22;
const MAX_CACHED: usize = 1 << 16;

pub(crate) struct SourceFrame {
    pub location: Location,
    /// The frame that it was inlined into.
    pub caller: Option<u32>,
}

/// The site of the call that is running, if any. Recursion is folded, so there are few of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Trace(Option<u32>);

pub(crate) struct Sites {
    frames: Vec<SourceFrame>,
    /// For each operation, an index in `frames`, and the first operation with that index.
    frame_indices: Vec<u32>,
    places: Vec<u32>,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    all: Vec<(Trace, u32)>,
    sites: FxHashMap<(Trace, u32), u32>,
    callees: FxHashMap<(Trace, u32), Trace>,
}

impl Sites {
    pub fn new(frames: Vec<SourceFrame>, frame_indices: Vec<u32>) -> Self {
        let mut first_at = vec![None; frames.len()];
        let places =
            (0..).zip(&frame_indices).map(|(pc, &frame)| *first_at[frame as usize].get_or_insert(pc));
        Self { places: places.collect(), frames, frame_indices, links: Mutex::default() }
    }

    #[inline(always)]
    pub fn number(&self, trace: Trace, pc: u32) -> u32 {
        let place = self.places[pc as usize];
        if trace.0.is_none() { place } else { self.intern(&mut self.links.lock(), trace, place) }
    }

    #[inline(never)]
    fn intern(&self, links: &mut Links, trace: Trace, place: u32) -> u32 {
        if trace.0.is_none() || links.all.len() == MAX_LINKS {
            return links.sites.get(&(trace, place)).copied().unwrap_or(place);
        }
        *links.sites.entry((trace, place)).or_insert_with(|| {
            links.all.push((trace, place));
            (self.places.len() + links.all.len() - 1) as u32
        })
    }

    pub fn innermost(&self, pc: u32) -> &Location {
        &self.frames[self.frame_indices[pc as usize] as usize].location
    }

    /// The trace inside a call that is made at `pc`.
    pub fn enter(&self, trace: Trace, pc: u32) -> Trace {
        let (links, place) = (&mut *self.links.lock(), self.places[pc as usize]);
        if let Some(&known) = links.callees.get(&(trace, place)) {
            return known;
        }
        let earlier = self.chain(links, trace.0).find(|&(_, at)| at == place).map(|(site, _)| site);
        let inner = Trace(Some(earlier.unwrap_or_else(|| self.intern(links, trace, place))));
        if links.callees.len() < MAX_LINKS {
            links.callees.insert((trace, place), inner);
        }
        inner
    }

    /// A site and each call above it, with their places.
    fn chain<'s>(&'s self, links: &'s Links, mut next: Option<u32>) -> impl Iterator<Item = (u32, u32)> + 's {
        std::iter::from_fn(move || {
            let site = next?;
            let link = (site as usize).checked_sub(self.places.len());
            let (trace, place) = link.map_or((Trace(None), site), |index| links.all[index]);
            next = trace.0;
            Some((site, place))
        })
    }
}

/// What one thread has asked of [`Sites`], which spares it contending for the lock at every access.
#[derive(Default)]
pub(crate) struct SiteCache {
    numbers: RefCell<FxHashMap<(Trace, u32), u32>>,
    callees: FxHashMap<(Trace, u32), Trace>,
}

impl SiteCache {
    #[inline(always)]
    pub fn number(&self, sites: &Sites, trace: Trace, pc: u32) -> u32 {
        if trace.0.is_none() { sites.number(trace, pc) } else { self.number_in_call(sites, trace, pc) }
    }

    #[inline(never)]
    fn number_in_call(&self, sites: &Sites, trace: Trace, pc: u32) -> u32 {
        remember(&mut self.numbers.borrow_mut(), (trace, pc), || sites.number(trace, pc))
    }

    pub fn enter(&mut self, sites: &Sites, trace: Trace, pc: u32) -> Trace {
        remember(&mut self.callees, (trace, pc), || sites.enter(trace, pc))
    }
}

fn remember<T: Copy>(
    known: &mut FxHashMap<(Trace, u32), T>,
    key: (Trace, u32),
    find: impl FnOnce() -> T,
) -> T {
    if known.len() == MAX_CACHED {
        known.clear();
    }
    *known.entry(key).or_insert_with(find)
}

impl Kernel {
    pub fn site(&self, number: u32) -> Site {
        let (sites, links) = (&self.sites, self.sites.links.lock());
        let frame = |index: u32| &sites.frames[index as usize];
        let inlined = |(_, place): (u32, u32)| {
            std::iter::successors(Some(frame(sites.frame_indices[place as usize])), |it| it.caller.map(frame))
        };
        let frames = sites.chain(&links, Some(number)).flat_map(inlined).map(|it| it.location.clone());
        Site { kernel: self.name.clone(), frames: frames.collect() }
    }
}
