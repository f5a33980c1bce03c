//! Launching kernels, in every form.

use super::prelude::*;
use crate::runtime::code::kernels::{Configuration, Dimensions, KernelArguments, Launch};
use crate::runtime::devices::card;
use crate::runtime::ops::{events, kernels, streams};

pub const COOPERATIVE: u32 = 2;
const SYNCHRONIZATION_POLICY: u32 = 3;
pub const CLUSTER: u32 = 4;
const PROGRAMMATIC_SERIALIZATION: u32 = 6;
const PROGRAMMATIC_EVENT: u32 = 7;
pub const MEMORY_DOMAIN: u32 = 10;
const COMPLETION_EVENT: u32 = 12;
const DEVICE_UPDATABLE: u32 = 13;
/// Later releases of CUDA 13 may add some.
const UNKNOWN_ATTRIBUTES: u32 = 32;

/// `cudaLaunchAttribute`. Most of its value is padding, so only what the id calls for is read.
#[derive(Clone, Copy)]
#[repr(C)]
struct LaunchAttribute([u64; 9]);

const _: () = assert!(size_of::<LaunchAttribute>() == 72);

/// `cudaLaunchConfig_t`. The driver's has 32 bits for the shared memory, and padding after them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extended<Bytes> {
    pub grid: Dimensions,
    pub block: Dimensions,
    pub shared_bytes: Bytes,
    stream: Handle,
    attributes: In<LaunchAttribute>,
    attribute_count: u32,
}

const _: () = assert!(size_of::<Extended<usize>>() == 56);
const _: () = assert!(size_of::<Extended<u32>>() == 56);

impl Extended<u32> {
    pub fn widened(self) -> Extended<usize> {
        let Extended { grid, block, shared_bytes, stream, attributes, attribute_count } = self;
        Extended { grid, block, shared_bytes: shared_bytes as usize, stream, attributes, attribute_count }
    }
}

impl Extended<usize> {
    /// The id of each, and where its value is.
    pub fn attributes(self) -> Result<impl Iterator<Item = Result<(u32, In<u32>)>>> {
        require(self.attribute_count <= 256, "there are more attributes than kinds of attribute")?;
        let all =
            (0..self.attribute_count as usize).map(move |index| self.attributes.item(index).cast::<u32>());
        Ok(all.map(|attribute| Ok((attribute.get()?, attribute.item(2)))))
    }
}

/// The shape that an attribute gives to clusters, if any.
pub fn cluster_of(id: u32, value: In<u32>) -> Result<Option<[u32; 3]>> {
    Ok(if id == CLUSTER { Some(value.cast().get()?).filter(|&shape| shape != [0; 3]) } else { None })
}

fn launch(
    call: &mut Call,
    kernel: usize,
    at: Configuration,
    arguments: KernelArguments,
    cooperative: bool,
) -> Result {
    call.resolve_stream(at.stream)?;
    let launch = kernels::prepare_launch(call, kernel, at, arguments, cooperative)?;
    kernels::check_clusters(call, &launch)?;
    streams::submit(call, at.stream, Work::Launch(launch))
}

/// Whether an attribute makes a launch cooperative. Those not named here are hints.
pub fn is_cooperative(call: &Call, id: u32, value: In<u32>) -> Result<bool> {
    match id {
        SYNCHRONIZATION_POLICY | UNKNOWN_ATTRIBUTES.. => {
            Err(Status::InvalidValue.because("a launch has no such attribute"))
        }
        MEMORY_DOMAIN if value.get()? > 1 => Err(Status::InvalidValue.because("there is no such domain")),
        DEVICE_UPDATABLE if value.get()? != 0 => call.unsupported("a node that kernels can update"),
        _ => Ok(id == COOPERATIVE && value.get()? != 0),
    }
}

fn launch_extended(
    call: &mut Call,
    config: Extended<usize>,
    kernel: usize,
    arguments: KernelArguments,
) -> Result {
    let Extended { grid, block, shared_bytes, stream, .. } = config;
    let (mut cooperative, mut cluster, mut starts_early, mut events) = (false, None, false, Vec::new());
    for attribute in config.attributes()? {
        let (id, value) = attribute?;
        cluster = cluster_of(id, value)?.or(cluster);
        cooperative |= is_cooperative(call, id, value)?;
        starts_early |= id == PROGRAMMATIC_SERIALIZATION && value.get()? != 0;
        if matches!(id, PROGRAMMATIC_EVENT | COMPLETION_EVENT) {
            events.push(value.cast().get()?);
        }
    }
    call.resolve_stream(stream)?;
    let at = Configuration { grid, block, shared_bytes, stream };
    let launch = kernels::prepare_launch(call, kernel, at, arguments, cooperative)?;
    // Older cards run such launches in order.
    let starts_early = starts_early && card::compute_capability() >= 90;
    let launch = Launch { cluster, starts_early, ..launch };
    kernels::check_clusters(call, &launch)?;
    streams::submit(call, stream, Work::Launch(launch))?;
    events.into_iter().try_for_each(|event| {
        events::record(call, event, stream, false)?;
        call.events.get(event).map(|it| it.is_early = true)
    })
}

fn driver_configuration(sizes: [u32; 7], stream: Handle) -> Configuration {
    let [grid_x, grid_y, grid_z, x, y, z, shared_bytes] = sizes;
    let (grid, block) = (Dimensions([grid_x, grid_y, grid_z]), Dimensions([x, y, z]));
    Configuration { grid, block, shared_bytes: shared_bytes as usize, stream }
}

exports!(
    #[export(__cudaPushCallConfiguration)]
    fn push(
        call: &mut Call,
        grid: Dimensions,
        block: Dimensions,
        shared_bytes: usize,
        stream: Handle,
    ) -> Result {
        call.thread().configurations.push(Configuration { grid, block, shared_bytes, stream });
        Ok(())
    }

    #[export(__cudaPopCallConfiguration)]
    fn pop(
        call: &mut Call,
        grid: Out<Dimensions>,
        block: Out<Dimensions>,
        shared_bytes: Out<usize>,
        stream: Out<Handle>,
    ) -> Result {
        let missing = || Status::MissingConfiguration.because("a kernel was called with no `<<<...>>>`");
        let at = call.thread().configurations.pop().ok_or_else(missing)?;
        grid.set(at.grid)
            .and(block.set(at.block))
            .and(shared_bytes.set(at.shared_bytes))
            .and(stream.set(at.stream))
    }

    #[export(__cudaLaunchKernel, __cudaLaunchKernel_ptsz, cudaLaunchKernel, cudaLaunchKernel_ptsz)]
    fn plain(
        call: &mut Call,
        kernel: usize,
        grid: Dimensions,
        block: Dimensions,
        each: In<In<u8>>,
        shared_bytes: usize,
        stream: Handle,
    ) -> Result {
        launch(
            call,
            kernel,
            Configuration { grid, block, shared_bytes, stream },
            KernelArguments::each(each),
            false,
        )
    }

    #[export(cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz)]
    fn cooperative(
        call: &mut Call,
        kernel: usize,
        grid: Dimensions,
        block: Dimensions,
        each: In<In<u8>>,
        shared_bytes: usize,
        stream: Handle,
    ) -> Result {
        launch(
            call,
            kernel,
            Configuration { grid, block, shared_bytes, stream },
            KernelArguments::each(each),
            true,
        )
    }

    #[export(cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz)]
    fn extended(call: &mut Call, config: In<Extended<usize>>, kernel: usize, each: In<In<u8>>) -> Result {
        launch_extended(call, config.get()?, kernel, KernelArguments::each(each))
    }

    #[export(cuLaunchKernelEx, cuLaunchKernelEx_ptsz)]
    fn driver_extended(
        call: &mut Call,
        config: In<Extended<u32>>,
        kernel: usize,
        each: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Result {
        launch_extended(call, config.get()?.widened(), kernel, KernelArguments { each, extra })
    }

    #[export(cuLaunchKernel, cuLaunchKernel_ptsz)]
    fn driver_plain(
        call: &mut Call,
        kernel: usize,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        x: u32,
        y: u32,
        z: u32,
        shared_bytes: u32,
        stream: Handle,
        each: In<In<u8>>,
        extra: In<In<u8>>,
    ) -> Result {
        let at = driver_configuration([grid_x, grid_y, grid_z, x, y, z, shared_bytes], stream);
        launch(call, kernel, at, KernelArguments { each, extra }, false)
    }

    #[export(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz)]
    fn driver_cooperative(
        call: &mut Call,
        kernel: usize,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        x: u32,
        y: u32,
        z: u32,
        shared_bytes: u32,
        stream: Handle,
        each: In<In<u8>>,
    ) -> Result {
        let at = driver_configuration([grid_x, grid_y, grid_z, x, y, z, shared_bytes], stream);
        launch(call, kernel, at, KernelArguments::each(each), true)
    }
);
