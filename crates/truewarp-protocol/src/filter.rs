//! Which processes and launches are checked.

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// A test of a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Name {
    /// The whole of it.
    Exact(String),
    /// A part of it.
    Substring(String),
    /// A regular expression that is found in it.
    Regex(String),
}

impl Name {
    /// Refuses an expression that is not valid.
    pub fn regex(expression: &str) -> Result<Self, regex_lite::Error> {
        Regex::new(expression).map(|_| Self::Regex(expression.into()))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(whole) => name == whole,
            Self::Substring(part) => name.contains(part),
            Self::Regex(expression) => Regex::new(expression).is_ok_and(|regex| regex.is_match(name)),
        }
    }
}

/// What to check. The rest still runs. The default takes everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Only the children of this process.
    pub parent: Option<u32>,
    /// If there are any, only the executables with such a name.
    pub programs: Vec<Name>,
    /// If there are any, only the kernels with such a mangled name.
    pub kernels: Vec<Name>,
    /// None of these kernels.
    pub excluded_kernels: Vec<Name>,
    /// Not a process's first so many launches of the kernels that are left.
    pub launch_skip: u64,
    /// Only so many launches after those, unless it is 0.
    pub launch_count: u64,
}

fn any_or_all(tests: &[Name], name: &str) -> bool {
    tests.is_empty() || tests.iter().any(|test| test.matches(name))
}

impl Filter {
    /// Whether it takes a process with this parent and executable.
    pub fn takes_process(&self, parent: u32, program: &str) -> bool {
        self.parent.is_none_or(|wanted| wanted == parent) && any_or_all(&self.programs, program)
    }

    /// Whether it takes any launches of this kernel.
    pub fn takes_kernel(&self, name: &str) -> bool {
        any_or_all(&self.kernels, name) && !self.excluded_kernels.iter().any(|test| test.matches(name))
    }

    /// Whether it takes a launch, given how many of the kernels that it takes came before.
    pub fn takes_launch(&self, earlier: u64) -> bool {
        earlier.checked_sub(self.launch_skip).is_some_and(|n| self.launch_count == 0 || n < self.launch_count)
    }
}
