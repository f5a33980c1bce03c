//! The [`System`] behind the [`Gpu`] trait. Work runs when it is queued; findings wait for `synchronize`.
//!
//! A kernel that waits for another stream's pauses. Whatever is next asked of its own stream first runs it to its end.

mod pinned;

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use truewarp_driver::{Address, Error, Event, Function, Gpu, Launch, Properties, Result, Stream};

use crate::config::Config;
use crate::modules::KernelError;
use crate::report::Report;
use crate::system::{self, LaunchRequest, Signal, Start, System, Task, refused};
use pinned::PinnedMemory;

/// How long a wait leaves for another of the host's threads to set a flag that a kernel polls.
const HOST_PATIENCE: Duration = Duration::from_secs(2);

/// A GPU that interprets PTX with every check on, during the call that queues the work.
///
/// It checks every handle and device address that it is given, so of the contract of [`Gpu`]'s
/// `unsafe` methods only the validity of host pointers is left to the caller.
pub struct VirtualGpu {
    config: Config,
    properties: Properties,
    state: Mutex<DeviceState>,
    pinned: Mutex<PinnedMemory>,
}

struct DeviceState {
    system: System,
    events: FxHashMap<Event, Signal>,
    recorded: usize,
    printed: Vec<u8>,
}

impl VirtualGpu {
    /// A GPU with nothing allocated.
    pub fn new(config: Config) -> Self {
        let system = System::keeping_findings(config.clone());
        let state = DeviceState { system, events: FxHashMap::default(), recorded: 0, printed: Vec::new() };
        Self { properties: config.properties(), config, state: Mutex::new(state), pinned: Mutex::default() }
    }

    /// For what [`Gpu`] has no method for, such as modules and limits.
    pub fn system(&self) -> impl std::ops::DerefMut<Target = System> {
        MutexGuard::map(self.state.lock(), |state| &mut state.system)
    }

    /// What the last launch that printed anything has printed, unless that has been taken.
    pub fn take_printed(&self) -> Vec<u8> {
        std::mem::take(&mut self.state.lock().printed)
    }

    /// Does work other than a launch.
    fn perform<T>(
        &self,
        stream: Stream,
        name: &'static str,
        work: impl FnOnce(&mut Task<'_>) -> Result<T>,
    ) -> Result<T> {
        let state = &mut *self.state.lock();
        state.settle(stream, name)?;
        let result = work(&mut state.system.begin(stream, name, None));
        state.run().and(result)
    }
}

fn launch_error(why: KernelError) -> Error {
    match why {
        KernelError::OutOfHostMemory { bytes } => Error::OutOfMemory { bytes },
        why => refused("launch", why.to_string()),
    }
}

impl DeviceState {
    fn check(&self, stream: Stream, call: &'static str) -> Result<()> {
        if self.system.is_live(stream) { Ok(()) } else { Err(refused(call, "no such stream")) }
    }

    /// Runs all that can run.
    fn run(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        self.system.renew_wakes();
        while let Some(event) = self.system.next_event() {
            match event {
                system::Event::Printed(text) => self.printed = text,
                system::Event::Done { ending: Err(why), .. } => outcome = Err(launch_error(why)),
                _ => {}
            }
        }
        outcome
    }

    /// Runs paused launches until something holds, and else ends them as deadlocked.
    fn run_until(&mut self, holds: impl Fn(&System) -> bool) -> Result<()> {
        let mut stuck_since = None;
        while !holds(&self.system) {
            if self.system.look_at_host() || self.system.nudge() {
                stuck_since = None;
            } else if self.system.awaits_host()
                && stuck_since.get_or_insert_with(Instant::now).elapsed() < HOST_PATIENCE
            {
                std::thread::sleep(Duration::from_millis(1));
            } else {
                self.system.abandon_waits(true);
            }
            self.run()?;
        }
        Ok(())
    }

    fn settle(&mut self, stream: Stream, call: &'static str) -> Result<()> {
        self.check(stream, call)?;
        self.run_until(|system| !system.is_busy(stream))
    }

    fn launch(
        &mut self,
        stream: Stream,
        (function, shape, parameters): (Function, Launch, &[u8]),
        starts_early: bool,
    ) -> Result<()> {
        self.settle(stream, "launch")?;
        let request = LaunchRequest {
            function,
            shape,
            parameters: parameters.into(),
            cooperative: false,
            cluster: None,
            starts_early,
            is_checked: true,
            origin: None,
            payload: Arc::new(()),
        };
        self.system.launch(stream, request).map_err(launch_error)?;
        self.run()
    }

    fn wait_for(&mut self, signal: &Signal) -> Result<()> {
        self.run_until(|_| signal.marker().is_some())?;
        self.system.wait(signal.marker());
        Ok(())
    }
}

impl std::fmt::Debug for VirtualGpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VirtualGpu").field("config", &self.config).finish_non_exhaustive()
    }
}

impl Gpu for VirtualGpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, bytes: u64) -> Result<Address> {
        if bytes == 0 {
            return Err(refused("allocate", "the size is zero"));
        }
        let address = self.state.lock().system.allocate(Default::default(), bytes);
        address.ok_or(Error::OutOfMemory { bytes })
    }

    /// A bad free belongs to no stream, so its finding is returned at once.
    unsafe fn free(&self, address: Address) -> Result<()> {
        let state = &mut *self.state.lock();
        state.run_until(System::is_idle)?;
        state.system.free(address).map_err(|finding| Report { findings: vec![*finding] }.into_error())
    }

    unsafe fn recycle(&self, stream: Stream, address: Address, bytes: u64) -> Result<()> {
        let state = &mut *self.state.lock();
        state.settle(stream, "recycle")?;
        let result = state.system.recycle(stream, address, bytes);
        state.run().and(result)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        let memory = self.pinned.lock().allocate(bytes)?;
        let addresses = memory.addr().get() as u64..(memory.as_ptr().expose_provenance() + bytes) as u64;
        self.system().map_host(&pinned::Direct, addresses.clone(), addresses, Start::Written);
        Ok(memory)
    }

    unsafe fn free_pinned(&self, memory: NonNull<u8>) -> Result<()> {
        let (mut pinned, state, address) =
            (self.pinned.lock(), &mut *self.state.lock(), memory.addr().get() as u64);
        state.run_until(System::is_idle)?;
        pinned.free(memory)?;
        if let Some(mapped) = state.system.locate(address) {
            state.system.release(mapped.number);
            state.system.unclaim(address);
            state.system.vacate(mapped.number);
        }
        Ok(())
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(self.system().create_stream())
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let state = &mut *self.state.lock();
        state.settle(stream, "destroy_stream").map(|()| state.system.destroy_stream(stream))
    }

    unsafe fn order(&self, earlier: Stream, later: Stream) -> Result<()> {
        let state = &mut *self.state.lock();
        state.check(earlier, "order").and(state.check(later, "order"))?;
        let signal = state.system.signal(earlier);
        state.system.await_signal(later, &signal, false);
        Ok(())
    }

    unsafe fn record(&self, stream: Stream) -> Result<Event> {
        let state = &mut *self.state.lock();
        state.check(stream, "record")?;
        state.recorded += 1;
        state.events.insert(Event(state.recorded), state.system.signal(stream));
        Ok(Event(state.recorded))
    }

    /// It runs the work if it must, so the host is from now on ordered after it.
    unsafe fn has_passed(&self, event: Event) -> Result<bool> {
        let state = &mut *self.state.lock();
        let signal = state.events.get(&event).ok_or_else(|| refused("has_passed", "no such event"))?.clone();
        state.wait_for(&signal).map(|()| true)
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        self.state
            .lock()
            .events
            .remove(&event)
            .map(drop)
            .ok_or_else(|| refused("destroy_event", "no such event"))
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        let state = &mut *self.state.lock();
        state.check(stream, "synchronize")?;
        let end = state.system.signal(stream);
        state.wait_for(&end)?;
        state.system.take_report().map_or(Ok(()), |report| Err(report.into_error()))
    }

    fn synchronize_all(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        state.run_until(System::is_idle).map(|()| state.system.wait(None))
    }

    unsafe fn is_capturing(&self, stream: Stream) -> Result<bool> {
        self.state.lock().check(stream, "is_capturing").map(|()| false)
    }

    unsafe fn upload(&self, stream: Stream, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        let produce = |done, page: &mut [u8]| {
            // SAFETY: the caller vouches for `bytes` at `from`, and the pieces add up to no more.
            unsafe { std::ptr::copy_nonoverlapping(from.add(done), page.as_mut_ptr(), page.len()) };
            // The host's padding may be uninitialised. After this the compiler must assume that it was written.
            std::hint::black_box(page);
        };
        self.perform(stream, "upload", |task| Ok(task.write(to, bytes as u64, produce)?))
    }

    unsafe fn download(&self, stream: Stream, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for `bytes` at `to`, and the pieces add up to no more.
        let consume = |done, page: &[u8]| unsafe {
            std::ptr::copy_nonoverlapping(page.as_ptr(), to.add(done), page.len())
        };
        self.perform(stream, "download", |task| Ok(task.download(from, bytes as u64, consume)?))
    }

    unsafe fn copy(&self, stream: Stream, from: Address, to: Address, bytes: u64) -> Result<()> {
        self.perform(stream, "copy", |task| {
            let fits = task.range(from, bytes, false).is_some() & task.range(to, bytes, true).is_some();
            if fits && from.abs_diff(to) < bytes {
                return Err(refused("copy", "the two ranges overlap"));
            }
            if fits {
                task.copy(from, to, bytes)?;
            }
            Ok(())
        })
    }

    unsafe fn fill(&self, stream: Stream, to: Address, value: u8, bytes: u64) -> Result<()> {
        self.perform(stream, "fill", |task| Ok(task.write(to, bytes, |_, page| page.fill(value))?))
    }

    fn load(&self, ptx: &str, entry: &str, dynamic_shared_bytes: u32) -> Result<Function> {
        self.system()
            .load_alone(ptx, entry, dynamic_shared_bytes)
            .map_err(|why| Error::Compile(why.to_string()))
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        shape: Launch,
        parameters: &[u8],
    ) -> Result<()> {
        self.state.lock().launch(stream, (function, shape, parameters), false)
    }

    unsafe fn launch_dependent(
        &self,
        stream: Stream,
        function: Function,
        shape: Launch,
        parameters: &[u8],
    ) -> Result<()> {
        self.state.lock().launch(stream, (function, shape, parameters), true)
    }
}
