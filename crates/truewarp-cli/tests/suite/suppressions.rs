//! compute-sanitizer's suppression files.

use crate::project::{BAD_MASK, BRANCH_ON_LOAD, INCREMENT, OVERRUN, Project, RACE};

const STEPS: [&str; 5] = ["./calls", "ignore", "download", BRANCH_ON_LOAD, RACE];

fn check(project: &Project, suppressions: impl AsRef<[u8]>) -> crate::project::Run {
    project.write("rules.xml", suppressions);
    project.check(&[&["--suppressions", "rules.xml"][..], &STEPS].concat())
}

#[test]
fn records_from_a_real_card_match_however_the_file_is_saved() {
    let project = Project::with_calls();
    project.check(&STEPS).gives(1, &["note[api-error]", "warning[uninit]", "error[uninit]", "error[race]"]);
    let text = project.read("suppressions.xml");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), windows.into_bytes(), wide] {
        let run = check(&project, bytes).gives(0, &[]).says("(4 suppressed)");
        assert_eq!(run.json["suppressed"], 4);
    }
}

#[test]
fn a_record_that_differs_in_one_field_suppresses_nothing() {
    let project = Project::with_calls();
    let text = project.read("suppressions.xml");
    for (old, new, status, left) in [
        ("<result>101", "<result>10", 0, "note[api-error]"),
        (".*/calls<", ".*/other<", 0, "note[api-error]"),
        ("<accessSize>128", "<accessSize>12", 0, "warning[uninit]"),
        (
            "<frame></frame>\n      <frame><func>download</func><path>*/calls.c</path></frame>",
            "",
            0,
            "warning[uninit]",
        ),
        ("<kind>Initcheck<", "<kind>Init<", 1, "error[uninit]"),
        ("<line>25", "<line>2", 1, "error[uninit]"),
        ("<func>annotate", "<func>download", 1, "error[uninit]"),
        ("<pc>0x60</pc>", "<fnuc>choose</fnuc>", 1, "error[uninit]"),
        ("<direction>Read", "<direction>Write", 1, "error[race]"),
    ] {
        assert!(text.contains(old), "{old}");
        check(&project, text.replace(old, new)).gives(status, &[left]);
    }
}

#[test]
fn a_suppression_of_one_caller_leaves_the_others() {
    let project = Project::with_calls();
    let rule = "<ComputeSanitizerOutput><record><kind>Precise</kind><where><func>cub::Scan</func></where>\
                <hostStack><frame><func>scan_twice</func></frame></hostStack></record></ComputeSanitizerOutput>";
    project.write("rules.xml", rule);
    project.sanitize("--suppressions rules.xml ./calls scan_twice").lists(&[]).prints("NOTE: 2 suppressed");
    project.sanitize("--suppressions rules.xml ./calls scan_twice _ZN3cub4ScanEPi").lists(&["Invalid"]);
}

#[test]
fn what_is_saved_as_xml_suppresses_the_same_run_and_no_more() {
    let project = Project::with_calls();
    project.write("kernels.ptx", project.read("kernels.ptx").replace("\"kernels.cu", "\"a<b>&(c.cu"));
    let steps = format!(
        "{INCREMENT} download {BRANCH_ON_LOAD}:128 {RACE} {OVERRUN} {BAD_MASK} ignore_fill use_early keep"
    );
    let line =
        |options: &str, more: &str| format!("--tool all --leak-check full {options} ./calls {more} {steps}");
    project.sanitize(&line("--xml --save saved.xml", "")).prints("SUMMARY: 8 errors");
    let saved = project.read("saved.xml");
    assert!(
        saved.contains("<path>a&lt;b&gt;&amp;(c.cu</path>") && saved.contains("<kind>Analysis</kind>"),
        "{saved}"
    );
    project.sanitize(&line("--suppressions saved.xml", "")).lists(&[]);
    project.sanitize(&line("--suppressions saved.xml", "free_early")).lists(&["Use-after-free"]);
    assert_eq!(project.sanitize(&line("--suppressions saved.xml --xml --save saved.xml", "")).status, 125);
    assert_eq!(project.read("saved.xml"), saved);
}

#[test]
fn a_bad_file_stops_the_run_with_its_cause() {
    let project = Project::with_calls();
    let inside = |text: &str| format!("<ComputeSanitizerOutput>\n{text}</ComputeSanitizerOutput>");
    for (text, cause) in [
        ("{ Memcheck:Leak }".into(), "1:1"),
        ("<valgrindoutput/>".into(), "not <ComputeSanitizerOutput>"),
        (inside("<record>"), "closing tag"),
        (inside("<record><what/></record>"), "line 2: a record has no <kind>"),
        (inside(&"<a>".repeat(100_000)), "more than 16"),
        (" ".repeat(17 << 20), "16 MiB"),
    ] {
        assert_eq!(check(&project, text).says("suppressions `rules.xml`").says(cause).status, 125);
    }
}
