use super::{Access, Source, View};
use crate::Element;
use crate::fault::{self, Code, HostFaults};
use crate::kernel::{Dev, Val, device};

/// Passes items on, and raises a fault for those that say so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Checked<S> {
    source: S,
    code: Code,
}

impl<'a, T: Element, S: Source<Item = (T, bool, u64)>> View<'a, S> {
    /// Takes `(item, is_good, number)` to the item. One that is not good raises `code` with its number.
    pub(crate) fn checked(self, code: Code) -> View<'a, Checked<S>> {
        self.adapt(|source| Checked { source, code })
    }
}

impl<T: Element, S: Source<Item = (T, bool, u64)>> Source for Checked<S> {
    type Item = T;
    type Params = (S::Params, u64);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.code.bits())
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.source.is_aligned(width)
    }

    unsafe fn get(&self, index: usize, faults: &HostFaults) -> T {
        // SAFETY: the inner source has the same length.
        let (item, is_good, number) = unsafe { self.source.get(index, faults) };
        if !is_good {
            faults.raise(self.code, number);
        }
        item
    }

    fn read(&self, (params, code): Dev<Self::Params>, access: Access) -> Vec<Dev<T>> {
        let items = self.source.read(params, access);
        access.each(&|item| {
            let (item, is_good, number) = items[item];
            raise_unless(is_good, access, code, number);
            item
        })
    }
}

#[device]
fn raise_unless(is_good: Val<bool>, access: Access, code: Val<u64>, number: Val<u64>) {
    if !is_good {
        fault::raise_bits(access.fault_word, code | number);
    }
}
