//! The 32 threads (lanes) of a warp. All of them must reach each collective here together, but for
//! those of a [`Team`].
//!
//! Only [`barrier`] orders memory; the others exchange registers.

use crate::position::special;
use crate::record::{self, Class, Instruction, SideEffect, Word, emit};
use crate::thread;
use crate::value::element::{from_pieces, to_pieces};
use crate::value::word32;
use crate::{IntoVal, Traced, Val, device};

/// The threads in a warp.
pub const LANES: u32 = 32;

const ALL_LANES: u32 = u32::MAX;

/// The distances of a five-step tree over the lanes.
const STEPS: [u32; 5] = [1, 2, 4, 8, 16];

/// The truth table of `a & b & c`, for `lop3`.
const AND_OF_THREE: u32 = 0x80;

/// This thread's index in its warp.
#[track_caller]
pub fn lane() -> Val<u32> {
    special("laneid")
}

/// This warp's index in its block.
#[track_caller]
pub fn index() -> Val<u32> {
    thread::index() >> LANES.ilog2()
}

/// A mask of the lanes below this one.
#[track_caller]
pub fn lanes_below() -> Val<u32> {
    special("lanemask_lt")
}

/// A mask of this lane and those below it.
#[track_caller]
pub fn lanes_up_to() -> Val<u32> {
    special("lanemask_le")
}

/// Waits for every lane, and orders their memory accesses.
#[track_caller]
pub fn barrier() {
    emit(Instruction::new("bar.warp.sync", SideEffect::Collective).input(word32(ALL_LANES)));
}

#[track_caller]
fn exchange(opcode: &'static str, class: Class, inputs: &[Word]) -> Word {
    let result = record::with(|trace| trace.register(class));
    let instruction = Instruction::new(opcode, SideEffect::Collective).output(result);
    emit(inputs.iter().fold(instruction, |instruction, &word| instruction.input(word)));
    result.into()
}

#[track_caller]
fn vote(opcode: &'static str, class: Class, condition: Val<bool>) -> Word {
    // The instruction takes no constant.
    let condition = match condition.as_constant() {
        Some(_) => record::compute("mov.pred", Class::Predicate, [condition.word()]),
        None => condition.word(),
    };
    exchange(opcode, class, &[condition, word32(ALL_LANES)])
}

/// A mask of the lanes where `condition` holds, in every lane.
#[track_caller]
pub fn ballot(condition: Val<bool>) -> Val<u32> {
    Val::from_word(vote("vote.sync.ballot.b32", Class::Bits32, condition))
}

/// Whether `condition` holds in any lane.
#[track_caller]
pub fn any(condition: Val<bool>) -> Val<bool> {
    Val::from_word(vote("vote.sync.any.pred", Class::Predicate, condition))
}

/// Whether `condition` holds in all lanes.
#[track_caller]
pub fn all(condition: Val<bool>) -> Val<bool> {
    Val::from_word(vote("vote.sync.all.pred", Class::Predicate, condition))
}

#[track_caller]
fn shuffle_pieces<V: Traced>(
    opcode: &'static str,
    value: V,
    selector: Val<u32>,
    edge: u32,
    lanes: impl IntoVal<u32>,
) -> V {
    let lanes = lanes.lift().word();
    let mut pieces = to_pieces(&value);
    for piece in pieces.iter_mut().filter(|piece| piece.as_constant().is_none()) {
        *piece = Val::from_word(exchange(
            opcode,
            Class::Bits32,
            &[piece.word(), selector.word(), word32(edge), lanes],
        ));
    }
    from_pieces(&value, pieces)
}

/// The value of lane `source`.
#[track_caller]
pub fn shuffle<V: Traced>(value: V, source: impl IntoVal<u32>) -> V {
    shuffle_pieces("shfl.sync.idx.b32", value, source.lift(), LANES - 1, ALL_LANES)
}

/// The value of the lane `distance` below. Lanes with no such neighbour keep their own.
#[track_caller]
pub fn shuffle_up<V: Traced>(value: V, distance: impl IntoVal<u32>) -> V {
    shuffle_pieces("shfl.sync.up.b32", value, distance.lift(), 0, ALL_LANES)
}

/// The value of the lane `distance` above. Lanes with no such neighbour keep their own.
#[track_caller]
pub fn shuffle_down<V: Traced>(value: V, distance: impl IntoVal<u32>) -> V {
    shuffle_pieces("shfl.sync.down.b32", value, distance.lift(), LANES - 1, ALL_LANES)
}

/// Combines the values of the first `lanes` lanes in order. Lane 0 holds the result.
#[device]
pub fn reduce<V: Traced + Copy>(value: V, lanes: impl IntoVal<u32>, op: impl Fn(V, V) -> V) -> V {
    let lanes = lanes.lift().min(LANES);
    STEPS.into_iter().fold(value, |total, distance| {
        let later = shuffle_down(total, distance);
        if lane() + distance < lanes { op(total, later) } else { total }
    })
}

/// Combines, in each lane, its value with those of all lanes below.
///
/// Lanes that are not `real` keep their value, and must all lie above the real ones.
#[device]
pub fn inclusive_scan<V: Traced + Copy>(value: V, real: impl IntoVal<bool>, op: impl Fn(V, V) -> V) -> V {
    let real = real.lift();
    STEPS.into_iter().fold(value, |total, distance| {
        let earlier = shuffle_up(total, distance);
        if (lane() >= distance) & real { op(earlier, total) } else { total }
    })
}

/// A mask of the lanes whose `value` has the same low `bits` bits as this lane's.
///
/// It takes one ballot a bit, which for eight bits is nearly twice as fast as `match.any`.
#[device]
pub fn peers(value: Val<u32>, bits: u32) -> Val<u32> {
    // The logic unit is the busy one here, so inverting is a multiplication by a -1 that the compiler
    // cannot see through, and the masks are merged three at a time.
    let minus_one = (lanes_below() | special("lanemask_ge")).word();
    let alike_in = |bit: u32| {
        let is_set = value & (1 << bit) != 0;
        let mut alike = ballot(is_set);
        if is_set {
        } else {
            alike = Val::compute("mad.lo.s32", [alike.word(), minus_one, minus_one]);
        }
        alike
    };
    (0..bits).step_by(2).fold(Val::new(u32::MAX), |peers, bit| {
        let (first, second) = (alike_in(bit), if bit + 1 < bits { alike_in(bit + 1) } else { peers });
        Val::compute("lop3.b32", [peers.word(), first.word(), second.word(), word32(AND_OF_THREE)])
    })
}

/// Some lanes that have the same label, so that one of them can do an atomic for all.
///
/// It may be formed under any branch. It then holds those lanes with the label that happen to be there
/// together, which need not be all of them.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    lanes: Val<u32>,
}

impl Team {
    /// This lane's team.
    #[track_caller]
    pub fn with_label(label: Val<u32>) -> Team {
        let present = exchange("activemask.b32", Class::Bits32, &[]);
        Team {
            lanes: Val::from_word(exchange("match.any.sync.b32", Class::Bits32, &[label.word(), present])),
        }
    }

    /// The number of its lanes.
    #[track_caller]
    pub fn size(self) -> Val<u32> {
        self.lanes.count_ones()
    }

    /// The number of its lanes below this one.
    #[track_caller]
    pub fn rank(self) -> Val<u32> {
        (self.lanes & lanes_below()).count_ones()
    }

    /// The value of the lane with rank 0. The whole team must call it.
    #[track_caller]
    pub fn broadcast<V: Traced>(self, value: V) -> V {
        shuffle_pieces("shfl.sync.idx.b32", value, self.lanes.trailing_zeros(), LANES - 1, self.lanes)
    }
}
