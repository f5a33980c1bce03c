//! The card's properties and limits.

use std::path::Path;

use crate::harness::{call, fails, make, ok, run, run_on};
use crate::program::{ADD, along_x, start};

fn attribute(number: usize) -> usize {
    make!(cudaDeviceGetAttribute(number, 0))
}

#[test]
fn properties_have_the_layout_of_each_toolkit() {
    // An H100's value, and the field's `offsetof` under CUDA 12.9 and 13.0.
    let fields = [
        ("warpSize", 32, [308, 308]),
        ("maxGridSize", i32::MAX, [336, 336]),
        ("major", 9, [360, 360]),
        ("multiProcessorCount", 132, [388, 384]),
        ("concurrentKernels", 1, [576, 560]),
        ("l2CacheSize", 50 << 20, [616, 596]),
        ("maxThreadsPerMultiProcessor", 2048, [624, 604]),
        ("sharedMemPerMultiprocessor", 233_472, [640, 624]),
        ("cooperativeLaunch", 1, [688, 668]),
        ("sharedMemPerBlockOptin", 232_448, [696, 672]),
        ("maxBlocksPerMultiProcessor", 32, [712, 688]),
        ("reservedSharedMemPerBlock", 1024, [720, 696]),
        ("memoryPoolsSupported", 1, [744, 720]),
        ("clusterLaunch", 1, [772, 748]),
    ];
    run(|| {
        let [mut old, mut new] = [[-7i32; 300]; 2];
        ok!(cudaGetDeviceProperties_v2(&mut old, 0); cudaGetDeviceProperties(&mut new, 0));
        for (name, value, [in_old, in_new]) in fields {
            assert_eq!([old[in_old / 4], new[in_new / 4]], [value; 2], "{name}");
        }
        let sizes = [old, new].map(|words| 4 * words.iter().position(|&word| word == -7).unwrap());
        assert_eq!(sizes, [1032, 1008]);
        assert_eq!([make!(cudaRuntimeGetVersion_cuda12()), make!(cudaRuntimeGetVersion())], [12_090, 13_000]);
    })
    .assert_clean();
}

#[test]
fn each_architecture_enforces_its_limits() {
    // Shared memory for a block in KiB, and how many blocks of 256 threads a multiprocessor holds.
    let cards = [(75, (64, 4)), (80, (163, 8)), (86, (99, 6)), (89, (99, 6)), (90, (227, 8)), (120, (99, 6))];
    let runs = run_on(cards, Path::new("/nonexistent"), |(shared, blocks): (usize, usize)| {
        start();
        assert_eq!(attribute(97), shared << 10);
        assert_eq!(make!(cudaOccupancyMaxActiveBlocksPerMultiprocessor(ADD, 256, 0)), blocks);
        assert_eq!(make!(cudaOccupancyMaxActiveBlocksPerMultiprocessor(ADD, 256, shared << 10)), 0);
        fails!(cudaFuncSetAttribute(ADD, 8, (shared << 10) + 1) => 1);
        ok!(cudaFuncSetAttribute(ADD, 8, shared << 10));
        assert_eq!(make!(cudaOccupancyMaxActiveBlocksPerMultiprocessor(ADD, 256, shared << 10)), 1);
        assert_eq!(make!(cudaOccupancyAvailableDynamicSMemPerBlock(ADD, 1, 256)), shared << 10);
        let too_many = along_x(attribute(16) * blocks + 1);
        fails!(cudaLaunchCooperativeKernel(ADD, too_many, 1, along_x(256), 1, &[&0u64; 3]) => 720);
    });
    runs.iter().for_each(|run| run.assert_clean());
}

#[test]
fn a_kernel_names_the_ptx_that_was_chosen() {
    run(|| {
        start();
        let mut words = [0i32; 36];
        ok!(cudaFuncGetAttributes(&mut words, ADD));
        // Threads, registers, PTX version, binary version, caching, dynamic shared memory and carve-out.
        assert_eq!(words[6..13], [1024, 32, 75, 90, 0, 48 << 10, -1]);
        let (mut offset, mut bytes) = (0usize, 0usize);
        ok!(cudaFuncGetParamInfo(ADD, 2, &mut offset, &mut bytes));
        assert_eq!((offset, bytes), (16, 4));
        assert_eq!(call!(cudaFuncGetParamInfo(ADD, 3, &mut offset, &mut bytes)), 1);
    })
    .assert_clean();
}
