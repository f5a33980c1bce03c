//! Stable ranking of a tile's items by an 8-bit digit.

use super::block;
use super::warp::{self, LANES};
use crate::memory::Scope;
use crate::{Ptr, Shared, Val, device, shared, thread};

/// Gives each item of a tile its place in a stable order by digit.
///
/// The tile has packs of width 1, and the block at least [`DigitRanks::DIGITS`] threads. Thread `d`
/// looks after digit `d`.
#[derive(Clone, Copy, Debug)]
pub struct DigitRanks {
    /// This warp's next free place for each digit.
    next: Ptr<u32, Shared>,
    count: Val<u32>,
    start: Val<u32>,
}

impl DigitRanks {
    /// The bits of a digit.
    pub const BITS: u32 = 8;
    /// The number of different digits.
    pub const DIGITS: u32 = 1 << Self::BITS;

    /// Counts every thread's `digits`. All threads call it. Three barriers.
    ///
    /// Thread `d` runs `counted` with the count of digit `d` as soon as that is known.
    #[device]
    pub fn new(digits: &[Val<u32>], counted: impl Fn(Val<u32>)) -> DigitRanks {
        if block::threads() < Self::DIGITS {
            crate::record::fail(format!("ranking needs a block of at least {} threads", Self::DIGITS));
        }
        let counters = shared::<u32>(block::warps() * Self::DIGITS);
        let next = counters.at(warp::index() * Self::DIGITS);
        for row in 0..Self::DIGITS / (4 * LANES) {
            next.at((row * LANES + warp::lane()) * 4).store_pack(&[Val::new(0); 4]);
        }
        warp::barrier();
        for &digit in digits {
            next.at(digit).add_atomic(1, Scope::Block);
        }
        block::barrier();

        let column = |warp: u32| counters.at(thread::index()).at(warp * Self::DIGITS);
        let count = if Self::has_digit() {
            let count = (0..block::warps()).fold(Val::new(0), |count, warp| count + column(warp).load());
            counted(count);
            count
        } else {
            0
        };
        let start = Self::sum_of_lower_digits(count);
        if Self::has_digit() {
            (0..block::warps()).fold(start, |place, warp| {
                let in_warp = column(warp).load();
                column(warp).store(place);
                place + in_warp
            });
        }
        block::barrier();
        DigitRanks { next, count, start }
    }

    /// Whether this thread looks after a digit.
    #[device]
    pub fn has_digit() -> Val<bool> {
        (thread::index() < Self::DIGITS) | (block::threads() == Self::DIGITS)
    }

    /// In thread `d`, the number of items with digit `d`.
    pub fn count(&self) -> Val<u32> {
        self.count
    }

    /// In thread `d`, the place of the first item with digit `d`.
    pub fn start(&self) -> Val<u32> {
        self.start
    }

    /// The place of this thread's next item. All threads call it once for each of their digits, in
    /// order. Only warp barriers.
    #[device]
    pub fn place(&self, digit: Val<u32>) -> Val<u32> {
        let (peers, next) = (warp::peers(digit, Self::BITS), self.next.at(digit));
        let past_own = next.load() + (peers & warp::lanes_up_to()).count_ones();
        warp::barrier();
        // Plain accesses, because a branch around an atomic keeps the items' work from overlapping.
        if peers & !warp::lanes_up_to() == 0 {
            next.store(past_own);
        }
        warp::barrier();
        past_own - 1
    }

    /// Eight warps at most hold digits, so each adds up the few totals itself and saves a barrier.
    #[device]
    fn sum_of_lower_digits(count: Val<u32>) -> Val<u32> {
        let totals = shared::<u32>(block::warps());
        let inclusive = warp::inclusive_scan(count, true, |a, b| a + b);
        if warp::lane() == LANES - 1 {
            totals.at(warp::index()).store(inclusive);
        }
        block::barrier();
        (0..).zip(totals.load_pack(Self::DIGITS / LANES)).fold(inclusive - count, |sum, (warp, total)| {
            if warp::index() > warp { sum + total } else { sum }
        })
    }
}
