//! Tuples of views as a view of tuples, and the way back.

use super::{Access, IntoView, Source, Storage, View};
use crate::error::same_length;
use crate::fault::HostFaults;
use crate::gpu::Call;
use crate::kernel::{Dev, Val};
use crate::{Buffer, Element, Filtered, Result};

/// The source of [`zip`].
#[derive(Clone, Copy, Debug)]
pub struct Columns<T>(T);

/// A view of flat tuples, from a tuple of 2 to 12 equally long columns.
///
/// ```
/// use truewarp::{Device, op, zip};
///
/// let device = Device::best();
/// let (x, y) = (device.upload(&[1, 2])?, device.upload(&[10, 20])?);
/// let sums = zip((&x, &y, device.range(0..2))).map(op!(|(x, y, row): (i32, i32, u64)| x + y + row as i32));
/// assert_eq!(sums.to_vec()?, [11, 23]);
/// # Ok::<(), truewarp::Error>(())
/// ```
#[doc(alias = "multizip")]
#[doc(alias = "zip_iterator")]
pub fn zip<'a, C: IntoView<'a>>(columns: C) -> View<'a, C::Source> {
    columns.into_view()
}

/// A tuple of 2 to 12 elements, which [`View::unzip`] takes apart.
#[diagnostic::on_unimplemented(
    message = "only tuples can be unzipped, and `{Self}` is none",
    note = "`map` each item to a tuple of its parts first"
)]
pub trait Unzip: Element {
    /// A buffer for each of its parts.
    type Buffers;

    #[doc(hidden)]
    fn unzip(view: &View<'_, impl Source<Item = Self>>) -> Result<Self::Buffers>;

    #[doc(hidden)]
    fn unzip_kept(kept: &Filtered<'_, impl Source<Item = (Self, bool)>>) -> Result<Self::Buffers>;
}

impl<'a> View<'a, ()> {
    /// The source of one more column, whose length and memory this view then takes in.
    fn take_in<S: Source>(&mut self, column: View<'a, S>) -> S {
        let fits = self.device.require_same_memory(&column.device).and(same_length(self.len, column.len));
        self.reads.extend(column.reads);
        self.error = self.error.take().or(column.error).or(fits.err());
        column.source
    }
}

macro_rules! columns {
    ($A:ident $a:tt $($T:ident $index:tt)*) => {
        impl<'a, $A: IntoView<'a>, $($T: IntoView<'a>),*> IntoView<'a> for ($A, $($T),*) {
            type Source = Columns<($A::Source, $($T::Source),*)>;

            fn into_view(self) -> View<'a, Self::Source> {
                let first = self.0.into_view();
                let (source, mut all) = (first.source, first.adapt(drop));
                let sources = (source, $(all.take_in(self.$index.into_view())),*);
                View { source: Columns(sources), device: all.device, len: all.len, reads: all.reads, error: all.error }
            }
        }

        columns!(@all $A $a $($T $index)*);
    };
    (@all $($T:ident $index:tt)*) => {
        impl<$($T: Source),*> Source for Columns<($($T),*)> {
            type Item = ($($T::Item),*);
            type Params = ($($T::Params),*);

            const WIDEST: usize = {
                let mut widest = 0;
                $(if $T::WIDEST > widest { widest = $T::WIDEST; })*
                widest
            };
            const LOADED: usize = 0 $(+ $T::LOADED)*;

            fn params(&self) -> Self::Params {
                ($(self.0.$index.params()),*)
            }

            fn is_aligned(&self, width: usize) -> bool {
                $(self.0.$index.is_aligned(width))&&*
            }

            #[inline(always)]
            unsafe fn get(&self, index: usize, faults: &HostFaults) -> Self::Item {
                // SAFETY: all columns have the same length.
                unsafe { ($(self.0.$index.get(index, faults)),*) }
            }

            fn read(&self, params: Dev<Self::Params>, access: Access) -> Vec<Dev<Self::Item>> {
                let columns = ($(self.0.$index.read(params.$index, access)),*);
                access.each(&|item| ($(columns.$index[item]),*))
            }
        }

        impl<$($T: Storage),*> Storage for Columns<($($T),*)> {
            type HostScratch = ($($T::HostScratch),*);

            fn host_scratch(len: usize) -> Result<(Self, Self::HostScratch)> {
                let all = ($($T::host_scratch(len)?),*);
                Ok((Columns(($(all.$index.0),*)), ($(all.$index.1),*)))
            }

            fn scratch(call: &Call, len: usize) -> Result<Self> {
                Ok(Columns(($($T::scratch(call, len)?),*)))
            }

            #[inline(always)]
            unsafe fn set(&self, index: usize, item: Self::Item) {
                // SAFETY: the caller's promise covers all columns.
                unsafe { $(self.0.$index.set(index, item.$index);)* }
            }

            fn skipped(self, count: usize) -> Self {
                Columns(($(self.0.$index.skipped(count)),*))
            }

            fn advanced(params: Dev<Self::Params>, count: Val<u64>) -> Dev<Self::Params> {
                ($($T::advanced(params.$index, count)),*)
            }

            fn write(params: Dev<Self::Params>, item: Dev<Self::Item>) {
                $($T::write(params.$index, item.$index);)*
            }
        }

        impl<$($T: Element),*> Unzip for ($($T),*) {
            type Buffers = ($(Buffer<$T>),*);

            fn unzip(view: &View<'_, impl Source<Item = Self>>) -> Result<Self::Buffers> {
                view.source()?;
                // SAFETY: each buffer is as long as the view and on its device, and is written before it is given out.
                unsafe {
                    let all = ($(view.device.unwritten::<$T>(view.len)?),*);
                    view.write_columns(Columns(($(all.$index.memory()),*)), &[$(all.$index.allocation()),*])?;
                    Ok(all)
                }
            }

            fn unzip_kept(kept: &Filtered<'_, impl Source<Item = (Self, bool)>>) -> Result<Self::Buffers> {
                let flagged = kept.flagged();
                // SAFETY: each buffer has room for all candidates on their device, and is cut to what was written.
                unsafe {
                    let mut all = ($(flagged.room_for::<$T>(flagged.len)?),*);
                    let columns = Columns(($(all.$index.memory()),*));
                    let count = kept.write_columns(columns, flagged.len, &[$(all.$index.allocation()),*])?.get()?;
                    $(all.$index.cut_to(count)?;)*
                    Ok(all)
                }
            }
        }
    };
}

columns!(A 0 B 1);
columns!(A 0 B 1 C 2);
columns!(A 0 B 1 C 2 D 3);
columns!(A 0 B 1 C 2 D 3 E 4);
columns!(A 0 B 1 C 2 D 3 E 4 F 5);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10);
columns!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
