//! Makes, writes and reads a recording.
//!
//! The file is a zlib stream. It has a line each for the format, the card and the number of cases.
//! Then each form has its text and a checksum of its operands, a line each, and its results: first
//! the lowest byte of every one, then the next, and so on.

use std::collections::BTreeMap;
use std::sync::Mutex;

use truewarp_driver::Gpu;

use crate::forms::{Form, bytes_of};
use crate::kernel;
use crate::operands::{self, Case};

const FORMAT: &str = "Truewarp arithmetic recording 1";
const FORMS_PER_KERNEL: usize = 16;

pub struct Recording {
    pub card: String,
    pub count: usize,
    pub entries: BTreeMap<String, Entry>,
}

pub struct Entry {
    pub checksum: u64,
    pub results: Vec<u64>,
}

fn checksum(cases: &[Case]) -> u64 {
    cases.as_flattened().iter().fold(0, |sum, word| (sum.rotate_left(5) ^ word).wrapping_mul(0x1_0000_01b3))
}

impl Recording {
    /// Runs every form on `count` cases. Also returns why any are missing.
    pub fn make(gpu: &dyn Gpu, forms: &[Form], count: usize) -> (Recording, Vec<String>) {
        assert!(
            count > 0 && count.is_multiple_of(kernel::THREADS),
            "cases come in multiples of {}",
            kernel::THREADS
        );
        let mut operands = BTreeMap::new();
        for form in forms {
            operands.entry(form.inputs()).or_insert_with_key(|types| {
                let cases = operands::cases(types, count);
                (checksum(&cases), cases)
            });
        }
        let run = |batch: &[Form]| {
            let (checksums, cases): (Vec<_>, Vec<_>) =
                batch.iter().map(|form| &operands[&form.inputs()]).map(|it| (it.0, &it.1[..])).unzip();
            let results =
                kernel::run(gpu, batch, &cases).map_err(|error| format!("{}: {error}", batch[0].0))?;
            let entries =
                checksums.into_iter().zip(results).map(|(checksum, results)| Entry { checksum, results });
            Ok::<Vec<_>, String>(batch.iter().map(|form| form.0.clone()).zip(entries).collect())
        };
        let (batches, outcomes) = (Mutex::new(forms.chunks(FORMS_PER_KERNEL)), Mutex::new(Vec::new()));
        let next = || batches.lock().unwrap().next();
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| {
                    while let Some(batch) = next() {
                        // One form that fails must not lose the others.
                        let tries = run(batch)
                            .map_or_else(|_| batch.chunks(1).map(run).collect(), |all| vec![Ok(all)]);
                        outcomes.lock().unwrap().extend(tries);
                    }
                });
            }
        });
        let (mut entries, mut failures) = (BTreeMap::new(), Vec::new());
        for outcome in outcomes.into_inner().unwrap() {
            outcome.map_or_else(|why| failures.push(why), |some| entries.extend(some));
        }
        (Recording { card: gpu.properties().name.clone(), count, entries }, failures)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format!("{FORMAT}\n{}\n{}\n", self.card, self.count).into_bytes();
        for (text, Entry { checksum, results }) in &self.entries {
            bytes.extend(format!("{text}\n{checksum}\n").bytes());
            for byte in 0..bytes_of(Form(text.clone()).result()) {
                bytes.extend(results.iter().map(|result| result.to_le_bytes()[byte]));
            }
        }
        miniz_oxide::deflate::compress_to_vec_zlib(&bytes, 9)
    }

    pub fn from_bytes(compressed: &[u8]) -> Recording {
        fn line<'b>(rest: &mut &'b [u8]) -> &'b str {
            let (line, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n').unwrap());
            *rest = &after[1..];
            str::from_utf8(line).unwrap()
        }
        let bytes =
            miniz_oxide::inflate::decompress_to_vec_zlib(compressed).expect("the recording is damaged");
        let rest = &mut &bytes[..];
        assert_eq!(line(rest), FORMAT, "the recording has another format");
        let (card, count, mut entries) = (line(rest).into(), line(rest).parse().unwrap(), BTreeMap::new());
        while !rest.is_empty() {
            let (form, checksum, mut results) =
                (Form(line(rest).into()), line(rest).parse().unwrap(), vec![0; count]);
            for byte in 0..bytes_of(form.result()) {
                let plane = rest.split_off(..count).unwrap();
                results
                    .iter_mut()
                    .zip(plane)
                    .for_each(|(result, &part)| *result |= u64::from(part) << (8 * byte));
            }
            entries.insert(form.0, Entry { checksum, results });
        }
        Recording { card, count, entries }
    }
}
