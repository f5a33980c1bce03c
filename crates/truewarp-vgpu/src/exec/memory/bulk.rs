//! Bulk copies and reductions, by size or through a tensor map. They move 32 chunks of 16 bytes at a time.

use smallvec::SmallVec;

use super::access::page_of;
use super::addressing::Portion;
use super::pages::{read_page, write_page};
use super::{access, addressing, mbarriers};
use crate::address::layout;
use crate::alu::{Alu, Value};
use crate::checks::bounds;
use crate::checks::copies::Completion;
use crate::checks::propagation::{self, Tracked};
use crate::exec::state::WarpContext;
use crate::exec::state::request::Request;
use crate::kernel::{Bulk, Extent, Flavour, Op, Scope, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::report::{Abort, Action, Misuse};
use crate::shadow::definedness::Shadow;
use crate::tensor_map::{self, CHUNK_BYTES, Chunk, DataType, TensorMap, swizzled};

const TILE_ALIGNMENT: u32 = 128;
/// A longer copy leaves any card's shared memory, and is cut short once it has.
const MAX_BYTES: u32 = 1 << 19;
/// What a map fills with, in every 16 bits, if not with zeros.
const NAN_FILL: u32 = 0x7ff7_7ff7;

/// One thread's copy.
struct BulkCopy {
    pc: u32,
    thread: usize,
    chunks: Vec<Chunk>,
    /// The space of the chunks' own addresses.
    space: Space,
    element: DataType,
    swizzle: u32,
    fill: u32,
    update: Option<Alu>,
    due: Completion,
}

impl BulkCopy {
    /// An access to the address of each chunk that has one.
    fn request(
        &self,
        (space, action): (Space, Action),
        bytes: u8,
        addresses: impl Iterator<Item = Option<u64>>,
    ) -> Request<'_> {
        let (mut lane_vectors, mut chosen) = ([[0; 32]; 2], 0);
        for (lane, address) in addresses.enumerate() {
            [lane_vectors[0][lane], lane_vectors[1][lane]] = address.unwrap_or(0).split();
            chosen |= Lanes::from(address.is_some()) << lane;
        }
        let mut transfer = Transfer { flavour: Flavour::Asynchronous, ..Transfer::plain(space, bytes) };
        if action == Action::Atomic {
            (transfer.scope, transfer.element_bytes) = (Some(Scope::Device), self.element.bytes() as u8);
        }
        let mut request = Request::new(self.pc, transfer, action, chosen, lane_vectors);
        request.sole = Some(self.thread);
        // A copy whose `mbarrier` was refused ends at once, so that one mistake is one finding.
        request.due = Some(&self.due).filter(|due| due.bulk_group.is_some() || !due.phases.is_empty());
        request
    }

    fn in_tile(&self, tile: u32, chunk: &Chunk) -> u64 {
        layout::CLUSTER_WINDOW + u64::from(swizzled(tile.wrapping_add(chunk.offset), self.swizzle, 0))
    }

    /// The elements of a chunk that lie inside the tensor.
    fn elements(&self, chunk: &Chunk) -> impl Iterator<Item = Option<u64>> + use<> {
        let start = chunk.address;
        (0..chunk.inside.into())
            .step_by(self.element.bytes() as usize)
            .map(move |it| Some(start.wrapping_add(it)))
    }

    /// The word and the shift of each word of an element in its chunk.
    fn places(&self, element: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let bytes = self.element.bytes() as usize;
        (element * bytes..(element + 1) * bytes).step_by(4).map(|at| (at / 4, at % 4 * 8))
    }
}

/// Rounds to nearest, as a load of such a tensor does.
fn to_tf32(bits: u32) -> u32 {
    if f32::from_bits(bits).is_nan() { 0x7fff_e000 } else { (bits + 0xfff + (bits >> 13 & 1)) & !0x1fff }
}

pub(super) fn copy(cx: &mut WarpContext<'_, '_>, bulk: Bulk, op: &Op, pc: u32, thread: usize) {
    let words = op.inputs.map(|slot| cx.warp.registers.read(slot)[thread]);
    let Some(mut plan) = plan(cx, bulk, &words, pc, thread) else { return };
    let [tile, barrier] = [Bulk::TILE, Bulk::BARRIER].map(|index| words[index]);
    if !bulk.to_shared {
        plan.due.bulk_group = Some(true);
        return store_tile(cx, &plan, tile);
    }
    let targets: SmallVec<[_; 2]> = match bulk.is_multicast {
        true => lanes::each(words[Bulk::OPTIONS] & 0xffff)
            .map(|rank| [tile, barrier].map(|address| layout::with_rank(address, rank as u32)))
            .collect(),
        false => [[tile, barrier]].into_iter().collect(),
    };
    let mut tiles = SmallVec::<[_; 2]>::new();
    for [tile, barrier] in targets {
        if cx.block.owner.rank_of(tile) != cx.block.owner.rank_of(barrier) {
            cx.report_misuse(pc, thread, Misuse::BarrierElsewhere);
        }
        let bytes = plan.chunks.len() as u32 * CHUNK_BYTES as u32;
        let phase = mbarriers::deliver_bytes(cx, pc, thread, barrier, bytes);
        plan.due.phases.extend(phase);
        tiles.push((tile, phase.into_iter().collect()));
    }
    load_tiles(
        cx,
        &plan,
        tiles
            .into_iter()
            .map(|(tile, phases)| (tile, Completion { phases, ..Completion::default() }))
            .collect(),
    );
}

pub(super) fn clear(cx: &mut WarpContext<'_, '_>, op: &Op, pc: u32, thread: usize) {
    let [start, size] = [0, 1].map(|index| cx.warp.registers.operand(&op.inputs, index, thread).value);
    if !size.is_multiple_of(8) {
        return cx.abort(pc, 1 << thread, Abort::ClearSize(size));
    }
    cx.run.staging = [Column::default(); 4];
    for done in (0..size.min(MAX_BYTES.into())).step_by(32 * 8) {
        let (transfer, count) = (Transfer::plain(Space::Shared, 8), ((size - done) / 8).min(32) as u32);
        access::perform(
            cx,
            Request::for_thread(pc, transfer, Action::Write, thread, start.wrapping_add(done), count),
        );
    }
}

fn plan(
    cx: &mut WarpContext<'_, '_>,
    bulk: Bulk,
    words: &[u32; 10],
    pc: u32,
    thread: usize,
) -> Option<BulkCopy> {
    let (address, rest) = (u64::join(words[0], words[1]), &words[Bulk::SIZE_OR_COORDINATES..]);
    let (chunks, space, element, due) = (Vec::new(), Space::Global, DataType::U8, Completion::default());
    let mut plan = BulkCopy { pc, thread, chunks, space, element, swizzle: 0, fill: 0, update: None, due };
    let outcome = match bulk.extent {
        Extent::Linear { .. } if !rest[0].is_multiple_of(CHUNK_BYTES as u32) => {
            Err(Abort::CopySize(rest[0].into()))
        }
        Extent::Linear { from_shared, of } => {
            let chunk =
                |offset: u32| Chunk { address: address.wrapping_add(offset.into()), inside: 16, offset };
            plan.chunks = (0..rest[0].min(MAX_BYTES)).step_by(16).map(chunk).collect();
            (plan.space, plan.element) = (if from_shared { Space::Shared } else { space }, of);
            Ok(())
        }
        Extent::Tensor { rank, is_im2col } => {
            let map = read_map(cx, address, pc, thread)?;
            if !words[Bulk::TILE].is_multiple_of(TILE_ALIGNMENT) {
                cx.report_misuse(pc, thread, Misuse::TileAlignment(words[Bulk::TILE] % TILE_ALIGNMENT));
            }
            let start = std::array::from_fn(|axis| (rest[axis] as i32).into());
            (plan.element, plan.swizzle) = (map.element, map.swizzle);
            plan.fill = if map.fills_with_nan { NAN_FILL } else { 0 };
            match (map.rank == usize::from(rank), map.corners.is_some() == is_im2col) {
                (false, _) => Err("the instruction and the map differ in rank"),
                (_, false) => Err("only one of the instruction and the map is for im2col"),
                _ => map.chunks(start, words[Bulk::OPTIONS] >> 16, !bulk.to_shared),
            }
            .map(|chunks| plan.chunks = chunks)
            .map_err(|why| Abort::TensorCopy(why.into()))
        }
    };
    plan.update = bulk.reduction.and_then(|it| plan.element.combination(it));
    let lacks_update = bulk.reduction.is_some() && plan.update.is_none();
    let impossible = lacks_update.then(|| Abort::TensorCopy("the map's type has no such reduction".into()));
    let Some(abort) = outcome.err().or(impossible) else { return Some(plan) };
    cx.abort(pc, 1 << thread, abort);
    None
}

/// If there is no map to be had, the launch ends, since nothing could complete the copy.
fn read_map(cx: &mut WarpContext<'_, '_>, address: u64, pc: u32, thread: usize) -> Option<TensorMap> {
    let transfer = Transfer { flavour: Flavour::TensorMap, ..Transfer::plain(Space::Global, 16) };
    let mut bytes = [0; tensor_map::BYTES];
    let map = match layout::window((address >> 32) as u32) {
        layout::Window::Local | layout::Window::Shared => {
            Err("the map is in local or shared memory; a parameter must be `__grid_constant__`")
        }
        _ if !address.is_multiple_of(tensor_map::ALIGNMENT) => Err("the map is not aligned to 64 bytes"),
        _ if access::perform(cx, Request::for_thread(pc, transfer, Action::Read, thread, address, 8))
            != 0xff =>
        {
            Err("the map is not in memory that a kernel can read")
        }
        _ => {
            for (index, word) in bytes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                *word = cx.run.staging[index % 4].values[index / 4].to_le_bytes();
            }
            let mut shadows = (0..32).map(|index| cx.run.staging[index % 4].shadow(index / 4));
            if let Some(shadow) = shadows.find(|it| it.bits != 0) {
                cx.report_use(shadow.origin, pc, 1 << thread, crate::report::Decision::Address);
            }
            if TensorMap::needs_blackwell(&bytes) {
                cx.give_up(pc, format_args!("Blackwell's packed types and swizzles are not supported"));
                return None;
            }
            TensorMap::from_bytes(&bytes)
        }
    };
    map.map_err(|why| cx.abort(pc, 1 << thread, Abort::TensorCopy(why.into()))).ok()
}

/// Each tile has what completes its own copy. Any of those shows that the source has been read.
fn load_tiles(cx: &mut WarpContext<'_, '_>, plan: &BulkCopy, tiles: SmallVec<[(u32, Completion); 2]>) {
    let action = if plan.update.is_some() { Action::Atomic } else { Action::Write };
    for chunks in plan.chunks.chunks(32) {
        read_chunks(cx, plan, chunks);
        for (tile, due) in &tiles {
            let addresses = chunks.iter().map(|chunk| Some(plan.in_tile(*tile, chunk)));
            let mut request = plan.request((Space::Shared, action), 16, addresses);
            request.due = Some(due).filter(|due| !due.phases.is_empty());
            deposit(cx, request, plan.update);
        }
    }
}

/// Fills the staging buffer.
fn read_chunks(cx: &mut WarpContext<'_, '_>, plan: &BulkCopy, chunks: &[Chunk]) {
    let from = (plan.space, Action::Read);
    let mut edges = SmallVec::<[_; 2]>::new();
    for (lane, chunk) in chunks.iter().enumerate().filter(|it| (1..16).contains(&it.1.inside)) {
        access::perform(cx, plan.request(from, plan.element.bytes() as u8, plan.elements(chunk)));
        let mut words = [(0, Shadow::default()); 4];
        for element in 0..plan.elements(chunk).count() {
            for (column, (word, shift)) in cx.run.staging.iter().zip(plan.places(element)) {
                let (shadow, (value, all)) = (column.shadow(element), &mut words[word]);
                *value |= column.values[element] << shift;
                if shadow.bits != 0 {
                    *all = Shadow { bits: all.bits | shadow.bits << shift, ..shadow };
                }
            }
        }
        edges.push((lane, words));
    }
    access::perform(
        cx,
        plan.request(from, 16, chunks.iter().map(|it| (it.inside == 16).then_some(it.address))),
    );
    for (index, column) in cx.run.staging.iter_mut().enumerate() {
        for (lane, words) in &edges {
            column.values[*lane] = words[index].0;
            column.taint(*lane, words[index].1);
        }
        if matches!(plan.element, DataType::Tf32 | DataType::Tf32Ftz) {
            column.values = column.values.map(to_tf32);
        }
        for (value, chunk) in column.values.iter_mut().zip(chunks).filter(|_| plan.fill != 0) {
            *value |= plan.fill
                & u32::MAX.unbounded_shl(8 * u32::from(chunk.inside).saturating_sub(4 * index as u32));
        }
    }
}

/// A card stores the whole of a chunk that starts inside the tensor. Where the rest would lie past the
/// allocation, it lands in padding that the program cannot see, and is dropped here.
fn store_tile(cx: &mut WarpContext<'_, '_>, plan: &BulkCopy, tile: u32) {
    let to = (Space::Global, if plan.update.is_some() { Action::Atomic } else { Action::Write });
    for chunks in plan.chunks.chunks(32) {
        let sources = chunks.iter().map(|chunk| (chunk.inside > 0).then(|| plan.in_tile(tile, chunk)));
        access::perform(cx, plan.request((Space::Shared, Action::Read), 16, sources));
        let fits =
            |chunk: &Chunk| bounds::global_range(&cx.run.machine.memory, chunk.address, CHUNK_BYTES).is_ok();
        let is_cut = |chunk: &Chunk| (1..16).contains(&chunk.inside) && !fits(chunk);
        let cut = lanes::select(|lane| chunks.get(lane).is_some_and(is_cut));
        let staging = (cut != 0).then(|| Box::new(cx.run.staging));
        let targets = chunks.iter().enumerate();
        let targets =
            targets.map(|(lane, it)| (it.inside > 0 && !lanes::contains(cut, lane)).then_some(it.address));
        deposit(cx, plan.request(to, 16, targets), plan.update);
        for (lane, staging) in lanes::each(cut).zip(staging.iter().cycle()) {
            cx.run.staging = [Column::default(); 4];
            for element in 0..plan.elements(&chunks[lane]).count() {
                for (column, (word, shift)) in cx.run.staging.iter_mut().zip(plan.places(element)) {
                    let shadow = staging[word].shadow(lane);
                    column.values[element] = staging[word].values[lane] >> shift;
                    column.taint(element, Shadow { bits: shadow.bits >> shift, ..shadow });
                }
            }
            deposit(
                cx,
                plan.request(to, plan.element.bytes() as u8, plan.elements(&chunks[lane])),
                plan.update,
            );
        }
    }
}

/// Stores the staging buffer, or combines it with what memory holds.
pub(super) fn deposit(cx: &mut WarpContext<'_, '_>, mut request: Request<'_>, update: Option<Alu>) {
    let Some(alu) = update else {
        access::perform(cx, request);
        return;
    };
    request.time = cx.run.time();
    let (words, width) = (request.transfer.words(), if alu.is_wide() { 2 } else { 1 });
    let operands = cx.run.staging;
    while let Some(Portion::Paged(group)) = addressing::next_portion(cx, &mut request) {
        access::track(cx, &request, group);
        cx.run.staging.iter_mut().for_each(|column| column.undefined = 0);
        let page = page_of(&mut cx.run.machine, cx.block, group.page);
        if !read_page(page, &request.span(group), &mut cx.run.staging) {
            access::read_shadows(cx, &request, group);
        }
        for (totals, operands) in cx.run.staging[..words].chunks_mut(width).zip(operands.chunks(width)) {
            for lane in lanes::each(group.lanes) {
                let value = |columns: &[Column]| {
                    let half =
                        |index| columns.get(index).map(|it: &Column| (it.values[lane], it.shadow(lane)));
                    let [low, high] = [0, 1].map(|index| half(index).unwrap_or_default());
                    Tracked::join([low.0, high.0], [low.1, high.1])
                };
                let none = Tracked::default();
                let total = propagation::evaluate(alu, [value(totals), value(operands), none, none]);
                for ((column, word), shadow) in
                    totals.iter_mut().zip(total.value.split()).zip(total.shadows())
                {
                    (column.values[lane], column.undefined) = (word, column.undefined & !(1 << lane));
                    column.taint(lane, shadow);
                }
            }
        }
        let page = page_of(&mut cx.run.machine, cx.block, group.page);
        cx.run.progress_count.advance_if(write_page(page, &request.span(group), &cx.run.staging));
    }
}
