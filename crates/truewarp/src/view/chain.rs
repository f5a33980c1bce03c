use super::{Access, IntoView, Source, View};
use crate::Error;
use crate::fault::HostFaults;
use crate::kernel::{Dev, device};

/// The source of [`View::chain`].
#[derive(Clone, Copy, Debug)]
pub struct Chain<A, B> {
    first: A,
    first_len: usize,
    second: B,
}

impl<'a, S: Source> View<'a, S> {
    /// These items, and then those of `other`.
    #[doc(alias = "concatenate")]
    pub fn chain<V>(self, other: V) -> View<'a, Chain<S, V::Source>>
    where
        V: IntoView<'a, Source: Source<Item = S::Item>>,
    {
        let (other, first_len) = (other.into_view(), self.len);
        let len = first_len.checked_add(other.len);
        let fits =
            len.map(drop).ok_or_else(|| Error::Unsupported("the two inputs together are too long".into()));
        let both = self.join(other, |first, second| Chain { first, first_len, second });
        View { len: len.unwrap_or(0), ..both.requiring(fits) }
    }
}

impl<A: Source, B: Source<Item = A::Item>> Source for Chain<A, B> {
    type Item = A::Item;
    type Params = (A::Params, u64, B::Params);

    const WIDEST: usize = 0;
    const LOADED: usize = if A::LOADED > B::LOADED { A::LOADED } else { B::LOADED };

    fn params(&self) -> Self::Params {
        (self.first.params(), self.first_len as u64, self.second.params())
    }

    fn is_aligned(&self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> A::Item {
        // SAFETY: the view is as long as both together.
        unsafe {
            match index.checked_sub(self.first_len) {
                None => self.first.get(index, faults),
                Some(index) => self.second.get(index, faults),
            }
        }
    }

    #[device]
    fn read(&self, (first, first_len, second): Dev<Self::Params>, access: Access) -> Vec<Dev<A::Item>> {
        access.each(&|item| {
            let index = access.index(item);
            if index < first_len {
                self.first.read(first, access.single(index))[0]
            } else {
                self.second.read(second, access.single(index - first_len))[0]
            }
        })
    }
}
