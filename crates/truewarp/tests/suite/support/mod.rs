//! What the tests share.

mod compare;
mod devices;
mod items;
mod policies;
pub mod properties;
mod sizes;

pub use compare::{Guarded, assert_same};
pub use devices::{Sharing, run, virtual_gpu};
pub use items::{Item, Matrix, Padded, multiply, random, random_flags};
pub use policies::{assert_every_row_runs, shrink};
pub use sizes::{CPU_CHUNK, boundary_sizes, few_sizes, many_tiles};

/// Makes a module of tests, one for each device, from each `fn(&Device) -> Result<()>`.
macro_rules! on_every_device {
    ($($body:ident),* $(,)?) => {
        $(tests!(
            $body, Shared, cpu: Cpu, virtual_gpu: Virtual, #[ignore = "needs an NVIDIA GPU"] cuda: Cuda
        );)*
    };
}

/// For tests that read a GPU's counters, which other tests must not move meanwhile.
macro_rules! alone_on_gpus {
    ($($body:ident),* $(,)?) => {
        $(tests!($body, Alone, virtual_gpu: Virtual, #[ignore = "needs an NVIDIA GPU"] cuda: Cuda);)*
    };
}

macro_rules! alone_on_cuda {
    ($($body:ident),* $(,)?) => { $(tests!($body, Alone, #[ignore = "needs an NVIDIA GPU"] cuda: Cuda);)* };
}

macro_rules! on_virtual {
    ($($body:ident),* $(,)?) => { $(tests!($body, Shared, virtual_gpu: Virtual);)* };
}

macro_rules! tests {
    ($body:ident, $sharing:ident, $($(#[$attribute:meta])* $name:ident: $kind:ident),*) => {
        mod $body {$(
            #[test]
            $(#[$attribute])*
            fn $name() {
                use crate::support::{Sharing, run};
                run(module_path!(), truewarp::DeviceKind::$kind, Sharing::$sharing, super::$body);
            }
        )*}
    };
}

/// Calls a generic function once with each type.
macro_rules! for_each_type {
    ($check:ident($device:expr): $($type:ty),*) => { $($check::<$type>($device)?;)* };
}

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        match $result {
            Err($error) => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}
