//! Moves words between one page and the staging buffer: whole lane vectors where the lanes lie in order.

use crate::address::{word_at, words_at};
use crate::lanes::{self, LaneVector, Lanes, vectorised};
use crate::memory::Page;
use crate::memory::stack::Column;
use crate::shadow::definedness::{Shadow, bits_of};
use crate::shadow::history::{Layout, Span};

type Staging = [Column; 4];

/// Returns whether all that was read is defined.
#[inline(always)]
pub(in crate::exec) fn read_page(page: &Page, span: &Span<'_>, staging: &mut Staging) -> bool {
    match span.bytes {
        4 => read_words::<1>(page, span, staging),
        8 => read_words::<2>(page, span, staging),
        16 => read_words::<4>(page, span, staging),
        _ => read_narrow(page, span, &mut staging[0]),
    }
}

#[inline(always)]
fn read_words<const WORDS: usize>(page: &Page, span: &Span<'_>, staging: &mut Staging) -> bool {
    let first = word_at::<WORDS>(span.offsets[lanes::first(span.lanes)]);
    match span.layout {
        Layout::Run => {
            let words = &page.words[first..first + 32 * WORDS];
            for (index, column) in staging[..WORDS].iter_mut().enumerate() {
                column.values = lanes::lane_vector(|lane| u32::from_le_bytes(words[WORDS * lane + index]));
            }
            page.shadow.are_defined(first..first + 32 * WORDS)
        }
        Layout::Same => {
            for (column, word) in staging[..WORDS].iter_mut().zip(&page.words[first..]) {
                lanes::blend(&mut column.values, &[u32::from_le_bytes(*word); 32], span.lanes);
            }
            page.shadow.are_defined(first..first + WORDS)
        }
        Layout::Scattered => read_scattered::<WORDS>(page, span.offsets, span.lanes, staging),
    }
}

#[inline(never)]
fn read_scattered<const WORDS: usize>(
    page: &Page,
    offsets: &LaneVector,
    readers: Lanes,
    staging: &mut Staging,
) -> bool {
    let mut doubts = 0;
    lanes::for_each(
        readers,
        #[inline(always)]
        |lane| {
            let first = word_at::<WORDS>(offsets[lane]);
            for (index, column) in staging[..WORDS].iter_mut().enumerate() {
                column.values[lane] = u32::from_le_bytes(page.words[first + index]);
                doubts |= page.shadow.doubts(first + index);
            }
        },
    );
    doubts == 0
}

#[inline(never)]
fn read_narrow(page: &Page, span: &Span<'_>, column: &mut Column) -> bool {
    let (mut defined, mask) = (true, !(u32::MAX << (8 * span.bytes)));
    for lane in lanes::each(span.lanes) {
        let (word, bytes) = words_at(span.offsets[lane], span.bytes);
        column.values[lane] = u32::from_le_bytes(page.words[word]) >> (span.offsets[lane] % 4 * 8) & mask;
        defined &= page.shadow.is_defined(word, bytes);
    }
    defined
}

/// Returns whether memory changed.
#[inline(always)]
pub(in crate::exec) fn write_page(page: &mut Page, span: &Span<'_>, staging: &[Column]) -> bool {
    let changed = match span.bytes {
        4 => write_words::<1>(page, span, staging),
        8 => write_words::<2>(page, span, staging),
        16 => write_words::<4>(page, span, staging),
        _ => write_narrow(page, span, &staging[0]),
    };
    for (index, column) in staging[..span.bytes.div_ceil(4) as usize].iter().enumerate() {
        if column.undefined & span.lanes != 0 {
            write_shadows(page, span, index, column);
        }
    }
    changed
}

#[inline(always)]
fn write_words<const WORDS: usize>(page: &mut Page, span: &Span<'_>, staging: &[Column]) -> bool {
    if span.layout != Layout::Run {
        return vectorised(
            #[inline(always)]
            || write_scattered::<WORDS>(page, span.offsets, span.lanes, staging),
        );
    }
    let (first, mut changed) = (word_at::<WORDS>(span.offsets[0]), false);
    let words = &mut page.words[first..first + 32 * WORDS];
    for (index, Column { values, .. }) in staging[..WORDS].iter().enumerate() {
        changed |= !lanes::all_zero(|lane| u32::from_le_bytes(words[WORDS * lane + index]) ^ values[lane]);
        for lane in 0..32 {
            words[WORDS * lane + index] = values[lane].to_le_bytes();
        }
    }
    page.shadow.define_words(first..first + 32 * WORDS);
    changed
}

#[inline(always)]
fn write_scattered<const WORDS: usize>(
    page: &mut Page,
    offsets: &LaneVector,
    writers: Lanes,
    staging: &[Column],
) -> bool {
    let mut changes = 0;
    for lane in lanes::each(writers) {
        let first = word_at::<WORDS>(offsets[lane]);
        for (index, Column { values, .. }) in staging[..WORDS].iter().enumerate() {
            let old = std::mem::replace(&mut page.words[first + index], values[lane].to_le_bytes());
            changes |= u32::from_le_bytes(old) ^ values[lane];
            page.shadow.define(first + index, 15);
        }
    }
    changes != 0
}

#[inline(never)]
fn write_narrow(page: &mut Page, span: &Span<'_>, column: &Column) -> bool {
    let mut changes = 0;
    for lane in lanes::each(span.lanes) {
        let (word, bytes) = words_at(span.offsets[lane], span.bytes);
        let (old, value) =
            (u32::from_le_bytes(page.words[word]), column.values[lane] << (span.offsets[lane] % 4 * 8));
        let new = value & bits_of(bytes) | old & !bits_of(bytes);
        page.words[word] = new.to_le_bytes();
        page.shadow.define(word, bytes);
        changes |= old ^ new;
    }
    changes != 0
}

/// For the word with this index in each lane's access.
#[inline(never)]
fn write_shadows(page: &mut Page, span: &Span<'_>, index: usize, column: &Column) {
    for lane in lanes::each(span.lanes & column.undefined) {
        let (offset, Shadow { bits, origin }) = (span.offsets[lane], column.shadows.get(lane));
        let (first, bytes) = words_at(offset, span.bytes);
        page.shadow.set(first + index, bytes, Shadow { bits: bits << (offset % 4 * 8), origin });
    }
}
