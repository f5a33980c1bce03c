//! The devices: versions, identity, attributes and limits.

use super::prelude::*;
use crate::host::process;
use crate::protocol;
use crate::runtime::devices::contexts::CachePreference;
use crate::runtime::devices::{attributes, card};
use crate::runtime::ops::{capture, contexts};

/// The domain, bus and device of a text such as `0000:01:00.0`, in which the first and the function are optional.
fn parse_bus_id(text: &str) -> Option<[u32; 3]> {
    let fields = text.split('.').next()?.split(':').map(|field| u32::from_str_radix(field, 16).ok());
    match fields.collect::<Option<Vec<_>>>()?[..] {
        [bus, device] => Some([0, bus, device]),
        [domain, bus, device] => Some([domain, bus, device]),
        _ => None,
    }
}

exports!(
    #[export(cuInit)]
    fn initialise(call: &mut Call, flags: u32) -> Result {
        require(flags == 0, "the flags must be zero")?;
        process::initialise();
        call.check_initialised()
    }

    #[export(cudaDriverGetVersion, cudaRuntimeGetVersion, cuDriverGetVersion)]
    fn version(_: &mut Call, version: Out<i32>) -> Result {
        version.set(card::VERSION)
    }

    #[export(cudaRuntimeGetVersion_cuda12)]
    fn version_12(_: &mut Call, version: Out<i32>) -> Result {
        version.set(card::VERSION_12)
    }

    #[export(cudaGetDeviceCount, cuDeviceGetCount)]
    fn count(call: &mut Call, count: Out<i32>) -> Result {
        count.set(0).and(call.check_initialised())?;
        count.set(call.visible.cards().len() as i32)
    }

    #[export(cudaGetDevice)]
    fn current(call: &mut Call, device: Out<i32>) -> Result {
        call.check_initialised()?;
        let context = call.prospective_context();
        device.set(call.contexts.device_of(context)?.0.into())
    }

    /// All are alike, so the first suits best.
    #[export(cudaChooseDevice)]
    fn choose(call: &mut Call, device: Out<i32>, wanted: In<u8>) -> Result {
        call.check_initialised().and(wanted.get()).and_then(|_| device.set(0))
    }

    #[export(cuDeviceGet)]
    fn by_ordinal(call: &mut Call, device: Out<i32>, ordinal: i32) -> Result {
        call.device(ordinal).and_then(|_| device.set(ordinal))
    }

    #[export(cudaSetDevice)]
    fn select(call: &mut Call, device: i32) -> Result {
        call.device(device).and_then(|device| call.bind_primary(device)).map(drop)
    }

    #[export(cudaSetValidDevices)]
    fn restrict(call: &mut Call, devices: In<i32>, count: i32) -> Result {
        let devices = devices.list(count as usize)?.into_iter().map(|device| call.device(device));
        call.thread().device = devices.collect::<Result<Vec<_>>>()?.first().copied().unwrap_or_default();
        Ok(())
    }

    #[export(cudaDeviceGetAttribute, cuDeviceGetAttribute)]
    fn attribute(call: &mut Call, value: Out<i32>, number: i32, device: i32) -> Result {
        let unknown = || Status::InvalidValue.because(format_args!("{number} is not a device attribute"));
        value.set(attributes::by_code(number, call.card(device)?).ok_or_else(unknown)?)
    }

    #[export(cuDeviceComputeCapability)]
    fn compute_capability(call: &mut Call, major: Out<u32>, minor: Out<u32>, device: i32) -> Result {
        call.device(device)?;
        major.set(card::compute_capability() / 10).and(minor.set(card::compute_capability() % 10))
    }

    #[export(cuDeviceGetName)]
    fn name(call: &mut Call, name: Out<u8>, capacity: i32, device: i32) -> Result {
        call.device(device).and_then(|_| name.set_text(&call.gpu.properties().name, capacity.into()))
    }

    #[export(cuDeviceGetUuid, cuDeviceGetUuid_v2)]
    fn uuid(call: &mut Call, uuid: Out<[u8; 16]>, device: i32) -> Result {
        uuid.set(protocol::card_uuid(call.card(device)?))
    }

    #[export(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId)]
    fn bus_id(call: &mut Call, id: Out<u8>, capacity: i32, device: i32) -> Result {
        let text = format!("0000:{:02X}:00.0", card::pci_bus(call.card(device)?));
        id.set_text(&text, capacity.into())?;
        require(capacity as usize > text.len(), "the buffer is too short")
    }

    #[export(cudaDeviceGetByPCIBusId, cuDeviceGetByPCIBusId)]
    fn by_bus_id(call: &mut Call, device: Out<i32>, id: In<c_char>) -> Result {
        call.check_initialised()?;
        let place =
            parse_bus_id(&id.text()?).ok_or_else(|| Status::InvalidValue.because("that is not a bus id"))?;
        let found = call.visible.cards().iter().position(|&it| place == [0, card::pci_bus(it).into(), 0]);
        device.set(found.ok_or_else(|| Status::InvalidDevice.because("no device has that bus id"))? as i32)
    }

    #[export(cuDeviceTotalMem_v2)]
    fn total_memory(call: &mut Call, bytes: Out<u64>, device: i32) -> Result {
        call.device(device).and_then(|_| bytes.set(call.gpu.properties().memory_bytes))
    }

    #[export(cudaDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange)]
    fn priorities(call: &mut Call, least: Out<i32>, greatest: Out<i32>) -> Result {
        call.context()?;
        least.set_if_wanted(card::PRIORITIES.0).and(greatest.set_if_wanted(card::PRIORITIES.1))
    }

    #[export(cudaDeviceGetLimit, cudaThreadGetLimit, cuCtxGetLimit)]
    fn get_limit(call: &mut Call, value: Out<u64>, number: u32) -> Result {
        value.set(call.settings()?.limits.get(number as usize)?)
    }

    #[export(cudaDeviceSetLimit, cudaThreadSetLimit, cuCtxSetLimit)]
    fn set_limit(call: &mut Call, number: u32, value: u64) -> Result {
        contexts::set_limit(call, number as usize, value)
    }

    #[export(cudaDeviceGetCacheConfig, cudaThreadGetCacheConfig, cuCtxGetCacheConfig)]
    fn get_cache_config(call: &mut Call, config: Out<i32>) -> Result {
        config.set(call.settings()?.cache as i32)
    }

    #[export(cudaDeviceSetCacheConfig, cudaThreadSetCacheConfig, cuCtxSetCacheConfig)]
    fn set_cache_config(call: &mut Call, config: u32) -> Result {
        capture::forbid_strict(call)?;
        call.settings()?.cache = CachePreference::from_code(config)?;
        Ok(())
    }

    /// Banks have been four bytes wide on every card since 5.0.
    #[export(cudaDeviceGetSharedMemConfig, cuCtxGetSharedMemConfig)]
    fn bank_size(call: &mut Call, config: Out<i32>) -> Result {
        call.context().and_then(|_| config.set(1))
    }

    #[export(cudaDeviceSetSharedMemConfig, cuCtxSetSharedMemConfig)]
    fn set_bank_size(call: &mut Call, config: u32) -> Result {
        call.context()
            .and(capture::forbid_strict(call))
            .and(require(config < 3, "there is no such size of bank"))
    }

    #[export(cudaCtxResetPersistingL2Cache, cuCtxResetPersistingL2Cache)]
    fn reset_persisting_cache(call: &mut Call) -> Result {
        call.context().map(drop)
    }

    #[export(cudaProfilerStart, cudaProfilerStop, cuProfilerStart, cuProfilerStop)]
    fn profile(call: &mut Call) -> Result {
        call.context().and_then(|_| capture::forbid_strict(call))
    }
);
