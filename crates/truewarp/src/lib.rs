//! Parallel algorithms for NVIDIA GPUs and CPUs that need only the driver.
