//! Pools that a program declares through NVTX. The kernels touch 128 bytes of a buffer of 256.

use crate::project::{Project, Run};

fn check(project: &Project, steps: &str) -> Run {
    let steps = steps.replace("fill", "_Z4fillPi").replace("choose", "_Z6choosePi");
    project.check(&["./calls"].into_iter().chain(steps.split(' ')).collect::<Vec<_>>())
}

#[test]
fn a_kernel_must_stay_in_the_live_regions() {
    let (project, overrun) = (Project::with_calls(), &["error[out-of-bounds]"]);
    check(&project, "pool zero take:64:128 fill:64 give:64 close fill").gives(0, &[]);
    check(&project, "pool take:0:128 take:0:0 fill").gives(0, &[]);
    check(&project, "pool:128:128 fill").gives(0, &[]);
    check(&project, "pool take:0:64 resize:0:128 fill").gives(0, &[]);
    let run = check(&project, "pool take:64:124 name:64 fill:64").gives(1, overrun);
    let run = run.says("offset 124 of allocation 2 (124 bytes)").says("allocation 2 is named \"weights\"");
    run.says("region of a pool at offset 64 of allocation 1").says("allocation 2 was made at");
    check(&project, "pool take:4:128 fill").gives(1, overrun).says("offset -4 of");
    check(&project, "pool take:0:126 take:126:2 fill").gives(1, overrun);
    check(&project, "pool fill").gives(1, overrun).says("only the registered regions");
    check(&project, "pool take:0:64 zero:0:65").gives(1, overrun);
    check(&project, "pool take pool take:0:64 fill").gives(1, overrun);
    project.check(&["--nvtx", "no", "./calls", "pool", "_Z4fillPi"]).gives(0, &[]);
}

#[test]
fn a_region_starts_unwritten_and_ends_when_it_is_given_back() {
    let project = Project::with_calls();
    for end in ["give", "reset"] {
        let run = check(&project, &format!("pool take:0:128 {end} fill"));
        run.gives(1, &["error[use-after-free]"]).says("was freed at");
    }
    check(&project, "pool take:0:128 fill give take:0:128 choose").gives(1, &["error[uninit]"]);
    check(&project, "pool take:0:128 define:0:128 choose").gives(0, &[]);
    check(&project, "pool take:0:8 keep").gives(0, &["warning[leak]"; 2]).says("8 bytes of a pool");
}

#[test]
fn permissions_are_said_not_to_be_checked() {
    check(&Project::with_calls(), "restrict").gives(125, &[]).says("--nvtx no");
}
