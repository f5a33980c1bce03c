//! The built-in suppressions, and the options that make notes count.

use crate::project::Project;

const LOOK_BACK: &str = ".file 1 \"op.cu\"\n.file 2 \"include/cub/agent/single_pass_scan_operators.cuh\"";
const INLINED: &str =
    "ld.global.b32 %r1, [%out];\n.loc 2 9 1\n.loc 1 5 1, function_name f, inlined_at 2 9 1\n";

#[test]
fn an_undefined_value_is_a_note_only_if_the_library_made_and_uses_it() {
    let project = Project::with_app();
    let run = |register: &str, files: &str| {
        let body = format!("{INLINED} setp.eq.u32 %p0, {register}, 0; @%p0 ret;");
        project.check_kernel(&[], "test", &body, files, [1, 32])
    };
    run("%r0", LOOK_BACK).gives(0, &["note[uninit]"]).says("CUB and Thrust 1.x to 3.x");
    run("%r0", &LOOK_BACK.replace("single_pass_scan_operators", "agent_scan")).gives(1, &["error[uninit]"]);
    run("%r1", LOOK_BACK).gives(1, &["error[uninit]"]);
}

#[test]
fn a_known_fault_can_fail_a_run_and_a_baseline_can_then_accept_it() {
    let project = Project::with_app();
    let body = format!("{INLINED} setp.eq.u32 %p0, %r0, 0; @%p0 ret;");
    let run = |options: &[&str]| project.check_kernel(options, "test", &body, LOOK_BACK, [1, 32]);
    run(&["--strict"]).gives(0, &["note[uninit]"]);
    run(&["--no-builtin-suppressions"]).gives(1, &["error[uninit]"]);
    run(&["--fail-on-notes", "--sarif", "report.sarif"]).gives(1, &["note[uninit]"]);
    assert!(project.read("report.sarif").contains(r#""level": "note""#));
    run(&["--fail-on-notes", "--baseline", "new.json", "--update-baseline"]).gives(0, &[]);
    run(&["--fail-on-notes", "--baseline", "new.json"]).gives(0, &[]);
    run(&["--no-builtin-suppressions", "--baseline", "new.json"]).gives(1, &["error[uninit]"]);
}

#[test]
fn a_known_use_of_a_load_does_not_hide_the_other_uses() {
    let uses = |first: &str| {
        format!(
            ".loc 2 3 1\n ld.shared.b32 %r0, [tile]; setp.eq.u32 %p0, %r0, 7;\n.loc {first} 1\n @%p0 ret;
            .loc 1 6 1\n @%p0 ret;\n.loc 1 7 1\n @%p0 ret;"
        )
    };
    let project = Project::with_app();
    let run = |first| project.check_kernel(&[], "test", &uses(first), LOOK_BACK, [1, 1]);
    assert_eq!(run("1 5").gives(1, &["error[uninit]"]).json["findings"][0]["count"], 3);
    assert_eq!(run("2 5").gives(1, &["note[uninit]", "error[uninit]"]).json["findings"][1]["count"], 2);
}

#[test]
fn an_in_place_selection_is_a_note_only_between_blocks() {
    let body = "add.u32 %r1, %t, %b; setp.eq.u32 %p0, %r1, 0;\n.loc 1 5 1\n @%p0 ld.global.b32 %r0, [%out];
        @%p0 st.global.b32 [%out+4], %r0;\n.loc 1 9 1\n @!%p0 st.global.b32 [%out], 1;";
    let (project, file) = (Project::with_app(), ".file 1 \"include/cub/agent/agent_select_if.cuh\"");
    project.check_kernel(&[], "test", body, file, [2, 1]).gives(0, &["note[race]"]);
    project.check_kernel(&[], "test", body, file, [1, 2]).gives(1, &["error[race]"]);
}

#[test]
fn a_scatter_to_one_slot_is_a_note_only_within_a_warp() {
    let project = Project::with_app();
    for (file, kernel, mask, status, finding) in [
        ("cub/agent/agent_rle.cuh", "test", 32, 0, "note[race]"),
        ("cub/agent/agent_rle.cuh", "test", 31, 1, "error[race]"),
        ("cub/warp/warp_exchange.cuh", "DeviceRleSweepKernel", 32, 0, "note[race]"),
        ("cub/warp/warp_exchange.cuh", "test", 32, 1, "error[race]"),
    ] {
        let body = format!(
            "and.b32 %r0, %t, {mask}; setp.eq.u32 %p0, %r0, 0;\n.loc 1 5 1\n@%p0 st.shared.b32 [tile], %t;"
        );
        project
            .check_kernel(&[], kernel, &body, &format!(".file 1 \"{file}\""), [1, 64])
            .gives(status, &[finding]);
    }
}
