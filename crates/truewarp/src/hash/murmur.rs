//! Austin Appleby's MurmurHash3, x86_32.

use super::word::{Bytes, Narrow};

#[inline(always)]
pub(super) fn hash<W: Narrow>(bytes: Bytes<'_, W>, seed: W) -> W {
    let scrambled = |word: W| word.times(0xcc9e_2d51).rotated(15).times(0x1b87_3593);
    let mut hash = seed;
    for &word in bytes.whole() {
        hash = hash.xor(scrambled(word)).rotated(13).times(5).plus(0xe654_6b64);
    }
    if !bytes.len.is_multiple_of(4) {
        hash = hash.xor(scrambled(bytes.words[bytes.len / 4]));
    }
    hash.xor(bytes.len as u32).folded(16).times(0x85eb_ca6b).folded(13).times(0xc2b2_ae35).folded(16)
}
