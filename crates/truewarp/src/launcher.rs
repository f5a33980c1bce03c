//! What the library's algorithms have while they queue their work, for algorithms in other crates.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::gpu::{Call, CompiledKernel, OpenStatus, checked_blocks};
use crate::kernel::{BlockShape, Dev, DevicePtr, LookBack, TileShape};
use crate::tuning::Tuning;
use crate::view::Memory;
use crate::{Device, Element, Result, Slice, View};

/// Helps to wrap kernels of your own in a safe call that behaves as the library's do: it is ordered
/// with other streams, compiles once, gives faults to its results, and can be captured in a graph.
///
/// Make one for each call. For the same call on the CPU, [`View::as_host`] and [`Slice::as_host_mut`] give
/// the memory as plain slices.
///
/// ```
/// use truewarp::kernel::{DevicePtr, Ptr, Val, thread};
/// use truewarp::{Device, DeviceKind, Error, Fault, FaultKind, Slice, device};
///
/// #[device]
/// fn parse((text, len, faults): (Ptr<u8>, Val<u64>, Ptr<u64>)) {
///     let index = thread::global_index();
///     if index < len {
///         let digit = text.at(index).load() - b'0';
///         if digit > 9 {
///             FaultKind::Custom.raise(faults, index);
///         }
///         text.at(index).store(digit);
///     }
/// }
///
/// fn parse_digits(text: &mut Slice<u8>) -> truewarp::Result<()> {
///     let device = text.device().clone();
///     if device.kind() == DeviceKind::Cpu {
///         for (number, digit) in (0..).zip(text.as_host_mut()?) {
///             *digit = char::from(*digit).to_digit(10).ok_or(Fault::Custom { number })? as u8;
///         }
///         return Ok(());
///     }
///     let launcher = device.launcher()?;
///     type Arguments = (DevicePtr<u8>, u64, DevicePtr<u64>);
///     let kernel = launcher.kernel::<Arguments, _>("parse", 128, 0, |_, arguments| parse(arguments))?;
///     let arguments = (launcher.writes(text)?, text.len() as u64, launcher.fault_word());
///     // SAFETY: each thread touches one item of its own, within the length.
///     unsafe { kernel.launch(text.len().div_ceil(128), arguments) }
/// }
///
/// fn main() -> truewarp::Result<()> {
///     for device in [Device::cpu(), Device::virtual_gpu()?] {
///         let (mut good, mut bad) = (device.upload(b"207")?, device.upload(b"2x7")?);
///         parse_digits(&mut good)?;
///         assert_eq!(good.to_vec()?, [2, 0, 7]);
///         let outcome = parse_digits(&mut bad).and_then(|()| device.synchronize());
///         assert!(matches!(outcome, Err(Error::Fault(Fault::Custom { number: 1 }))));
///     }
///     Ok(())
/// }
/// ```
pub struct Launcher<'a> {
    device: &'a Device,
    call: Call<'a>,
    status: Arc<OpenStatus>,
}

/// The kernels whose branches are known to change nothing on the host, by closure, variant and block. Checking that
/// takes several traces, which a second GPU need not repeat.
static CHECKED: RwLock<BTreeSet<(TypeId, u32, [u32; 3])>> = RwLock::new(BTreeSet::new());

impl Device {
    /// Begins a call that launches kernels on this stream. The CPU runs no kernels.
    pub fn launcher(&self) -> Result<Launcher<'_>> {
        let queue = self.kernel_queue()?;
        let status = OpenStatus::for_launcher(queue)?;
        Ok(Launcher { device: self, call: Call::new(queue, [], [])?, status })
    }
}

impl Launcher<'_> {
    /// The address of `items`, for reading. What is launched next runs after the last write to them.
    pub fn reads<T: Element>(&self, items: &View<'_, Memory<T>>) -> Result<DevicePtr<T>> {
        let items = items.clone().on(self.device);
        let source = items.source()?;
        items.regions().try_for_each(|region| self.status.reads(region))?;
        Ok(crate::Source::params(&source))
    }

    /// The address of `items`, for changing them. What is launched next runs after every use of them so far.
    /// They keep their faults, and gain those of what the launcher reads and raises.
    pub fn writes<T: Element>(&self, items: &mut Slice<T>) -> Result<DevicePtr<T>> {
        self.device.require_same_memory(items.device())?;
        items.updated().into_iter().try_for_each(|region| self.status.writes(region))?;
        Ok(items.as_device_ptr())
    }

    /// As [`writes`](Self::writes), for items whose old values no longer matter, and so lose their faults.
    pub fn overwrites<T: Element>(&self, items: &mut Slice<T>) -> Result<DevicePtr<T>> {
        self.device.require_same_memory(items.device())?;
        items.allocation().into_iter().try_for_each(|region| self.status.writes(region))?;
        Ok(items.as_device_ptr())
    }

    /// The device that the call runs on.
    pub fn device(&self) -> &Device {
        self.device
    }

    /// The kernel that `trace` records for `variant`, traced and compiled once for each GPU.
    ///
    /// It is found by the closure's type, `block` and `variant`, so the closure may capture nothing.
    pub fn kernel<A: Element, F: Fn(u32, Dev<A>) + Sync + 'static>(
        &self,
        name: &str,
        block: impl Into<BlockShape>,
        variant: u32,
        trace: F,
    ) -> Result<CompiledKernel<A>> {
        const { assert!(size_of::<F>() == 0, "pass what the closure captures as `variant` or an argument") };
        let block = block.into();
        // The tile is only a part of the kernel's key here.
        let dimensions @ [width, rows, _] = block.dimensions();
        let tile = TileShape { threads: block.threads(), rows, width };
        let tuning = Tuning { tile, resident: block.resident(), variant, ..Tuning::fixed(1, 1) };
        let key = (TypeId::of::<F>(), variant, dimensions);
        let is_new = AtomicBool::new(false);
        let trace = |_, arguments| {
            is_new.store(!CHECKED.read().contains(&key), Relaxed);
            crate::kernel::user_kernel(dimensions, !is_new.load(Relaxed), &|| trace(variant, arguments));
        };
        let kernel = self.call.exact_kernel::<A, _>(name, tuning, trace)?;
        if is_new.into_inner() {
            CHECKED.write().insert(key);
        }
        CompiledKernel::new(self.call.queue(), kernel.cached)
    }

    /// Calls `launch` with the `states` and `epoch` of a [`LookBack`] over `tiles` totals of type `T`.
    /// They serve one launch on this stream. `launch` must not call this again.
    pub fn with_look_back<T: Element>(
        &self,
        tiles: usize,
        launch: impl FnOnce(DevicePtr<u64>, u32) -> Result<()>,
    ) -> Result<()> {
        let tiles = checked_blocks(tiles)?;
        self.call
            .with_look_back(LookBack::words::<T>(tiles), |argument| launch(argument.states, argument.epoch))
    }

    /// The word through which kernels [raise](crate::FaultKind::raise) faults. Launch them while the launcher lives.
    pub fn fault_word(&self) -> DevicePtr<u64> {
        self.status.word()
    }
}

impl fmt::Debug for Launcher<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launcher({})", self.device)
    }
}
