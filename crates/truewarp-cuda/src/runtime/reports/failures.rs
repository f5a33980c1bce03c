//! Failed calls, judged by their consequence.
//!
//! A test of a returned code cannot be seen. A refused request is something that programs test for and go on
//! from, so it is a note. Failed work leaves a wrong result, so it is an error until the program shows that
//! it knows: by reading it as the thread's last error, or by asking for the code's name or text.

use truewarp_diagnostics::{FailedCall, HostDefect, Role};
use truewarp_vgpu::system::Origin;

use super::findings::{finding, site};
use crate::handles::Handle;
use crate::host::stacks;
use crate::protocol::{self, Event, Finding};
use crate::status::{Api, Status};

/// Parts of the names of the functions that queue a launch, copy or fill.
const WORK: [&str; 4] = ["<<<", "Launch", "Memcpy", "Memset"];
/// Of those that order, record or end such work. No program asks for these to see whether it can have them.
const ORDERING: [&str; 9] = [
    "Synchronize",
    "WaitEvent",
    "EventRecord",
    "AddCallback",
    "BeginCapture",
    "EndCapture",
    "GraphAdd",
    "NodeSetParams",
    "Destroy",
];

pub fn failed_call(by: Origin, api: Api, status: Status) -> FailedCall {
    let words = status.words(api).unwrap_or((c"an error", c"unknown error"));
    let [error, description] = [words.0, words.1].map(|text| text.to_string_lossy().into_owned());
    let function = if by.name.starts_with('<') { "cudaLaunchKernel" } else { by.name }.into();
    FailedCall { function, error, code: status as i32, description }
}

/// A call that returned an error.
pub struct Failure {
    pub by: Origin,
    pub api: Api,
    pub status: Status,
    pub cause: String,
}

impl Failure {
    fn is_named(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.by.name.contains(part))
    }

    /// The driver's clients are mostly bindings that test every code, so less is held against them.
    fn must_be_read(&self) -> bool {
        let is_query = self.by.name.contains("Get");
        !is_query && (self.is_named(&WORK) || self.api == Api::Runtime && self.is_named(&ORDERING))
    }

    fn finding(&self, is_ignored: bool) -> Finding {
        let call = failed_call(self.by, self.api, self.status);
        let defect = HostDefect::Failure { function: self.by.name.into(), call, is_ignored };
        finding(defect, Role::Failure(self.cause.clone()), self.by.call)
    }

    /// Reports it as one that the program may deal with.
    pub fn note(&self) {
        protocol::report(self.finding(false));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FailureState {
    /// It is the thread's last error.
    Last,
    /// A later failure has taken its place, or the driver returned it.
    Hidden,
    /// `cudaGetLastError` or `cudaPeekAtLastError` has returned it, perhaps only to a library.
    Returned,
}

struct UnreadFailure {
    id: u64,
    failure: Failure,
    state: FailureState,
}

/// A thread's last error, and its failed work that may still be unread.
#[derive(Default)]
pub struct Failures {
    last: Option<Status>,
    /// The entry of that error, if it has one.
    last_id: Option<u64>,
    entries: Vec<UnreadFailure>,
}

impl Failures {
    /// `failure` is absent if it is no fault, or has a finding of its own.
    pub fn add(&mut self, api: Api, status: Status, failure: Option<Failure>) {
        let id = failure.and_then(|failure| self.enter(failure));
        if api == Api::Driver || status == Status::NotReady {
            return;
        }
        let overwritten =
            self.entries.iter_mut().find(|it| it.state == FailureState::Last && Some(it.id) != id);
        if let Some(UnreadFailure { id, failure, state }) = overwritten {
            let context = vec![site(Role::Overwrite, stacks::capture().0)];
            let finding = Box::new(Finding { context, ..failure.finding(true) });
            protocol::send(Event::Pending { id: *id, finding });
            *state = FailureState::Hidden;
        }
        (self.last, self.last_id) = (Some(status), id);
    }

    fn enter(&mut self, failure: Failure) -> Option<u64> {
        if !failure.must_be_read() {
            failure.note();
            return None;
        }
        let state = if failure.api == Api::Runtime { FailureState::Last } else { FailureState::Hidden };
        let is_same = |it: &mut UnreadFailure| {
            (it.failure.by.call, it.failure.status) == (failure.by.call, failure.status)
        };
        // A loop's failures are one until something reads them.
        let repeated =
            self.entries.extract_if(.., is_same).next().filter(|it| it.state != FailureState::Returned);
        let id = repeated.map(|it| it.id).unwrap_or_else(|| {
            let id = Handle::fresh().0 as u64;
            protocol::send(Event::Pending { id, finding: Box::new(failure.finding(true)) });
            id
        });
        self.entries.push(UnreadFailure { id, failure, state });
        Some(id)
    }

    /// `cudaGetLastError`, or unless it `clears`, `cudaPeekAtLastError`.
    pub fn read_last(&mut self, clears: bool) -> Option<Status> {
        if let Some(entry) = self.entries.iter_mut().find(|it| Some(it.id) == self.last_id) {
            entry.state = FailureState::Returned;
            protocol::send(Event::FailureRead { id: entry.id, reader: Some(stacks::capture().stack()) });
        }
        self.last_id.take_if(|_| clears);
        if clears { self.last.take() } else { self.last }
    }

    /// The program has this code in hand. `<<<...>>>` returns none, so an overwritten one cannot be its source.
    pub fn read_code(&mut self, status: Status) {
        let is_lost =
            |it: &UnreadFailure| it.state == FailureState::Hidden && it.failure.by.name.starts_with('<');
        for UnreadFailure { id, .. } in
            self.entries.extract_if(.., |it| it.failure.status == status && !is_lost(it))
        {
            protocol::send(Event::FailureRead { id, reader: None });
        }
    }
}

/// Why a kernel was aborted. Nothing runs after that, and every call fails once a wait has told the program.
#[derive(Default)]
pub struct StickyError {
    pub status: Option<Status>,
    pub is_known: bool,
}

impl StickyError {
    pub fn known(&self) -> Option<Status> {
        self.status.filter(|_| self.is_known)
    }
}
