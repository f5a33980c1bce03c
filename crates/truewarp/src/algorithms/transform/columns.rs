//! Writing a view of tuples to an array for each part, in one pass.

use crate::__support::erased::Erased;
use crate::gpu::{AnyReader, AnySource, AnyStorage, Call, Parameter, Region, Sourced};
use crate::kernel::{Dev, DevicePtr, Tile, TileShape, Val, block, device};
use crate::tuning::{Policy, Workload};
use crate::view::{Storage, Unzip, Zip};
use crate::{Element, Result, Slice, Source, View};

const POLICY: Policy = Policy::named("unzip");

impl<S: Source> View<'_, S> {
    /// Each part of the items, which are tuples, in a new buffer.
    pub fn unzip(&self) -> Result<<S::Item as Unzip>::Buffers>
    where
        S::Item: Unzip,
    {
        Unzip::unzip(self)
    }

    /// Writes the halves of each pair to two outputs, which must be as long.
    pub fn unzip_into<A: Element, B: Element>(
        &self,
        first: &mut Slice<A>,
        second: &mut Slice<B>,
    ) -> Result<()>
    where
        S: Source<Item = (A, B)>,
    {
        self.require_output(first)?;
        self.require_output(second)?;
        // SAFETY: the outputs were just checked, and are borrowed for writing.
        unsafe {
            self.write_columns(
                Zip(first.memory(), second.memory()),
                &[first.allocation(), second.allocation()],
            )
        }
    }

    /// # Safety
    ///
    /// The columns are as long as this view and on its device, and are the `writes` that the caller may make.
    pub(crate) unsafe fn write_columns(
        &self,
        columns: impl Storage<Item = S::Item>,
        writes: &[Option<Region>],
    ) -> Result<()> {
        let (source, len) = (self.source()?, self.len());
        // SAFETY: passed on to the caller.
        unsafe {
            match self.begin(writes.iter().flatten().copied())? {
                Some(call) => on_gpu(&call, &Sourced(source), len, &Sourced(columns)),
                None => super::cpu::write(source, len, columns),
            }
        }
    }
}

/// The length, and the fault word.
type Arguments = (u64, DevicePtr<u64>);

unsafe fn on_gpu(call: &Call, source: &dyn AnySource, len: usize, columns: &dyn AnyStorage) -> Result<()> {
    let parameters: [&dyn Parameter; 2] = [source, columns];
    let tuning = call.tuning(&POLICY, Workload::striped_of(source.size().item, len));
    let kernel =
        call.erased_kernel("unzip", tuning, &parameters, &|tuning, (len, word): Dev<Arguments>, values| {
            write_tile(tuning.tile, AnyReader::new(source, values[0], word), len, (columns, values[1]));
        })?;
    // SAFETY: each block writes its own tile of the columns.
    unsafe {
        call.launch_erased::<Arguments, _>(
            &kernel,
            kernel.tuning.tiles(len),
            (len as u64, call.fault_word()),
            &parameters,
        )
    }
}

#[device]
fn write_tile(
    shape: TileShape,
    reader: AnyReader,
    len: Val<u64>,
    (columns, values): (&dyn AnyStorage, Erased),
) {
    let tile = Tile::new(shape, block::index() as u64, len);
    for (item, value) in (0..).zip(reader.load(&tile, Val::new(false))) {
        if tile.is_real(item) {
            columns.write(columns.advanced(values, tile.index(item)), value);
        }
    }
}
