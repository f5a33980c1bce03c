use super::{IntoView, Memory, Source, View};
use crate::{Device, Element, Filtered, Op, Result, op};

/// Items whose positions do not matter: a [`Filtered`], or anything that can be [viewed](IntoView). Tables and sketches
/// take these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array on a device",
    note = "pass `&buffer`, a view or a filter; bring a host's slice or `Vec` over with `device.upload(&items)?`"
)]
pub trait Items<'a> {
    /// The type of each.
    type Item: Element;

    #[doc(hidden)]
    type Dense: Source<Item = Self::Item>;

    /// The items as a filter, which may keep all.
    #[doc(hidden)]
    fn into_filtered(self) -> Filtered<'a, impl Source<Item = (Self::Item, bool)>>;

    /// Runs `work` on a view of the items. A filter is first collected, on `stream` if there is one, which waits.
    #[doc(hidden)]
    fn with_view<R>(
        self,
        stream: Option<&Device>,
        work: impl FnOnce(View<'_, Self::Dense>) -> Result<R>,
    ) -> Result<R>;
}

#[diagnostic::do_not_recommend]
impl<'a, V: IntoView<'a>> Items<'a> for V {
    type Item = <V::Source as Source>::Item;
    type Dense = V::Source;

    fn into_filtered(self) -> Filtered<'a, impl Source<Item = (Self::Item, bool)>> {
        self.into_view().all_kept()
    }

    fn with_view<R>(
        self,
        _: Option<&Device>,
        work: impl FnOnce(View<'_, V::Source>) -> Result<R>,
    ) -> Result<R> {
        work(self.into_view())
    }
}

impl<'a, S: Source> View<'a, S> {
    pub(crate) fn all_kept(self) -> Filtered<'a, impl Source<Item = (S::Item, bool)> + use<S>> {
        Filtered::new(self.map(kept()))
    }
}

fn kept<T: Element>() -> impl Op<(T,), Output = (T, bool)> {
    op!(|item: T| (item, true))
}

macro_rules! kept_items {
    ($($filter:ty),*) => {$(
        impl<'a, 'f: 'a, T: Element, S: Source<Item = (T, bool)>> Items<'a> for $filter {
            type Item = T;
            type Dense = Memory<T>;

            fn into_filtered(self) -> Filtered<'a, impl Source<Item = (T, bool)>> {
                Filtered::new(self.flagged())
            }

            fn with_view<R>(
                self,
                stream: Option<&Device>,
                work: impl FnOnce(View<'_, Memory<T>>) -> Result<R>,
            ) -> Result<R> {
                work(Filtered::new(self.flagged()).on(stream.unwrap_or(self.device())).collect()?.iter())
            }
        }
    )*};
}

kept_items!(Filtered<'f, S>, &Filtered<'f, S>);
