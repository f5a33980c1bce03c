//! Radix selection within a block: a bound below which lie at least `k` of some distinct keys, and not many more.

use crate::Integer;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Scope, Val, block, device, shared, thread};

/// The buckets that each thread looks after.
const BUCKETS_PER_THREAD: u32 = 2;

/// Gives each key to one thread of the block, which passes it to the closure with whether it is real.
pub type Sweep<'a, K> = &'a dyn Fn(&dyn Fn(Val<K>, Val<bool>));

/// A bound with `fewest` to `most` keys up to it, of the more than `most` that are up to `limit`. The whole block
/// calls it, and then needs a barrier before it does so again.
///
/// Each round spreads the buckets between the least and the greatest key that are still in question. So keys that are
/// clustered, or equal but for their positions, take no more rounds than others.
#[device]
pub fn bound<K: Integer>(sweep: Sweep<K>, limit: Val<K>, fewest: Val<u32>, most: Val<u32>) -> Val<K> {
    let buckets = BUCKETS_PER_THREAD * block::threads();
    let (counts, extremes, chosen) =
        (shared::<u32>(buckets), shared::<(K, K)>(block::warps()), shared::<[u32; 3]>(1));
    let own_counts = counts.at(thread::index() * BUCKETS_PER_THREAD);
    let span = |a: (Val<K>, Val<K>), b: (Val<K>, Val<K>)| (a.0.min(b.0), a.1.max(b.1));
    let (mut low, mut high, mut below) = (K::zeroed(), limit, 0u32);
    loop {
        let mut own = (high, low);
        sweep(&|key, is_real| {
            if is_real & (low <= key) & (key <= high) {
                own = span(own, (key, key));
            }
        });
        let in_warp = warp::reduce(own, LANES, span);
        if warp::lane() == 0 {
            extremes.at(warp::index()).store(in_warp);
        }
        own_counts.store_pack(&[Val::new(0); BUCKETS_PER_THREAD as usize]);
        block::barrier();
        let of_warp = extremes.at(warp::lane() % block::warps()).load();
        let (least, greatest) = warp::shuffle(warp::reduce(of_warp, block::warps(), span), 0);
        let shift = (K::KIND.bits - (greatest - least).leading_zeros()).saturating_sub(buckets.ilog2());

        sweep(&|key, is_real| {
            if is_real & (key - least <= greatest - least) {
                counts.at(((key - least) >> shift) as u32).add_atomic(1, Scope::Block);
            }
        });
        block::barrier();
        let counts = own_counts.load_pack(BUCKETS_PER_THREAD);
        let before = below + block::exclusive_sum(counts.iter().fold(Val::new(0), |sum, &count| sum + count));
        (0u32..).zip(counts).fold(before, |before, (index, count)| {
            if fewest - 1 - before < count {
                chosen.store([thread::index() * BUCKETS_PER_THREAD + index, before, before + count]);
            }
            before + count
        });
        block::barrier();
        let [bucket, before, through] = chosen.load();
        low = least + ((bucket as K) << shift);
        high = low + (greatest - low).min(!(Val::new(!K::zeroed()) << shift));
        below = before;
        if through <= most {
            break;
        }
    }
    high
}
