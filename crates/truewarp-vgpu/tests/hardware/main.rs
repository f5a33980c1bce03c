//! Arithmetic on the virtual GPU, against the results of a real card.
//!
//! `TRUEWARP_RECORDING` names another file to write or replay, and `TRUEWARP_CASES` sets how many
//! cases of each form are recorded.

mod forms;
mod kernel;
mod operands;
mod recording;
mod tolerance;

use std::path::PathBuf;
use std::{env, fs};

use truewarp_driver::Cuda;
use truewarp_vgpu::{Config, VirtualGpu};

use forms::Form;
use recording::Recording;

const CASES: usize = 384;

fn path() -> PathBuf {
    let standard = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hardware/h100.recording");
    env::var_os("TRUEWARP_RECORDING").map_or(standard.into(), PathBuf::from)
}

#[test]
#[ignore = "needs a card of compute capability 9.0, and replaces the recording"]
fn record() {
    let count = env::var("TRUEWARP_CASES").map_or(CASES, |text| text.parse().expect("a number of cases"));
    let (recording, failures) = Recording::make(&Cuda::open(0).unwrap(), &forms::all(), count);
    assert!(!recording.entries.is_empty(), "no form ran:\n{}", failures[0]);
    fs::write(path(), recording.to_bytes()).unwrap();
    assert!(failures.is_empty(), "these forms are missing from the recording:\n{}", failures.join("\n"));
}

/// What is wrong with the virtual GPU's results for a form, if anything.
fn complaint(form: &Form, card: &Recording, ours: &Recording) -> Option<String> {
    let (text, found) = (&form.0, ours.entries.get(&form.0)?);
    let Some(recorded) = card.entries.get(text).filter(|entry| entry.checksum == found.checksum) else {
        return Some(format!("{text}: these operands have not been recorded"));
    };
    if recorded.results == found.results {
        return None;
    }
    let (inputs, results) = (form.inputs(), recorded.results.iter().zip(&found.results));
    let wrong: Vec<_> = (operands::cases(&inputs, card.count).iter().zip(results))
        .filter(|&(case, (&recorded, &found))| !tolerance::accepts(form, case, recorded, found))
        .map(|(case, (recorded, found))| {
            format!("{:x?} gives {found:x}, not {recorded:x}", &case[..inputs.len()])
        })
        .collect();
    let examples = wrong[..wrong.len().min(6)].join("\n    ");
    (!wrong.is_empty()).then(|| format!("{text}: {} cases differ\n    {examples}", wrong.len()))
}

#[test]
fn every_form_gives_what_the_card_gave() {
    let (forms, card) = (forms::all(), Recording::from_bytes(&fs::read(path()).unwrap()));
    let (ours, mut complaints) = Recording::make(&VirtualGpu::new(Config::default()), &forms, card.count);
    complaints.extend(forms.iter().filter_map(|form| complaint(form, &card, &ours)));
    assert!(
        complaints.is_empty(),
        "{} forms differ from the {}:\n{}",
        complaints.len(),
        card.card,
        complaints.join("\n")
    );
}

#[test]
#[ignore = "needs ptxas on the PATH"]
fn ptxas_accepts_every_form() {
    let source = concat!(env!("CARGO_TARGET_TMPDIR"), "/forms.ptx");
    fs::write(source, kernel::module(&forms::all(), CASES)).unwrap();
    let arguments = ["-arch=sm_90", source, "-o", &format!("{source}.cubin")];
    let output = std::process::Command::new("ptxas").args(arguments).output().expect("ptxas runs");
    assert!(output.status.success(), "in {source}:\n{}", String::from_utf8_lossy(&output.stderr));
}
