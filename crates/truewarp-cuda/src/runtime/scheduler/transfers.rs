//! Moves the bytes of a copy or fill that is due.

use truewarp_diagnostics::Action;
use truewarp_vgpu::system::{Origin, RowTransfer, Rows, System};

use crate::host::{pages, process, watch};
use crate::protocol::Unchecked;
use crate::runtime::Runtime;
use crate::runtime::memory::buffers;
use crate::runtime::memory::transfers::{Extent, Fill, Memcpy, Owners, bytes_before, check_side};
use crate::runtime::reports::findings;
use crate::runtime::reports::refusals::refused;
use crate::runtime::work::Channel;
use crate::status::{Result, Status};

/// What the checks keep for each byte that a transfer touches, with the byte, rounded up.
const COST_OF_A_BYTE: u64 = 2;

/// Runs a transfer, unless the host has no room for what the checks would keep of it.
fn run(
    gpu: &mut System,
    channel: Channel,
    origin: Origin,
    transfer: RowTransfer<'_>,
    device_side: Rows,
    extent: Extent,
) -> Result {
    let bytes = extent.into_iter().fold(1, u64::saturating_mul);
    let fits = || gpu.locate(device_side.address).is_some_and(|it| device_side.span(extent) <= it.bytes);
    if bytes > pages::physical_bytes() / COST_OF_A_BYTE && fits() {
        process::give_up(Unchecked {
            reason: format!(
                "`{}` touches {bytes} bytes, too many to check in this machine's memory",
                origin.name
            ),
            remedy: "check the program on a smaller input".into(),
        });
    }
    let moved = gpu.transfer(origin, channel, transfer, extent);
    if moved.map_err(|refusal| refused(&format!("`{}`", origin.name), refusal))? {
        Ok(())
    } else {
        Err(Status::InvalidValue.quietly())
    }
}

/// The bytes past a buffer are not written, and are read as zeros, so the program can go on.
pub fn run_copy(
    runtime: &mut Runtime,
    copy: &Memcpy,
    channel: Channel,
    origin: Origin,
    owners: &Owners,
) -> Result {
    let &Memcpy { from, to, extent } = copy;
    if extent.contains(&0) {
        return Ok(());
    }
    if runtime.memory().kind_near(to.address).is_none() {
        runtime.deferred_reads.check(&runtime.gpu, true);
    }
    let mut ends = [u64::MAX; 2];
    let sides = [("source", from, Action::Read), ("destination", to, Action::Write)];
    for (((side, rows, action), owner), end) in sides.into_iter().zip(owners).zip(&mut ends) {
        if runtime.memory().kind_near(rows.address).is_none() {
            *end = buffers::check(rows.address, rows.span(extent), action, owner.as_ref(), origin)
                .unwrap_or(u64::MAX);
            // Ordinary memory may run on into registered pages.
            watch::open(rows.address..rows.address.saturating_add(rows.span(extent)));
        }
        // A graph may have outlived its buffers.
        if *end == u64::MAX {
            check_side(runtime.memory(), side, rows, extent, false)?;
        }
    }
    let read = &|address, into: &mut [u8]| {
        let (inside, outside) = into.split_at_mut(bytes_before(ends[0], address, into.len()));
        outside.fill(0);
        // SAFETY: the program offered these rows, and the virtual GPU asks for no other bytes.
        unsafe { pages::read(address, inside) }
    };
    // SAFETY: as above.
    let write = &|address, bytes: &[u8]| unsafe {
        pages::write(address, &bytes[..bytes_before(ends[1], address, bytes.len())])
    };
    match (runtime.memory().kind_near(from.address), runtime.memory().kind_near(to.address)) {
        (None, None) => {
            for (from, to) in from.starts(extent).zip(to.starts(extent)) {
                let bytes = bytes_before(ends[1], to, bytes_before(ends[0], from, extent[0] as usize));
                // SAFETY: the program offered these rows.
                unsafe { pages::copy(from, to, bytes as u64) }
            }
            Ok(())
        }
        (None, Some(_)) => {
            run(&mut runtime.gpu, channel, origin, RowTransfer::Upload { from, to, read }, to, extent)
        }
        (Some(_), None) => {
            run(&mut runtime.gpu, channel, origin, RowTransfer::Download { from, to, write }, from, extent)
        }
        (Some(_), Some(target)) => {
            let is_output = !target.is_on_device();
            run(&mut runtime.gpu, channel, origin, RowTransfer::Copy { from, to, is_output }, to, extent)
        }
    }?;
    if ends == [u64::MAX; 2] && copy.overlaps() {
        findings::overlapping_copy(origin);
    }
    Ok(())
}

pub fn run_fill(runtime: &mut Runtime, fill: &Fill, channel: Channel, origin: Origin) -> Result {
    let &Fill { to, value, element_bytes, extent } = fill;
    let pattern = std::array::from_fn(|byte| value.to_le_bytes()[byte % element_bytes as usize]);
    if extent.contains(&0) {
        Ok(())
    } else {
        run(&mut runtime.gpu, channel, origin, RowTransfer::Fill { to, pattern }, to, extent)
    }
}
