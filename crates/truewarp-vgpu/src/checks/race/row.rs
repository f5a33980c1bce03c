//! One witness for each granule of a page, with one entry for a line that a whole warp took in order.

/// The index of an event, times 32, plus a lane. Event 0 is none.
pub(super) type Witness = u32;
pub(super) const LINE: usize = 32;
const FIRST_WITNESS: Witness = 32;

#[inline(always)]
pub(super) fn is_some(witness: Witness) -> bool {
    witness >= FIRST_WITNESS
}

#[derive(Default)]
pub(super) struct Row {
    /// Lane 0's witness, if the other lanes follow it; or an index in `cells`, times 32, plus 1.
    /// Empty until the row has a witness.
    lines: Vec<u32>,
    cells: Vec<[Witness; LINE]>,
}

impl Row {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.cells.clear();
    }

    /// Must come before any write.
    #[inline(always)]
    pub fn prepare(&mut self, granules: usize) {
        if self.is_empty() {
            self.lines.resize(granules / LINE, 0);
        }
    }

    /// Lane 0's witness, if the line is whole.
    #[inline(always)]
    pub fn line(&self, line: usize) -> Option<Witness> {
        Some(self.lines.get(line).copied().unwrap_or(0)).filter(|entry| entry & 1 == 0)
    }

    /// For a line that is whole.
    #[inline(always)]
    pub fn set_line(&mut self, line: usize, witness: Witness) {
        self.lines[line] = witness;
    }

    #[inline(always)]
    pub fn get(&self, granule: usize) -> Witness {
        let (entry, within) = (self.lines.get(granule / LINE).copied().unwrap_or(0), granule % LINE);
        if entry & 1 == 0 { entry | within as u32 } else { self.cells[entry as usize / 32][within] }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, granule: usize) -> &mut Witness {
        let entry = self.lines[granule / LINE];
        let index = if entry & 1 == 0 { self.expand(granule / LINE) } else { entry as usize / 32 };
        &mut self.cells[index][granule % LINE]
    }

    #[inline(never)]
    fn expand(&mut self, line: usize) -> usize {
        let first = std::mem::replace(&mut self.lines[line], 32 * self.cells.len() as u32 + 1);
        self.cells.push(crate::lanes::plane(|lane| first | lane as u32));
        self.cells.len() - 1
    }

    /// Splits each granule into `1 << bits`.
    pub fn refine(&mut self, bits: u32) {
        if self.is_empty() {
            return;
        }
        let old = std::mem::take(self);
        self.prepare((old.lines.len() * LINE) << bits);
        for granule in (0..old.lines.len() * LINE).filter(|&granule| is_some(old.get(granule))) {
            (granule << bits..(granule + 1) << bits).for_each(|part| *self.get_mut(part) = old.get(granule));
        }
    }

    pub fn witnesses(&mut self) -> impl Iterator<Item = &mut Witness> {
        self.lines.iter_mut().filter(|entry| **entry & 1 == 0).chain(self.cells.as_flattened_mut())
    }
}
