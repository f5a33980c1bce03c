//! Sees when a difference takes an undefined term back out of a sum.
//!
//! A scan's exclusive prefix is often its inclusive one less the lane's own item. That is defined if the
//! earlier items are, whatever the lane's own holds, and no shadow of bits can show it. So a warp
//! remembers its latest sums of undefined values, and follows them back by value. That sees through
//! moves, selections, calls and the stack.

use std::collections::VecDeque;

use crate::alu::Value;
use crate::lanes::{self, LaneVector, Lanes};

/// Enough for the five steps of three scans that are interleaved.
const REMEMBERED: usize = 16;

/// The operands of a sum or a difference.
pub(crate) struct Terms {
    /// The low and high lane vectors of each.
    pub values: [[LaneVector; 2]; 2],
    pub undefined: [Lanes; 2],
    /// The lanes that ran the operation on undefined bits.
    pub affected: Lanes,
    pub is_wide: bool,
}

impl Terms {
    fn lane(&self, lane: usize) -> [u64; 2] {
        self.values.each_ref().map(|[low, high]| u64::join(low[lane], high[lane]))
    }
}

#[derive(Default)]
pub(crate) struct RecentSums(VecDeque<Terms>);

impl RecentSums {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn remember(&mut self, sum: Terms) {
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(sum);
    }

    /// Whether a lane's first term is its second, plus only defined values.
    pub fn cancels(&self, difference: &Terms, lane: usize) -> bool {
        let [mut total, term] = difference.lane(lane);
        let width = if difference.is_wide { u64::MAX } else { u32::MAX.into() };
        for sum in self.0.iter().filter(|sum| sum.is_wide == difference.is_wide) {
            let ([a, b], undefined) = (sum.lane(lane), sum.undefined.map(|it| lanes::contains(it, lane)));
            let made_total = lanes::contains(sum.affected, lane) && a.wrapping_add(b) & width == total;
            total = match undefined {
                [true, true] if made_total => return false,
                [true, false] if made_total => a,
                [false, true] if made_total => b,
                // The first lane of a scan gets its own item back from a shuffle, and keeps no sum of the two.
                [true, true] if [a, b] == [total; 2] => total,
                _ => continue,
            };
            if total == term {
                return true;
            }
        }
        false
    }
}
