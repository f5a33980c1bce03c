//! Whether numbers are among some others: by a search, by a flag for each possible value, or by a hash set.

use super::canonical;
use crate::kernel::host::cast;
use crate::kernel::kind::Kind;
use crate::order::with_radix;
use crate::view::Memory;
use crate::{Buffer, DeviceKind, HashSet, Integer, IntoView, Number, Result, Source, View, op};

/// One block sorts this many members, and they fit a search's shared memory.
const FEW_MEMBERS: usize = 2048;

/// Up to this many items and members together, a GPU sorts and searches in less time than a hash set's waits take.
const MAX_SEARCHED: usize = 1 << 19;

/// A flag for each integer in the members' range beats a hash set up to this many flags for each item.
const FLAGS_PER_ITEM: usize = 8;

/// With fewer items, finding that range takes longer than the flags save.
const MIN_ITEMS_FOR_RANGE: usize = 1 << 12;

/// The items' NaNs and the members' become two keys, so that they never match.
const ITEM_NAN: u64 = 0;
const MEMBER_NAN: u64 = 1;

impl<'a, T: Number, S: Source<Item = T>> View<'a, S> {
    /// Whether each item equals one of the `members`, which may come in any order. So a NaN is never found, and the
    /// two zeros find each other. It may wait.
    ///
    /// To ask about the same members again, build a [`HashSet`].
    #[doc(alias = "isin")]
    pub fn is_in(&self, members: impl IntoView<'a, Source: Source<Item = T>>) -> Result<Buffer<bool>> {
        let members = members.into_view().on(self.device());
        self.source().and(members.source())?;
        self.device().require_able_to_wait()?;
        if self.is_empty() || members.is_empty() {
            return self.device().zeros(self.len());
        }
        with_radix!(U in [u8, u16, u32, u64, u128] for T => {
            self.with_stored(|items| members.with_stored(|members| is_in::<T, U>(items, members)))
        }, else unreachable!("no number has more than 16 bytes"))
    }
}

/// `U` has the size of `T`.
fn is_in<T: Number, U: Integer>(items: View<Memory<T>>, members: View<Memory<T>>) -> Result<Buffer<bool>> {
    let (item_bits, member_bits) = (items.clone().bits::<U>(), members.clone().bits::<U>());
    if const { size_of::<T>() <= 2 } {
        return by_flags(T::KIND, item_bits, member_bits, U::zeroed(), cast(-1i8));
    }
    let both = items.len().saturating_add(members.len());
    let can_search = size_of::<T>() <= 8 && items.device().kind() != DeviceKind::Cpu;
    let has_few = can_search && members.len() <= FEW_MEMBERS;
    if const { !T::KIND.is_float() } && !has_few && items.len() >= MIN_ITEMS_FOR_RANGE {
        let [low, high] = extremes(&members)?.map(cast::<T, u128>);
        let last = high.wrapping_sub(low);
        if last < both.saturating_mul(FLAGS_PER_ITEM).min(1 << 31) as u128 {
            return by_flags(T::KIND, item_bits, member_bits, cast(low), cast(last));
        }
    }
    if has_few || (can_search && both <= MAX_SEARCHED) {
        return members.sorted_numbers()?.iter().contains_sorted(&items);
    }
    let set = HashSet::build(member_bits.map(canonical(T::KIND, MEMBER_NAN)))?;
    set.contains(item_bits.map(canonical(T::KIND, ITEM_NAN))).collect()
}

/// The least and the greatest, in one wait.
fn extremes<T: Number>(items: &View<Memory<T>>) -> Result<[T; 2]> {
    let (line, mut found) = (items.clone().along(&[items.len()], 0), [T::zeroed(); 2]);
    // SAFETY: both are written before they are read.
    let mut ends = unsafe { items.device().unwritten(2)? };
    line.min_into(&mut *ends.slice_mut(..1)?)?;
    line.max_into(&mut *ends.slice_mut(1..)?)?;
    ends.copy_to_host(&mut found).map(|()| found)
}

/// The keys of all members lie from `low` to `last` above it, which is under 2^31.
fn by_flags<U: Integer>(
    kind: Kind,
    items: View<Memory<U>>,
    members: View<Memory<U>>,
    low: U,
    last: U,
) -> Result<Buffer<bool>> {
    let (device, outside) = (items.device().clone(), cast::<U, u32>(last) + 1);
    let slot_of = op!(|key: U| if key - low <= last { (key - low) as u32 } else { outside });
    let (mut flags, count) = (device.zeros::<bool>(outside as usize + 1)?, members.len());
    device
        .repeat(true, count)
        .scatter_into(members.map(canonical(kind, MEMBER_NAN)).map(slot_of), &mut flags)?;
    flags.iter().gather(items.map(canonical(kind, ITEM_NAN)).map(slot_of)).collect()
}
