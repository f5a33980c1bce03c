//! Each job against plain Rust, on every device. The `cuda` copies need a GPU: `cargo test -p jobs -- --ignored`.

/// Makes a test for each device from a `fn(&Device) -> Result<()>`.
macro_rules! on_every_device {
    ($body:ident) => {
        mod $body {
            use truewarp::{Device, Result};

            fn run(device: Device) -> Result<()> {
                fastrand::seed(1);
                super::$body(&device).and_then(|()| device.synchronize())
            }

            #[test]
            fn cpu() -> Result<()> {
                run(Device::cpu())
            }

            #[test]
            fn virtual_gpu() -> Result<()> {
                run(Device::virtual_gpu()?)
            }

            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn cuda() -> Result<()> {
                run(Device::cuda(0)?)
            }
        }
    };
}

mod graph;
mod kmeans;
mod neighbours;
mod query;
mod sampling;

fn made_by<T>(len: usize, make: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(make).take(len).collect()
}

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// The index of the first of the nearest `points`, and its squared distance.
fn nearest<const N: usize>(query: &[f32; N], points: &[[f32; N]]) -> (usize, f32) {
    let distances = points.iter().map(|point| squared_distance(query, point)).enumerate();
    distances.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, f32::INFINITY))
}
