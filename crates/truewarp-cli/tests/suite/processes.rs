//! Children, crashes and signals.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use crate::project::{FILL, OVERRUN, Project, RACE};

fn spawn(project: &Project, arguments: &[&str]) -> Child {
    let mut command = project.check_command(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn read_until(stream: impl Read, text: &str) {
    let mut lines = BufReader::new(stream).lines();
    assert!(lines.any(|line| line.unwrap().contains(text)), "`{text}` never came");
}

#[test]
fn children_share_one_report() {
    let script = format!("./app {OVERRUN} & ./app {OVERRUN} {OVERRUN}; wait; ./app {RACE}; true");
    let run = Project::with_app().check(&["sh", "-c", &script]);
    let run = run.gives(1, &["error[out-of-bounds]", "error[race]"]).says("96 times in all");
    assert_eq!((&run.json["kernels_checked"], &run.json["findings"][0]["count"]), (&4.into(), &96.into()));
}

#[test]
fn a_killed_program_keeps_its_findings() {
    let project = Project::with_app();
    project.check(&["./app", RACE, "die"]).gives(1, &["error[race]"]).says("SIGKILL");
    project.check(&["./app", FILL, "die"]).gives(137, &[]);
}

#[test]
fn a_finding_appears_while_the_program_runs() {
    let project = Project::with_app();
    let mut child = spawn(&project, &["./app", RACE, "listen"]);
    read_until(child.stderr.take().unwrap(), "error[race]");
    // Standard error is now closed, which costs neither the report nor the status.
    project.finish(child.wait_with_output().unwrap()).gives(1, &["error[race]"]);
}

#[test]
fn a_signal_reaches_the_program_and_the_report_is_still_written() {
    let project = Project::with_app();
    let mut child = spawn(&project, &["--schedules", "9", "./app", FILL, "say", "listen"]);
    let _held_open = child.stdin.take();
    read_until(child.stdout.as_mut().unwrap(), "said");
    // SAFETY: the call takes no pointers, and the child is not yet reaped.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
    let run = project.finish(child.wait_with_output().unwrap()).gives(143, &[]).says("interrupted");
    assert_eq!(run.json["schedules"], 1);
}

#[test]
fn a_child_left_in_the_background_is_waited_for() {
    let project = Project::with_app();
    let script = format!("exec 3<&0; mkfifo pipe; ./app say listen {RACE} <&3 >pipe & read said <pipe");
    let mut child = spawn(&project, &["sh", "-c", &script]);
    read_until(child.stderr.as_mut().unwrap(), "waiting for process");
    project.finish(child.wait_with_output().unwrap()).gives(1, &["error[race]"]);
}
