use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use truewarp_driver::{Cuda, Stream};

use crate::gpu::{Cached, Context, Queue, StreamOwner};
use crate::kernel::Kernel;
use crate::{CompiledKernel, DeviceKind, Element, Error, Result, Statistics};

/// The handle that means another stream in each thread.
const PER_THREAD_STREAM: usize = 2;

/// Where data lives and work runs: a memory, and one stream of work on it.
///
/// Calls queue on the stream and return; those that wait say so. The CPU has no queue, and finishes
/// each call before it returns. A clone is the same stream.
#[derive(Clone)]
pub struct Device {
    /// `None` for the CPU.
    queue: Option<Arc<Queue>>,
}

impl Device {
    /// GPU 0 if it can be used, and otherwise the CPU. [`kind`](Self::kind) says which it took, and
    /// [`cuda`](Self::cuda) why not.
    pub fn best() -> Device {
        Device::cuda(0).unwrap_or_else(|_| Device::cpu())
    }

    /// A new stream on the NVIDIA GPU with this ordinal. It never falls back.
    pub fn cuda(ordinal: u32) -> Result<Device> {
        Device::on(Context::cuda(ordinal)?, None)
    }

    /// How many GPUs NVIDIA's driver sees, or why it sees none.
    pub fn cuda_count() -> Result<u32> {
        Ok(Cuda::count()?)
    }

    /// The host's cores, through rayon's current thread pool.
    pub fn cpu() -> Device {
        Device { queue: None }
    }

    /// A new virtual GPU. What its checks find comes back from the next wait, as [`Error::Findings`].
    #[cfg(feature = "virtual")]
    pub fn virtual_gpu() -> Result<Device> {
        Device::virtual_gpu_with(crate::vgpu::Config::default())
    }

    /// A new virtual GPU with another schedule or other limits.
    #[cfg(feature = "virtual")]
    pub fn virtual_gpu_with(config: crate::vgpu::Config) -> Result<Device> {
        Device::on(Context::new(Box::new(truewarp_vgpu::VirtualGpu::new(config)), DeviceKind::Virtual), None)
    }

    /// Queues work on a `CUstream` or `cudaStream_t` of the caller's. It must not be capturing yet, nor be the
    /// per-thread stream.
    ///
    /// # Safety
    ///
    /// `stream` must belong to the primary context of GPU `ordinal`, and outlive the device, its clones
    /// and every buffer used on it. A graph captured from it holds addresses of those buffers and of
    /// this device's scratch: launch it only while all of them live, and in order with this stream.
    pub unsafe fn from_raw_stream(ordinal: u32, stream: *mut c_void) -> Result<Device> {
        // SAFETY: passed on to the caller.
        unsafe { Device::from_raw_stream_with_owner(ordinal, stream, ()) }
    }

    /// As [`from_raw_stream`](Self::from_raw_stream), but it holds `owner` until the stream's last use.
    ///
    /// # Safety
    ///
    /// The same, except that the stream need only live as long as `owner`.
    pub unsafe fn from_raw_stream_with_owner(
        ordinal: u32,
        stream: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Device> {
        if stream.addr() == PER_THREAD_STREAM {
            return Err(Error::Unsupported("a device needs one stream, and not one for each thread".into()));
        }
        Device::on(Context::cuda(ordinal)?, Some((Stream(stream as usize), Box::new(owner))))
    }

    pub(crate) fn of(queue: &Arc<Queue>) -> Device {
        Device { queue: Some(queue.clone()) }
    }

    fn on(context: Arc<Context>, borrowed: Option<(Stream, StreamOwner)>) -> Result<Device> {
        Ok(Device { queue: Some(Arc::new(Queue::new(context, borrowed)?)) })
    }

    /// The `CUstream` of a `cuda` device.
    pub fn raw_stream(&self) -> Option<*mut c_void> {
        self.queue().filter(|_| self.kind() == DeviceKind::Cuda).map(|queue| queue.expose().0 as *mut c_void)
    }

    /// Which sort of device this is.
    pub fn kind(&self) -> DeviceKind {
        self.queue().map_or(DeviceKind::Cpu, |queue| queue.context().kind)
    }

    /// The GPU's name, compute capability and memory, or the CPU's number of threads.
    pub fn description(&self) -> String {
        let Some(properties) = self.queue().map(|queue| queue.gpu().properties()) else {
            return format!("{} threads", rayon::current_num_threads());
        };
        let (major, minor) = (properties.compute_capability / 10, properties.compute_capability % 10);
        let gibibytes = properties.memory_bytes as f64 / f64::from(1 << 30);
        format!("{}, compute capability {major}.{minor}, {gibibytes:.1} GiB", properties.name)
    }

    /// Another stream on the same memory. Use [`View::on`](crate::View::on) to run work there.
    ///
    /// A call that touches a buffer is ordered after conflicting calls on other streams.
    pub fn new_stream(&self) -> Result<Device> {
        self.queue().map_or(Ok(Device::cpu()), |queue| Device::on(queue.context().clone(), None))
    }

    /// Makes later work on this stream run after what `other` has queued so far. The host does not wait.
    pub fn wait_for(&self, other: &Device) -> Result<()> {
        self.require_same_memory(other)?;
        self.queue().zip(other.queue()).map_or(Ok(()), |(queue, other)| queue.run_after(other))
    }

    /// As [`wait_for`](Self::wait_for), for a `CUstream` or `cudaStream_t` of the caller's. It is refused while either
    /// stream captures a graph, which the other would be drawn into.
    ///
    /// # Safety
    ///
    /// `stream` must be alive, and belong to the primary context of this device's GPU.
    pub unsafe fn wait_for_raw_stream(&self, stream: *mut c_void) -> Result<()> {
        let Some(queue) = self.queue().filter(|_| self.kind() == DeviceKind::Cuda) else {
            return Err(Error::Unsupported("only a `cuda` device can wait for a CUDA stream".into()));
        };
        let (gpu, other) = (queue.gpu(), Stream(stream as usize));
        // SAFETY: our stream is alive, and the caller vouches for the other.
        unsafe {
            if queue.is_capturing()? || gpu.is_capturing(other)? {
                return Err(Error::Unsupported("one of the streams is capturing a graph".into()));
            }
            Ok(gpu.order(other, queue.stream())?)
        }
    }

    /// Waits for all work on this stream. It fails if a call of this thread met a [`Fault`](crate::Fault) that
    /// nothing has reported yet, but never for another thread's.
    pub fn synchronize(&self) -> Result<()> {
        self.queue().map_or(Ok(()), |queue| queue.synchronize())
    }

    /// Waits for all of this process's work on this GPU, other libraries' streams included. It reports no
    /// faults. No stream of the process may be capturing a graph.
    pub fn synchronize_all(&self) -> Result<()> {
        self.queue().map_or(Ok(()), |queue| queue.context().wait_for_all())
    }

    /// Gives the pool's idle memory back to the driver. It waits for the streams that used it.
    pub fn trim(&self) -> Result<()> {
        self.queue().map_or(Ok(()), |queue| queue.context().trim())
    }

    /// What all streams of this GPU have allocated, compiled and waited for. `None` for the CPU.
    pub fn statistics(&self) -> Option<Statistics> {
        self.queue().map(|queue| queue.context().statistics())
    }

    /// Compiles a kernel of your own for this GPU, real or virtual. The CPU runs no kernels.
    ///
    /// A kernel stays loaded for good, and is compiled only once.
    ///
    /// ```
    /// use truewarp::kernel::{DevicePtr, Kernel, Ptr, Val, thread};
    /// use truewarp::{Device, device};
    ///
    /// #[device]
    /// fn halve((items, len): (Ptr<f32>, Val<usize>)) {
    ///     let index = thread::global_index() as usize;
    ///     if index < len {
    ///         items.at(index).store(0.5 * items.at(index).load());
    ///     }
    /// }
    ///
    /// let gpu = Device::virtual_gpu()?;
    /// let halve = gpu.compile(&Kernel::<(DevicePtr<f32>, usize)>::trace("halve", 128, halve)?)?;
    /// let items = gpu.upload(&[2.0, 5.0, 8.0])?;
    /// // SAFETY: each thread touches one item of its own, within the length.
    /// unsafe { halve.launch(items.len().div_ceil(128), (items.as_device_ptr(), items.len()))? };
    /// assert_eq!(items.to_vec()?, [1.0, 2.5, 4.0]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    pub fn compile<A: Element>(&self, kernel: &Kernel<A>) -> Result<CompiledKernel<A>> {
        let queue = self.kernel_queue()?;
        CompiledKernel::new(queue, Cached::new(queue.context(), kernel)?)
    }

    pub(crate) fn kernel_queue(&self) -> Result<&Arc<Queue>> {
        self.queue().ok_or_else(|| {
            Error::Unsupported(
                "the `cpu` device runs no kernels: use `cuda`, or `virtual` to check them".into(),
            )
        })
    }

    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        self.queue.as_ref()
    }

    /// For calls that queue work and then wait, which must not leave that work in a graph.
    pub(crate) fn require_able_to_wait(&self) -> Result<()> {
        self.queue().map_or(Ok(()), |queue| queue.require_able_to_wait())
    }

    pub(crate) fn require_same_memory(&self, other: &Device) -> Result<()> {
        let memory = |device: &Device| device.queue().map(|queue| Arc::as_ptr(queue.context()));
        if memory(self) == memory(other) {
            return Ok(());
        }
        Err(Error::WrongDevice { expected: self.to_string(), found: other.to_string() })
    }
}

/// The kind, then the name of the GPU or the number of threads.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.queue() {
            Some(queue) => write!(f, "{} ({})", self.kind(), queue.context().gpu.properties().name),
            None => write!(f, "{} ({} threads)", self.kind(), rayon::current_num_threads()),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
