//! Moves words between one page and the cargo: whole planes where the lanes lie in order.

use super::request::{Group, Request};
use crate::checks::definedness::{Shadow, bits_of};
use crate::checks::race::Layout;
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::memory::{PAGE_WORDS, Page};
use crate::report::Action;

type Cargo = [Column; 4];

/// The first word that a lane touches, and a mask of the bytes in each of its `WORDS`.
#[inline(always)]
pub(super) fn words_at<const WORDS: usize>(request: &Request<'_>, lane: usize) -> (usize, u8) {
    let offset = request.offsets[lane] as usize;
    let bytes = if WORDS > 1 { 15 } else { ((1 << request.transfer.bytes.min(4)) - 1) << (offset % 4) };
    // Alignment has been checked; repeating it in the mask spares the bounds checks.
    ((offset / 4) & (PAGE_WORDS - WORDS), bytes as u8)
}

/// Returns whether all that was read is defined.
#[inline(always)]
pub(super) fn read_page<const WORDS: usize>(
    page: &Page,
    request: &Request<'_>,
    group: Group,
    cargo: &mut Cargo,
) -> bool {
    let (first, is_narrow) =
        (words_at::<WORDS>(request, lanes::first(group.lanes)).0, request.transfer.bytes < 4);
    match group.layout {
        Layout::Run if !is_narrow => {
            let words = &page.words[first..first + 32 * WORDS];
            for (index, column) in cargo[..WORDS].iter_mut().enumerate() {
                column.values = lanes::plane(|lane| u32::from_le_bytes(words[WORDS * lane + index]));
            }
            page.shadow.are_defined(first..first + 32 * WORDS)
        }
        Layout::Same if !is_narrow => {
            for (column, word) in cargo[..WORDS].iter_mut().zip(&page.words[first..]) {
                lanes::blend(&mut column.values, &[u32::from_le_bytes(*word); 32], group.lanes);
            }
            page.shadow.are_defined(first..first + WORDS)
        }
        _ if WORDS == 1 && is_narrow => read_narrow(page, request, group.lanes, &mut cargo[0]),
        _ => read_scattered::<WORDS>(page, request, group.lanes, cargo),
    }
}

#[inline(never)]
fn read_scattered<const WORDS: usize>(
    page: &Page,
    request: &Request<'_>,
    readers: Lanes,
    cargo: &mut Cargo,
) -> bool {
    let mut defined = true;
    lanes::for_each(readers, |lane| {
        let first = words_at::<WORDS>(request, lane).0;
        for (index, column) in cargo[..WORDS].iter_mut().enumerate() {
            column.values[lane] = u32::from_le_bytes(page.words[first + index]);
            defined &= page.shadow.is_defined(first + index, 15);
        }
    });
    defined
}

#[inline(never)]
fn read_narrow(page: &Page, request: &Request<'_>, readers: Lanes, column: &mut Column) -> bool {
    let (mut defined, mask) = (true, !(u32::MAX << (8 * request.transfer.bytes)));
    lanes::for_each(readers, |lane| {
        let (word, bytes) = words_at::<1>(request, lane);
        column.values[lane] = u32::from_le_bytes(page.words[word]) >> (request.offsets[lane] % 4 * 8) & mask;
        defined &= page.shadow.is_defined(word, bytes);
    });
    defined
}

/// Returns whether memory changed.
#[inline(always)]
pub(super) fn write_page<const WORDS: usize>(
    page: &mut Page,
    request: &Request<'_>,
    group: Group,
    cargo: &Cargo,
) -> bool {
    let undefined = cargo[..WORDS].iter().fold(0, |lanes, column| lanes | column.undefined) & group.lanes;
    if group.layout != Layout::Run || request.transfer.bytes < 4 || undefined != 0 {
        return write_scattered::<WORDS>(page, request, group.lanes, cargo);
    }
    let (first, mut changed) = (words_at::<WORDS>(request, 0).0, false);
    let words = &mut page.words[first..first + 32 * WORDS];
    for (index, Column { values, .. }) in cargo[..WORDS].iter().enumerate() {
        changed |= !lanes::all_zero(|lane| u32::from_le_bytes(words[WORDS * lane + index]) ^ values[lane]);
        for lane in 0..32 {
            words[WORDS * lane + index] = values[lane].to_le_bytes();
        }
    }
    page.shadow.define_words(first..first + 32 * WORDS);
    changed
}

#[inline(never)]
fn write_scattered<const WORDS: usize>(
    page: &mut Page,
    request: &Request<'_>,
    writers: Lanes,
    cargo: &Cargo,
) -> bool {
    let (is_narrow, mut changes) = (WORDS == 1 && request.transfer.bytes < 4, 0);
    for (index, column) in cargo[..WORDS].iter().enumerate() {
        let mut write = |lane: usize, bytes: u8, value: u32| {
            let word = words_at::<WORDS>(request, lane).0 + index;
            let old = u32::from_le_bytes(page.words[word]);
            let new = value & bits_of(bytes) | old & !bits_of(bytes);
            page.words[word] = new.to_le_bytes();
            page.shadow.define(word, bytes);
            changes |= old ^ new;
        };
        if is_narrow {
            for lane in lanes::each(writers) {
                write(
                    lane,
                    words_at::<1>(request, lane).1,
                    column.values[lane] << (request.offsets[lane] % 4 * 8),
                );
            }
        } else {
            for lane in lanes::each(writers) {
                write(lane, 15, column.values[lane]);
            }
        }
        for lane in lanes::each(writers & column.undefined) {
            let ((first, bytes), Shadow { bits, origin }) =
                (words_at::<WORDS>(request, lane), column.shadows.get(lane));
            page.shadow.set(
                first + index,
                bytes,
                Shadow { bits: bits << (request.offsets[lane] % 4 * 8), origin },
            );
        }
    }
    changes != 0
}

/// Notes an access for the check of races between streams.
#[inline(always)]
pub(super) fn mark_use(page: &mut Page, request: &Request<'_>, group: Group, site: u32) {
    let (writes, words) = (request.action != Action::Read, request.transfer.words());
    page.uses.note_operation(site, writes);
    if group.layout == Layout::Run && request.transfer.bytes >= 4 {
        let first = request.offsets[0] as usize / 4;
        return page.uses.mark_words(first..first + 32 * words, writes);
    }
    let chosen = if group.layout == Layout::Same { 1 << lanes::first(group.lanes) } else { group.lanes };
    if request.transfer.bytes == 4 {
        return lanes::each(chosen)
            .for_each(|lane| page.uses.mark(words_at::<1>(request, lane).0, 15, writes));
    }
    for (first, bytes) in lanes::each(chosen).map(|lane| words_at::<1>(request, lane)) {
        (first..first + words).for_each(|word| page.uses.mark(word % PAGE_WORDS, bytes, writes));
    }
}
