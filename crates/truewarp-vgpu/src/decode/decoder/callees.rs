//! The functions that a kernel can reach, each numbered when it is first met.

use rustc_hash::FxHashMap;

use crate::link::Id;

pub(crate) struct Callees {
    /// By index of routine. The kernel's entry comes first.
    functions: Vec<Id>,
    indices: FxHashMap<Id, u32>,
    pointable: FxHashMap<u64, u32>,
}

impl Callees {
    pub fn new(entry: Id) -> Self {
        Self { functions: vec![entry], indices: FxHashMap::default(), pointable: FxHashMap::default() }
    }

    /// The index that a function's routine will have.
    pub fn routine(&mut self, id: Id) -> u32 {
        *self.indices.entry(id).or_insert_with(|| {
            self.functions.push(id);
            self.functions.len() as u32 - 1
        })
    }

    /// Lets an indirect call reach the function by this address.
    pub fn add_pointable(&mut self, id: Id, address: u64) {
        let routine = self.routine(id);
        self.pointable.insert(address, routine);
    }

    pub fn function(&self, routine: usize) -> Option<Id> {
        self.functions.get(routine).copied()
    }

    pub fn into_pointable(self) -> FxHashMap<u64, u32> {
        self.pointable
    }
}
