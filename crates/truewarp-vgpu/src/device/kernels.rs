//! Loading kernels, and the limits that a real card puts on them and their launches.

use truewarp_driver::{Launch, Properties};

use crate::decode::decode;
use crate::exec::MAX_WARPS;
use crate::kernel::Kernel;

const MAX_STATIC_SHARED_BYTES: u64 = 48 << 10;
const MAX_THREADS: u64 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

pub(super) struct Loaded {
    pub kernel: Kernel,
    max_dynamic_shared_bytes: u32,
}

impl Loaded {
    pub fn new(ptx: &str, entry: &str, dynamic_shared_bytes: u32, card: &Properties) -> Result<Self, String> {
        let module = truewarp_ptx::parse(ptx).map_err(|error| error.to_string())?;
        let mut architectures = module.target.iter().filter_map(|target| target.strip_prefix("sm_"));
        let needed: Option<u32> =
            architectures.find_map(|it| it.trim_end_matches(char::is_alphabetic).parse().ok());
        let needed = needed.ok_or("`.target` names no architecture")?;
        if needed > card.compute_capability {
            return Err(format!(
                "the module is for sm_{needed}, but this GPU is sm_{}",
                card.compute_capability
            ));
        }
        let kernel = decode(&module, entry)?;
        let fixed = kernel.static_shared_bytes();
        if fixed > MAX_STATIC_SHARED_BYTES {
            return Err(format!(
                "{fixed} bytes of static shared memory exceed the limit of {MAX_STATIC_SHARED_BYTES}"
            ));
        }
        let (total, limit) = (fixed + u64::from(dynamic_shared_bytes), card.shared_bytes_per_block);
        if total > limit.into() {
            return Err(format!("{total} bytes of shared memory exceed this GPU's limit of {limit}"));
        }
        Ok(Self { kernel, max_dynamic_shared_bytes: dynamic_shared_bytes })
    }

    /// Says why a launch would be refused.
    pub fn admit(&self, shape: Launch, parameter_bytes: usize) -> Result<(), String> {
        let (Launch { grid, block, dynamic_shared_bytes }, kernel) = (shape, &self.kernel);
        let fits =
            |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]));
        let product = |sizes: [u32; 3]| sizes.into_iter().map(u64::from).product::<u64>();
        let max_threads = kernel.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        if !fits(block, MAX_BLOCK) || product(block) > max_threads {
            return Err(format!(
                "a block of {block:?} is empty or too large; this kernel allows {max_threads} threads"
            ));
        }
        if let Some(required) = kernel.required_block.filter(|&required| required != block) {
            return Err(format!("the kernel requires a block of {required:?}, not {block:?}"));
        }
        if !fits(grid, MAX_GRID) || product(grid).saturating_mul(product(block).div_ceil(32)) > MAX_WARPS {
            return Err(format!("a grid of {grid:?} is empty or too large"));
        }
        if dynamic_shared_bytes > self.max_dynamic_shared_bytes {
            let limit = self.max_dynamic_shared_bytes;
            return Err(format!(
                "the kernel was loaded for {limit} bytes of dynamic shared memory, not {dynamic_shared_bytes}"
            ));
        }
        if parameter_bytes < kernel.parameter_bytes {
            return Err(format!(
                "the kernel takes {} bytes of parameters, not {parameter_bytes}",
                kernel.parameter_bytes
            ));
        }
        Ok(())
    }
}
