//! Times one case under every setting of a grid.

use anyhow::{Context, Result};
use truewarp::Device;
use truewarp::internals::{self, Parameter, Setting};

use crate::cases::Case;
use crate::every_case;
use crate::harness::{Harness, Mode};
use crate::tune::{parameter_of, passes_checks};

pub fn run(policy: &str, case: &str, len: usize, grids: &[String]) -> Result<()> {
    let kind = parameter_of(policy)?;
    let case = every_case().find(|known| known.name() == case).with_context(|| {
        format!("no case `{case}`; there are {}", every_case().map(Case::name).collect::<Vec<_>>().join(", "))
    })?;
    let harness = Harness::new(Device::cuda(0)?, Mode::Time)?;
    let mut results = Vec::new();
    for grid in grids {
        for setting in combinations(grid, kind)
            .with_context(|| format!("`{grid}` is not THREADS:REGISTERS:RESIDENT:PARAMETER"))?
        {
            if !passes_checks(case, policy, setting) {
                eprintln!("{setting} is left out: it fails on the virtual device");
                continue;
            }
            // SAFETY: the setting has just passed the checks.
            unsafe { internals::override_policy(&harness.device, policy, Some(setting)) };
            results.push(((case.run)(&harness, len)?.timing, setting));
        }
    }
    results.sort_by(|a, b| a.0.device_us.total_cmp(&b.0.device_us));
    println!("{policy}, {}, {len} items", case.name());
    for (timing, setting) in results {
        println!("{:10.2} us  {setting}  first call {:.0} ms", timing.device_us, timing.first_ms);
    }
    Ok(())
}

fn combinations(grid: &str, kind: Parameter) -> Result<Vec<Setting>> {
    let lists = grid.split(':').map(|list| list.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>());
    let [threads, registers, resident, values] = &lists.collect::<Result<Vec<_>, _>>()?[..] else {
        anyhow::bail!("there must be four lists");
    };
    let mut settings = Vec::new();
    for &threads in threads {
        for &registers in registers {
            for &resident in resident {
                settings.extend(values.iter().map(|&value| Setting {
                    threads,
                    registers,
                    resident,
                    parameter: kind.with(value),
                }));
            }
        }
    }
    Ok(settings)
}
