//! Loads and stores. A warp's lanes are taken a page at a time, and each check makes its own pass.

use super::interpreter::Next;
use super::paths::State;
use super::registers::{Registers, Taint};
use super::{BlockState, Turn};
use crate::alu::Value;
use crate::checks::bounds;
use crate::checks::definedness::{Origin, Shadow, bits_of};
use crate::checks::race::{Manner, Observer};
use crate::kernel::{NONE, Op, Space, Transfer};
use crate::lanes::{self, Lanes, Plane};
use crate::memory::{Memory, PAGE_BYTES, PAGE_WORDS, Page, layout};
use crate::report::{Action, Decision, Place, Source, Target};

/// One memory operation of a warp, and the lanes that have yet to do it.
pub(super) struct Request<'o> {
    pub op: &'o Op,
    pub pc: u32,
    pub transfer: Transfer,
    pub action: Action,
    /// Within each lane's page.
    pub offsets: Plane,
    low: Plane,
    high: Plane,
    remaining: Lanes,
}

/// The lanes of a request that may access one page.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub lanes: Lanes,
    pub shared: bool,
    /// The index of the allocation or shared array.
    pub object: usize,
    pub page: usize,
}

impl Request<'_> {
    pub fn address(&self, lane: usize) -> u64 {
        u64::join(self.low[lane], self.high[lane])
    }

    /// Whether an atomic is also a read, which `red` is not.
    #[inline(always)]
    pub fn returns(&self) -> bool {
        self.op.outputs[0] != NONE || self.transfer.acquire
    }

    /// The first word that a lane touches, and a mask of the bytes in each of its `WORDS`.
    #[inline(always)]
    fn span<const WORDS: usize>(&self, lane: usize) -> (usize, u8) {
        let offset = self.offsets[lane] as usize;
        let bytes = if WORDS > 1 { 15 } else { ((1 << self.transfer.bytes) - 1) << (offset % 4) };
        // Alignment has been checked; repeating it in the mask spares the bounds checks.
        ((offset / 4) & (PAGE_WORDS - WORDS), bytes as u8)
    }
}

#[inline(always)]
pub(super) fn page_of<'p>(memory: &'p mut Memory, block: &'p mut BlockState, group: Group) -> &'p mut Page {
    match group.shared {
        true => block.shared[group.object].page(group.page, &mut memory.spares),
        false => memory.page(group.object, group.page),
    }
}

/// Returns whether all that was read is defined.
#[inline(never)]
fn read_words<const WORDS: usize>(
    page: &Page,
    request: &Request<'_>,
    readers: Lanes,
    loaded: &mut [Plane; WORDS],
) -> bool {
    let mut defined = true;
    for lane in lanes::each(readers) {
        let (first, bytes) = request.span::<WORDS>(lane);
        for (index, plane) in loaded.iter_mut().enumerate() {
            plane[lane] = u32::from_le_bytes(page.words[first + index]);
            defined &= page.shadow.is_defined(first + index, bytes);
        }
    }
    defined
}

/// Returns whether memory changed.
#[inline(never)]
fn write_words<const WORDS: usize>(
    page: &mut Page,
    request: &Request<'_>,
    writers: Lanes,
    registers: &Registers,
) -> bool {
    let (is_narrow, mut changes) = (WORDS == 1 && request.transfer.bytes < 4, 0);
    for (index, &input) in request.op.inputs[2..2 + WORDS].iter().enumerate() {
        let values = registers.read(input);
        for lane in lanes::each(writers) {
            let (first, bytes) = request.span::<WORDS>(lane);
            let (old, mut new) = (u32::from_le_bytes(page.words[first + index]), values[lane]);
            if is_narrow {
                new = new << (request.offsets[lane] % 4 * 8) & bits_of(bytes) | old & !bits_of(bytes);
            }
            page.words[first + index] = new.to_le_bytes();
            page.shadow.define(first + index, bytes);
            changes |= old ^ new;
        }
        for lane in lanes::each(writers & registers.undefined(input)) {
            let ((first, bytes), Shadow { bits, origin }) =
                (request.span::<WORDS>(lane), registers.shadow(input, lane));
            page.shadow.set(
                first + index,
                bytes,
                Shadow { bits: bits << (request.offsets[lane] % 4 * 8), origin },
            );
        }
    }
    changes != 0
}

impl Turn<'_, '_> {
    #[inline(always)]
    pub(super) fn load(&mut self, op: &Op, pc: u32, transfer: Transfer, active: Lanes) -> Next {
        if transfer.space == Space::Parameter {
            self.load_parameter(op, pc, transfer, active);
            return Next::Continue;
        }
        let mut request = self.request(op, pc, transfer, Action::Read, active);
        self.warp.polls.note(request.low[lanes::first(active)]);
        match transfer.bytes {
            16 => self.load_words::<4>(&mut request, active),
            8 => self.load_words::<2>(&mut request, active),
            _ => self.load_words::<1>(&mut request, active),
        }
        self.apply_taints(op);
        let spins = transfer.scope.is_some() && self.warp.polls.poll(pc, self.run.epoch);
        if spins { Next::Pause(State::Yielded) } else { Next::Continue }
    }

    #[inline(always)]
    pub(super) fn store(&mut self, op: &Op, pc: u32, transfer: Transfer, active: Lanes) -> Next {
        let mut request = self.request(op, pc, transfer, Action::Write, active);
        match transfer.bytes {
            16 => self.store_words::<4>(&mut request),
            8 => self.store_words::<2>(&mut request),
            _ => self.store_words::<1>(&mut request),
        }
        self.after_write(transfer)
    }

    /// Others should sometimes see the state between two strong writes.
    #[inline(always)]
    pub(super) fn after_write(&mut self, transfer: Transfer) -> Next {
        let is_visible = transfer.scope.is_some() && transfer.space != Space::Shared;
        if is_visible && self.run.machine.random.bool() { Next::Pause(State::Ready) } else { Next::Continue }
    }

    /// Lanes whose access is refused read zero, so that one mistake does not cause further findings.
    #[inline(always)]
    fn load_words<const WORDS: usize>(&mut self, request: &mut Request<'_>, active: Lanes) {
        let mut loaded = [[0; 32]; WORDS];
        while let Some(group) = self.next_group(request) {
            let offset = request.offsets[lanes::first(group.lanes)];
            let together = group.lanes & lanes::select(|lane| request.offsets[lane] != offset) == 0;
            self.track::<WORDS, false>(request, group, together);
            let page = page_of(&mut self.run.machine.memory, self.block, group);
            if !read_words(page, request, group.lanes, &mut loaded) {
                self.load_shadows::<WORDS>(request, group);
            }
            if request.transfer.scope.is_some() {
                lanes::each(group.lanes).for_each(|lane| self.observe(request, group, lane));
            }
        }
        if request.transfer.bytes < 4 {
            let mask = !(u32::MAX << (8 * request.transfer.bytes));
            loaded[0] = lanes::plane(|lane| loaded[0][lane] >> (request.offsets[lane] % 4 * 8) & mask);
        }
        for (&output, plane) in request.op.outputs.iter().zip(&loaded) {
            self.warp.registers.write(output, plane, active);
        }
    }

    #[inline(never)]
    fn load_shadows<const WORDS: usize>(&mut self, request: &Request<'_>, group: Group) {
        let unwritten = self.unwritten_origin(request.pc, group);
        let page = page_of(&mut self.run.machine.memory, self.block, group);
        for lane in lanes::each(group.lanes) {
            let (first, bytes) = request.span::<WORDS>(lane);
            for output in (0..WORDS).filter(|index| !page.shadow.is_defined(first + index, bytes)) {
                let Shadow { bits, origin } = page.shadow.get(first + output, bytes);
                let origin = if origin == Origin::MEMORY { unwritten } else { origin };
                let shadow = Shadow { bits: bits >> (8 * bytes.trailing_zeros()), origin };
                self.run.taints.push(Taint { output, lane, shadow });
            }
        }
    }

    /// The origin of never-written bytes that this operation loads.
    pub(super) fn unwritten_origin(&mut self, pc: u32, group: Group) -> Origin {
        let (job, target) = (self.run.job, self.target(group.shared, group.object));
        let key = (job.kernel_index, job.place(pc), Some((group.shared, group.object)));
        self.run.machine.origins.intern(key, || Source::Load(job.kernel.site(pc), target))
    }

    #[inline(always)]
    fn store_words<const WORDS: usize>(&mut self, request: &mut Request<'_>) {
        while let Some(group) = self.next_group(request) {
            self.track::<WORDS, true>(request, group, false);
            let page = page_of(&mut self.run.machine.memory, self.block, group);
            let changed = write_words::<WORDS>(page, request, group.lanes, &self.warp.registers);
            self.run.epoch.advance_if(changed);
            if request.transfer.scope.is_some()
                || page.tracks.as_ref().is_some_and(|tracks| tracks.has_releases)
            {
                lanes::each(group.lanes).for_each(|lane| self.publish(request, group, lane));
            }
        }
    }

    /// Shows an access to the two race checks. With `together`, the lanes all read one address.
    // Scalar code gains nothing from AVX2, so one copy of it will do.
    #[inline(never)]
    pub(super) fn track<const WORDS: usize, const WRITES: bool>(
        &mut self,
        request: &Request<'_>,
        group: Group,
        together: bool,
    ) {
        let run = &mut *self.run;
        let Memory { allocations, spares, .. } = &mut run.machine.memory;
        let region = if group.shared {
            &mut self.block.shared[group.object]
        } else {
            &mut allocations[group.object].region
        };
        let page = region.page(group.page, spares);
        let tracks = page.tracks.get_or_insert_with(|| {
            run.touched.extend((!group.shared).then_some((group.object, group.page)));
            spares.take_tracks(group.shared)
        });
        let is_atomic = request.action == Action::Atomic;
        let manner = Manner::new(run.job.place(request.pc), request.transfer, WRITES, is_atomic);
        let observes = is_atomic && request.returns();
        let observer = Observer::new(run.actors, &self.block.order, &self.warp.order, group.shared, observes);
        let leaders = if together { 1 << lanes::first(group.lanes) } else { group.lanes };
        for lane in lanes::each(leaders) {
            let (first, bytes) = request.span::<WORDS>(lane);
            let lanes = if together && !WRITES { group.lanes } else { 1 << lane };
            tracks.access::<WORDS, WRITES>(first, lanes, manner.on(bytes), &observer, &mut run.conflicts);
        }
        if !group.shared {
            page.uses.note_operation(request.pc, WRITES);
            for (first, bytes) in lanes::each(leaders).map(|lane| request.span::<WORDS>(lane)) {
                (first..first + WORDS).for_each(|word| page.uses.mark(word, bytes, WRITES));
            }
        }
        if !run.conflicts.is_empty() {
            self.report_conflicts(request, group);
        }
    }

    #[inline(always)]
    pub(super) fn request<'o>(
        &mut self,
        op: &'o Op,
        pc: u32,
        transfer: Transfer,
        action: Action,
        active: Lanes,
    ) -> Request<'o> {
        let remaining = self.require_defined(&op.inputs[..2], pc, active, Decision::Address);
        let base = [self.warp.registers.read(op.inputs[0]), self.warp.registers.read(op.inputs[1])];
        let low = lanes::plane(|lane| base[0][lane].wrapping_add_signed(transfer.offset));
        let sign = (transfer.offset >> 31) as u32;
        let high = match transfer.space {
            Space::Shared => [(layout::SHARED_WINDOW >> 32) as u32; 32],
            _ => lanes::plane(|lane| {
                base[1][lane].wrapping_add(sign).wrapping_add(u32::from(low[lane] < base[0][lane]))
            }),
        };
        let offsets = lanes::plane(|lane| low[lane] % PAGE_BYTES as u32);
        Request { op, pc, transfer, action, offsets, low, high, remaining }
    }

    /// Takes the next lanes that share a page, reporting and dropping those that may not touch it.
    #[inline(always)]
    pub(super) fn next_group(&mut self, request: &mut Request<'_>) -> Option<Group> {
        while request.remaining != 0 {
            let leader = lanes::first(request.remaining);
            let (low, high) = (request.low[leader], request.high[leader]);
            let same_page =
                |lane: usize| (request.high[lane] == high) & (request.low[lane] ^ low < PAGE_BYTES as u32);
            let together = request.remaining & lanes::select(same_page);
            request.remaining &= !together;

            let start = low - low % PAGE_BYTES as u32;
            let shared =
                request.transfer.space != Space::Global && u64::join(0, high) == layout::SHARED_WINDOW;
            let (object, offset) = if shared {
                layout::split_shared(start)
            } else {
                let (object, offset) = self.run.machine.memory.locate(u64::join(low, high));
                (object, offset - i64::from(low - start))
            };
            let object_bytes = match shared {
                true => self.block.shared.get(object).map(|region| region.bytes),
                false => self
                    .run
                    .machine
                    .memory
                    .allocations
                    .get(object)
                    .filter(|it| !it.freed)
                    .map(|it| it.region.bytes),
            };
            let limit = bounds::page_limit(offset, object_bytes.unwrap_or(0));
            let lanes = together & bounds::permitted(&request.offsets, request.transfer.bytes.into(), limit);
            if lanes != together {
                self.report_refused(request, shared, together & !lanes);
            }
            if lanes != 0 {
                return Some(Group { lanes, shared, object, page: offset as usize / PAGE_BYTES });
            }
        }
        None
    }

    #[inline(always)]
    fn load_parameter(&mut self, op: &Op, pc: u32, transfer: Transfer, active: Lanes) {
        let is_uniform = op.inputs[..2].iter().all(|&slot| self.warp.registers.is_constant(slot));
        let mut remaining = self.require_defined(&op.inputs[..2], pc, active, Decision::Address);
        let (parameters, bytes) = (self.run.job.parameters, usize::from(transfer.bytes));
        while remaining != 0 {
            let (lane, registers) = (lanes::first(remaining), &self.warp.registers);
            let readers = if is_uniform { remaining } else { 1 << lane };
            remaining &= !readers;
            let base = i64::join(registers.read(op.inputs[0])[lane], registers.read(op.inputs[1])[lane]);
            let offset = base.wrapping_add(transfer.offset.into());
            let mut words = [[0; 4]; 4];
            if bounds::fits(offset, bytes as u64, parameters.len() as u64)
                && offset as usize & (bytes - 1) == 0
            {
                words.as_flattened_mut()[..bytes].copy_from_slice(&parameters[offset as usize..][..bytes]);
            } else {
                let place = Place::Within(Target::Parameters { bytes: parameters.len() as u64 }, offset);
                self.report_access(pc, readers, Action::Read, transfer, (place, false));
            }
            for (&output, word) in op.outputs.iter().zip(words).take(bytes.div_ceil(4)) {
                self.warp.registers.write(output, &[u32::from_le_bytes(word); 32], readers);
            }
        }
    }
}
