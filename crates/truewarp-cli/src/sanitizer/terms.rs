//! What compute-sanitizer would call a finding.

use truewarp_protocol::{Facts, FailedCall};

use super::options::Tool;
use crate::report::{Finding, Site};

/// Findings, as finely as the tool's options, headlines and records tell them apart.
#[derive(Clone, Copy)]
pub enum Class<'a> {
    /// By a thread.
    BadAccess,
    /// By a copy or fill.
    BadTransfer,
    UseBeforeAllocation,
    FreeBeforeUse,
    BadHeapFree,
    FailedCall(&'a FailedCall),
    Leak,
    Race,
    UndefinedValue,
    UnwrittenCopy,
    Unused,
    DivergentBarrier,
    BadMask,
    /// It ends the kernel, so every tool reports it.
    Abort,
    Other,
}

impl<'a> Class<'a> {
    pub fn of(kind: &str, facts: &'a Facts) -> Self {
        let does = |action: &str| facts.actions.iter().any(|it| it == action);
        match kind {
            _ if let Some(call) = &facts.failed_call => Self::FailedCall(call),
            "use-after-free" if does("free") => Self::FreeBeforeUse,
            "stream-race" if does("allocation") => Self::UseBeforeAllocation,
            "out-of-bounds" | "use-after-free" | "misaligned" if facts.bytes.is_some() => {
                if facts.threads.is_empty() { Self::BadTransfer } else { Self::BadAccess }
            }
            "invalid-free" => Self::BadHeapFree,
            "leak" => Self::Leak,
            "race" => Self::Race,
            "uninit" if facts.offset.is_some() => Self::UnwrittenCopy,
            "uninit" => Self::UndefinedValue,
            "unused-memory" => Self::Unused,
            "barrier-divergence" => Self::DivergentBarrier,
            "bad-mask" => Self::BadMask,
            "trap" | "deadlock" => Self::Abort,
            _ => Self::Other,
        }
    }

    pub fn tool(self) -> Tool {
        match self {
            Self::Race => Tool::Racecheck,
            Self::UndefinedValue | Self::UnwrittenCopy | Self::Unused => Tool::Initcheck,
            Self::DivergentBarrier | Self::BadMask => Tool::Synccheck,
            Self::Abort => Tool::All,
            _ => Tool::Memcheck,
        }
    }
}

impl Finding {
    pub(super) fn class(&self) -> Class<'_> {
        Class::of(&self.kind, &self.facts)
    }

    /// It starts with a capital and a small letter, which is how CTest knows a defect.
    pub(super) fn headline(&self) -> String {
        let (space, bytes) = (self.space(), self.facts.bytes.unwrap_or(0));
        let (address, size) =
            (self.facts.address.unwrap_or(0), self.allocation.as_ref().map_or(0, |it| it.bytes));
        match self.class() {
            Class::BadAccess => format!("Invalid {space} {} of size {bytes} bytes", self.action(0)),
            Class::BadTransfer => format!("Host API memory access error of size {bytes} bytes"),
            Class::UseBeforeAllocation => {
                format!("Use-before-alloc on allocation of size {} bytes", grouped(size))
            }
            Class::FreeBeforeUse => format!("Use-after-free on allocation of size {} bytes", grouped(size)),
            Class::BadHeapFree => {
                let problem =
                    if self.facts.is_double_free { "Double free" } else { "Invalid pointer to free" };
                format!("Malloc/Free error encountered: {problem}")
            }
            Class::FailedCall(FailedCall { function, error, code, description }) => {
                format!(
                    "Program hit {error} (error {code}) due to \"{description}\" on CUDA API call to {function}."
                )
            }
            Class::Leak => format!("Leaked {} bytes at {address:#x}", grouped(bytes)),
            Class::Race => "Race condition".into(),
            Class::UndefinedValue if self.facts.space.is_none() => "Uninitialized value used".into(),
            Class::UndefinedValue => format!("Uninitialized {space} memory read of size {bytes} bytes"),
            Class::UnwrittenCopy => format!("Host API uninitialized memory access of size {bytes} bytes"),
            Class::Unused => {
                format!("Unused {space} memory in allocation {address:#x} of size {} bytes", grouped(size))
            }
            Class::DivergentBarrier => "Barrier error detected. Divergent thread(s) in block.".into(),
            Class::BadMask => "Barrier error detected. Invalid arguments".into(),
            Class::Abort | Class::Other => {
                let (first, rest) = self.kind.split_at(1);
                format!("{}{} detected", first.to_uppercase(), rest.replace('-', " "))
            }
        }
    }

    pub(super) fn space(&self) -> String {
        format!("__{}__", self.facts.space.as_deref().filter(|&space| space != "heap").unwrap_or("global"))
    }

    /// `read`, `write` or `atomic`.
    pub(super) fn action(&self, site: usize) -> &str {
        self.facts.actions.get(site).and_then(|action| action.split(' ').next()).unwrap_or("access")
    }

    /// One side of a race.
    pub(super) fn direction(&self, site: usize) -> &'static str {
        if self.action(site) == "read" { "Read" } else { "Write" }
    }

    /// The index of the site in a kernel that the tool would name. For an undefined value it is the load.
    pub(super) fn device_site(&self) -> Option<usize> {
        let index = match self.class() {
            Class::UnwrittenCopy => return None,
            Class::UndefinedValue if self.facts.space.is_some() => self.facts.threads.len(),
            _ => 0,
        };
        self.sites.get(index)?.kernel.as_ref().map(|_| index)
    }

    /// The host's call that the tool would give the stack of, and its word for that moment.
    pub(super) fn host_site(&self) -> Option<(&Site, &'static str)> {
        let site = self.sites.iter().chain(&self.context).find(|site| site.kernel.is_none())?;
        Some(match self.class() {
            Class::Leak | Class::Unused => (site, "allocation time"),
            _ if site.label.ends_with(truewarp_protocol::Site::LAUNCHED) => (site, "kernel launch time"),
            _ => (site, "error"),
        })
    }
}

/// With a comma between the thousands.
fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}
