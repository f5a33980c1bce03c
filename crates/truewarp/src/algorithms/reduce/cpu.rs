use crate::algorithms::axis;
use crate::algorithms::fold::fold;
use crate::algorithms::lines::{Extreme, Lines};
use crate::cpu::map_chunks;
use crate::fault::HostFaults;
use crate::view::Memory;
use crate::{Element, Op, Result, Source};

/// `len` is at least one.
pub unsafe fn reduce<S: Source, O>(source: S, len: usize, op: O) -> Result<S::Item>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    HostFaults::watch(|faults| {
        // SAFETY: every chunk lies below `len`.
        Ok(in_pairs(&map_chunks(len, &|chunk| unsafe { fold(source, chunk, op, faults) })?, op))
    })?
}

/// The first of the extreme items, with its index. They are [plain](crate::algorithms::lines::is_plain), and `len` is at least one.
pub unsafe fn best<S: Source>(source: S, len: usize, extreme: Extreme) -> Result<(u64, S::Item)> {
    let (mut index, mut value) = (0, S::Item::zeroed());
    let (to_value, to_index) = (Some(Memory::on_host(&raw mut value)), Some(Memory::on_host(&raw mut index)));
    // SAFETY: the source holds the one line, and each output an item.
    unsafe { axis::cpu::best(source, Lines::one(len), extreme, to_value, to_index)? };
    Ok((index, value))
}

/// A tree keeps the rounding error of a float sum from growing with the length.
fn in_pairs<T: Element>(items: &[T], op: impl Op<(T, T), Output = T>) -> T {
    match items.split_at(items.len() / 2) {
        ([], only) => only[0],
        (left, right) => op.call((in_pairs(left, op), in_pairs(right, op))),
    }
}
