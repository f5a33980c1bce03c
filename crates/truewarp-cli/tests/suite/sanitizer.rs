//! `truewarp compute-sanitizer`. corpus/example.py tries it under the real CTest.

use std::process::Command;

use insta::assert_snapshot;

use crate::project::{BAD_MASK, BRANCH_ON_LOAD, FILL, OVERRUN, Project, RACE};

const INVALID: &str = "Invalid __global__ atomic of size 4 bytes";
const UNINITIALISED: &str = "Uninitialized __global__ memory read of size 4 bytes";
const ANALYSIS: &str = "Error: Race reported between Write access at reverse(int*) in kernels.cu:8";
const BARRIER: &str = "Barrier error detected. Invalid arguments";

#[test]
fn each_tool_reports_its_own_findings() {
    let project = Project::with_app();
    let run =
        |options| project.sanitize(&format!("{options} ./app {BRANCH_ON_LOAD} {OVERRUN} {BAD_MASK} {RACE}"));
    run("").lists(&[INVALID]).prints("--tool all shows");
    run("--tool=initcheck").lists(&[UNINITIALISED]);
    run("--tool initcheck --initcheck-address-space shared").lists(&[]);
    run("--tool synccheck").lists(&[BARRIER]);
    run("--tool racecheck")
        .lists(&[ANALYSIS])
        .prints("RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)");
    assert_snapshot!(
        "every_tool",
        run("--tool all").lists(&[UNINITIALISED, INVALID, BARRIER, ANALYSIS]).stdout
    );
    project.sanitize("--tool racecheck ./app no_lines").lists(&["Trap detected"]);
}

#[test]
fn a_link_with_the_tools_name_runs_the_line_from_cccls_ci() {
    let project = Project::with_app();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_truewarp"), project.path("compute-sanitizer")).unwrap();
    let line = "--tool initcheck --check-device-heap yes --leak-check full --padding 512 \
                --track-stream-ordered-races all --check-warpgroup-mma yes --require-cuda-init no \
                --check-exit-code yes --error-exitcode 1 --nvtx true ./app";
    let run = |step| {
        let mut command = Command::new(project.path("compute-sanitizer"));
        command.current_dir(project.path("")).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        project.finish(command.args(line.split(' ')).arg(step).output().unwrap())
    };
    let clean = run(FILL);
    assert_eq!(
        (clean.status, &*clean.stdout),
        (0, "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n")
    );
    assert_eq!(run(BRANCH_ON_LOAD).lists(&[UNINITIALISED]).status, 1);
}

#[test]
fn the_status_is_the_programs_unless_one_is_asked_for() {
    let (project, failed) = (Project::with_app(), "Target application returned an error");
    assert_eq!(project.sanitize(&format!("app {OVERRUN}")).lists(&[INVALID]).status, 0);
    assert_eq!(project.sanitize(&format!("--padding 32 --error-exitcode=86 -- ./app {OVERRUN}")).status, 86);
    assert_eq!(project.sanitize("--error-exitcode 86 ./app fail").lists(&[]).prints(failed).status, 7);
    let unchecked = project.sanitize("--check-exit-code false ./app fail");
    assert!(unchecked.status == 7 && !unchecked.stdout.contains(failed), "{}", unchecked.stdout);
    assert_eq!(project.sanitize("--require-cuda-init no true").lists(&[]).status, 0);
    for (line, reason) in
        [("true", "before first instrumented API call"), ("--tool racecheck ./app unknown", "frobnicate")]
    {
        let run = project.sanitize(line).prints(reason).prints("ERROR SUMMARY: NOT FULLY CHECKED");
        assert!(run.status == 125 && !run.stdout.contains("0 errors"), "{}", run.stdout);
    }
}

#[test]
fn memchecks_options_choose_its_findings() {
    let project = Project::with_calls();
    let hit = "Program hit cudaErrorInvalidDevice (error 101) due to \"invalid device ordinal\" on CUDA API call to cudaSetDevice.";
    let [before, after] =
        ["Use-before-alloc on allocation of size 128", "Use-after-free on allocation of size 128"];
    for (line, headlines) in [
        ("./calls keep", &[][..]),
        ("--leak-check full ./calls keep", &["Leaked 256 bytes at 0x"]),
        ("./calls probe ignore", &[]),
        ("./calls ignore_fill", &["Program hit CUDA_ERROR_INVALID_VALUE (error 1)"]),
        ("--report-api-errors explicit ./calls probe", &[]),
        ("--report-api-errors all ./calls probe", &[hit]),
        ("--report-api-errors no ./calls ignore_fill", &[]),
        ("./calls use_early free_early", &[before, after]),
        ("--track-stream-ordered-races use-before-alloc ./calls use_early free_early", &[before]),
        ("--track-stream-ordered-races use-after-free ./calls use_early free_early", &[after]),
        ("--track-stream-ordered-races no ./calls use_early free_early", &[]),
        ("--padding 1048576 ./calls _Z4fillPi:1048576", &["Invalid __global__ write of size 4 bytes"]),
        ("./calls past_heap", &["Invalid __global__ write of size 4 bytes"]),
        ("--check-device-heap no ./calls past_heap", &[]),
        ("./calls zero:1", &["Host API memory access error"]),
    ] {
        project.sanitize(line).lists(headlines);
    }
    project.sanitize("--print-level info ./calls probe").lists(&[]).prints("INFO: harmless api-error");
    let leaks = Project::with_app().sanitize("--leak-check full ./app leak leak leak");
    Project::with_app().sanitize("./app free").lists(&["Program hit CUDA_ERROR_INVALID_VALUE (error 1)"]);
    leaks.lists(&["Leaked 32 bytes"]).prints("LEAK SUMMARY: 96 bytes leaked in 3 allocations");
}

#[test]
fn initchecks_options_choose_its_findings() {
    let project = Project::with_calls();
    let run = |line: &str| project.sanitize(&format!("--tool initcheck {line}"));
    run("./calls download").lists(&["Host API uninitialized memory access"]);
    run(&format!("./calls {OVERRUN} download")).lists(&["Host API uninitialized memory access"]);
    run("--check-api-memory-access no ./calls download").lists(&[]);
    for option in ["--track-unused-memory", "--track-unused-memory yes", "--track-unused-memory=true"] {
        let run =
            run(&format!("{option} ./calls zero:0:190")).lists(&["Unused __global__ memory in allocation"]);
        run.prints("Not written 66 bytes at offset 0xbe").prints("25% of allocation were unused.");
    }
    run("--track-unused-memory ./calls keep").lists(&["Unused"]);
    run("--track-unused-memory ./calls zero free_early").lists(&[]);
    run("--track-unused-memory no ./calls").lists(&[]);
    run("--track-unused-memory --unused-memory-threshold 26 ./calls zero:0:190").lists(&[]);
}

#[test]
fn a_race_is_one_defect_however_it_is_worded() {
    let project = Project::with_app();
    let run = |mode| project.sanitize(&format!("--tool racecheck --racecheck-report {mode} ./app {RACE}"));
    let hazard = "Error: Potential RAW hazard detected at __shared__ 0x7c in block (0,0,0) :";
    run("analysis")
        .lists(&[ANALYSIS])
        .prints("and Read access at reverse(int*) in kernels.cu:9 [32 hazards]");
    assert!(
        !run("hazard").lists(&[hazard]).prints("Write Thread (31,0,0) at").stdout.contains("Race reported")
    );
    run("all").lists(&[hazard]).prints("Race reported between");
}

#[test]
fn output_goes_where_it_is_sent_and_stops_at_the_limit() {
    let project = Project::with_app();
    let mut command =
        project.truewarp(&["compute-sanitizer", "--log-file=lost", "--log-file", "%q{JOB}%q{UNSET}.%p.%%"]);
    command.args(["--save", "kept", "./app", OVERRUN, "say"]).env("JOB", "nightly");
    let child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let name = format!("nightly.{}.%", child.id());
    assert_eq!(project.finish(child.wait_with_output().unwrap()).stdout, "said\n");
    assert_eq!(project.sanitize("--read kept").lists(&[INVALID]).stdout, project.read(&name));

    let logged = |name| project.sanitize(&format!("--log-file {name} ./app {OVERRUN}"));
    assert_eq!(logged("log").stderr, "");
    logged("MemoryChecker.1.log").says("kernels.cu:13");

    let run = project.sanitize(&format!("--tool all --print-limit 1 ./app {OVERRUN} {BAD_MASK} {RACE}"));
    let run = run.prints(INVALID).prints("SUMMARY: 3 errors\n").prints("SUMMARY: 2 errors were not printed");
    assert!(!run.stdout.contains(BARRIER));
    let run = project.sanitize(&format!(
        "-q --prefix ## --demangle no --show-backtrace host --num-callers-host 1 ./app {OVERRUN}"
    ));
    assert!(
        run.stdout.starts_with(&format!("## {INVALID}")) && run.stdout.contains("Host Frame: launch"),
        "{}",
        run.stdout
    );
    assert!(
        !["SUMMARY", "Device Frame", "main"].iter().any(|text| run.stdout.contains(text)),
        "{}",
        run.stdout
    );
}

#[test]
fn every_option_of_the_manual_parses() {
    let line = "--check-bulk-copy no --check-optix-leaks --coredump-behavior exit --coredump-name core \
        --demangle simple --destroy-on-device-error kernel --force-blocking-launches yes \
        --force-synchronization-limit 1 --generate-coredump --ignore-getprocaddress-notfound --injection-path . \
        --injection-path32 . --language fortran --launch-timeout 0 --max-connections 10 --kill \
        --mode launch-and-attach --num-callers-device 2 --num-cuda-barriers 4 --port 1 --preload-library libm.so.6 \
        --print-level error --print-session-details --save-session-details --strip-paths no --support-32bit \
        --backtrace-short no --check-cache-control --detect-missing-module-unload \
        --report-device-side-allocation-failure no --racecheck-continue-on-deadlock no \
        --racecheck-deadlock-timeout 5 --racecheck-detect-level info --racecheck-memcpy-async no \
        --racecheck-num-workers 2 --racecheck-trace-sync no --check-optix --unused-shared-memory-report-limit 1 \
        --missing-barrier-init-is-fatal no --kernel-regex kns=a --require-cuda-init=no";
    let project = Project::new();
    project.sanitize(&format!("{line} printenv LD_PRELOAD")).lists(&[]).prints(":libm.so.6\n");
    project.sanitize("--require-cuda-init no --kill echo --tool no").prints("\n--tool no\n");
    assert_eq!(project.sanitize("--require-cuda-init no --kill true").status, 0);
    assert_eq!(project.sanitize("-v").prints("Truewarp").status, 0);
    assert_eq!(project.sanitize("--help").prints("--racecheck-report").status, 0);
    for (line, cause) in [
        ("--bogus true", "--bogus"),
        ("--nvtx maybe true", "yes or no"),
        ("--log-file a%z true", "percent sign"),
        ("--xml ./app", "--save"),
        ("--xml=true ./app", "--save"),
        ("--mode attach true", "launch-and-attach"),
    ] {
        assert_eq!(project.sanitize(line).says(cause).status, 255);
    }
}
