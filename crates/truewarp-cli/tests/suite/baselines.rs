//! Accepting today's findings, and failing only on new ones.

use crate::project::{OVERRUN, Project, RACE};

const STORED: &str = "baseline.v1.json";

#[test]
fn a_stored_baseline_accepts_its_findings_and_no_others() {
    let project = Project::with_app();
    let run = |more: &[&str]| project.check(&[&["--baseline", STORED], more].concat());
    run(&["--strict", "./app", RACE, "leak"]).gives(0, &[]).says("(2 accepted)");
    run(&["./app", RACE, OVERRUN]).gives(1, &["error[out-of-bounds]"]);
    run(&["--leak-check", "full", "./app", "leak"]).gives(1, &["error[leak]"]);
    project.write(STORED, format!("\u{feff}{}", project.read(STORED).replace('\n', "\r\n")));
    project.sanitize(&format!("--tool racecheck --baseline {STORED} ./app {RACE}")).lists(&[]);
}

#[test]
fn an_entry_survives_all_but_a_change_to_its_own_line() {
    let project = Project::with_app();
    let run = |seed| project.check(&["--baseline", STORED, "--seed", seed, "./app", RACE]);
    let source = format!("// New.\n\n{}", project.read("kernels.cu")).replace("  ", "\t").replace(" = ", "=");
    let moved =
        project.read("kernels.ptx").replace(".loc 1 8 ", ".loc 1 10 ").replace(".loc 1 9 ", ".loc 1 11 ");
    std::fs::create_dir(project.path("src")).unwrap();
    project.write("kernels.ptx", moved.replace("\"kernels.cu", "\"src/kernels.cu"));
    run("0").gives(0, &[]);
    project.write("src/kernels.cu", source.replace("a barrier is missing", "to do"));
    run("7").gives(0, &[]);
    project.write("src/kernels.cu", source.replace("31 -", "30 -"));
    run("0").gives(1, &["error[race]"]);
}

#[test]
fn an_update_keeps_reasons_and_drops_what_is_fixed() {
    let project = Project::with_app();
    let update = |steps: &[&str]| {
        project.check(&[&["--baseline", STORED, "--update-baseline", "./app"], steps].concat())
    };
    let stored = project.read(STORED);
    update(&["leak", OVERRUN, RACE]).gives(0, &[]).says("(3 accepted)");
    assert!(project.read(STORED).contains("atomicAdd(counter, 1);"));
    update(&[RACE, "leak"]).gives(0, &[]);
    assert_eq!(project.read(STORED), stored);
    for (step, status, reason) in
        [("unknown", 125, "not complete"), ("fail", 7, "status 7"), ("die", 137, "SIGKILL")]
    {
        update(&[step]).gives(status, &[]).says("left as it was, since").says(reason);
        assert_eq!(project.read(STORED), stored);
    }
}

#[test]
fn a_finding_with_no_source_line_is_never_accepted() {
    let project = Project::with_app();
    project.cc("app.c libcuda.so.1 -o app");
    let update = |step| project.check(&["--baseline", "new.json", "--update-baseline", "./app", RACE, step]);
    update("leak").gives(0, &["warning[leak]"]).says("no source line").says("(1 accepted)");
    update("no_lines").gives(1, &["error[trap]"]).says("no source line").says("(1 accepted)");
    assert_eq!(project.read("new.json").matches("kind").count(), 1);

    let leak = |place| format!(r#"{{"kind": "leak", "severity": "warning", "places": [{place}]}}"#);
    let entries = [leak("{}"), leak(""), leak(r#"{"function": "allocate", "caller": "main"}"#)].join(",");
    project.write("old.json", format!(r#"{{"version": 1, "accepted": [{entries}]}}"#));
    project.check(&["--baseline", "old.json", "./app", "leak"]).gives(0, &["warning[leak]"]);
}

#[test]
fn without_its_source_an_entry_accepts_only_its_own_line_number() {
    let project = Project::with_app();
    std::fs::remove_file(project.path("kernels.cu")).unwrap();
    let run = || project.check(&["--baseline", "new.json", "./app", RACE]);
    project.check(&["--baseline", "new.json", "--update-baseline", "./app", RACE]).gives(0, &[]);
    run().gives(0, &[]);
    let (stored, ptx) = (project.read("new.json"), project.read("kernels.ptx"));
    project.write("kernels.ptx", ptx.replace(".loc 1 9 ", ".loc 1 10 "));
    run().gives(1, &["error[race]"]);
    project.write("kernels.ptx", ptx);
    project.write("new.json", stored.replace("\"line\"", "\"ignored\""));
    run().gives(1, &["error[race]"]);
}

#[test]
fn a_copy_of_an_accepted_line_is_new() {
    let project = Project::with_calls();
    project.check(&["--baseline", "new.json", "--update-baseline", "./calls", "scan_twice"]).gives(0, &[]);
    let line = "  LAUNCH(SCAN, buffer, NULL);\n";
    project.write("calls.c", project.read("calls.c").replace(line, &line.repeat(2)));
    project.build_calls();
    project.check(&["--baseline", "new.json", "./calls", "scan_twice"]).gives(1, &["error[out-of-bounds]"]);
}

#[test]
fn a_file_that_is_no_baseline_is_refused_and_kept() {
    let project = Project::with_app();
    assert_eq!(
        project.check(&["--baseline", "absent.json", "./app"]).says("baseline `absent.json`").status,
        125
    );
    for (text, cause) in [
        (r#"{"version": 2, "accepted": 5}"#, "version 2"),
        (r#"{"version": 1, "findings": []}"#, "not a baseline"),
        ("{\n<<<<<<< HEAD", "line 2"),
    ] {
        project.write("other.json", text);
        let run = project.check(&["--baseline", "other.json", "--update-baseline", "./app"]).says(cause);
        assert_eq!((run.status, &*project.read("other.json")), (125, text));
    }
}
