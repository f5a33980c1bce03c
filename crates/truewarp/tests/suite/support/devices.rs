use parking_lot::RwLock;
use truewarp::vgpu::Config;
use truewarp::{Device, DeviceKind, Result};

/// Whether other tests may use the real GPU at the same time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    Alone,
}

/// Seeds this thread's generator, runs `body`, and collects what the device still has to report.
pub fn run(name: &str, kind: DeviceKind, sharing: Sharing, body: fn(&Device) -> Result<()>) {
    static CARD: RwLock<()> = RwLock::new(());
    let _shared = (kind == DeviceKind::Cuda && sharing == Sharing::Shared).then(|| CARD.read());
    let _alone = (kind == DeviceKind::Cuda && sharing == Sharing::Alone).then(|| CARD.write());

    let seed: u64 = std::env::var("TRUEWARP_TEST_SEED").map_or(0, |text| text.parse().expect("a number"));
    fastrand::seed(name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())));
    let device = match kind {
        DeviceKind::Cuda => Device::cuda(0).expect("this test needs a GPU"),
        DeviceKind::Virtual => virtual_gpu(|_| {}),
        _ => Device::cpu(),
    };
    if let Err(error) = body(&device).and_then(|()| device.synchronize()) {
        panic!("on {device}, with TRUEWARP_TEST_SEED={seed}: {error}");
    }
}

/// A new virtual GPU, with a schedule of its own.
pub fn virtual_gpu(change: impl FnOnce(&mut Config)) -> Device {
    let mut config = Config::default();
    config.seed = fastrand::u64(..);
    change(&mut config);
    Device::virtual_gpu_with(config).expect("a virtual GPU needs nothing")
}
