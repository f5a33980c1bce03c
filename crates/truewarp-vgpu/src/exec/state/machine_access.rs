//! How a run holds the machine. While blocks run ahead it is shared, so the compiler keeps them from
//! changing it.

use std::ops::Deref;

use parking_lot::Mutex;

use super::Machine;
use super::journal::Journal;
use crate::checks::log::Log;
use crate::checks::seam::LaunchChecks;
use crate::kernel::Reach;
use crate::memory::Memory;
use crate::profile::Profile;
use crate::shadow::definedness::UninitOrigins;

pub(in crate::exec) enum MachineAccess<'a> {
    Alone(&'a mut Machine),
    /// One block's, beside those of others.
    Ahead(&'a Machine, &'a mut Journal),
}

impl Deref for MachineAccess<'_> {
    type Target = Machine;

    #[inline(always)]
    fn deref(&self) -> &Machine {
        match self {
            MachineAccess::Alone(machine) => machine,
            MachineAccess::Ahead(machine, _) => machine,
        }
    }
}

impl MachineAccess<'_> {
    #[inline(always)]
    pub fn is_ahead(&self) -> bool {
        matches!(self, MachineAccess::Ahead(..))
    }

    /// For the scheduler, and for operations whose reach is [`Reach::Machine`].
    #[inline(always)]
    pub fn alone(&mut self) -> &mut Machine {
        match self {
            MachineAccess::Alone(machine) => machine,
            MachineAccess::Ahead(..) => unreachable!("an operation that changes the machine has run ahead"),
        }
    }

    /// Global memory and its checks, unless the block is running ahead.
    #[inline(always)]
    pub fn global(&mut self) -> Option<(&mut Memory, &mut LaunchChecks)> {
        match self {
            MachineAccess::Alone(machine) => Some((&mut machine.memory, machine.checks.as_deref_mut()?)),
            MachineAccess::Ahead(..) => None,
        }
    }

    /// Whether an operation can run now.
    #[inline(always)]
    pub fn permits(&self, reach: Reach) -> bool {
        match (self, reach) {
            (MachineAccess::Alone(_), _) | (_, Reach::Block | Reach::Product) => true,
            (MachineAccess::Ahead(_, journal), Reach::Journal) => !journal.is_full(),
            (MachineAccess::Ahead(..), Reach::Machine) => false,
        }
    }

    pub fn profile(&mut self) -> &mut Profile {
        match self {
            MachineAccess::Alone(machine) => &mut machine.profile,
            MachineAccess::Ahead(_, journal) => &mut journal.profile,
        }
    }

    pub fn log(&mut self) -> &mut Log {
        self.log_and_origins().0
    }

    pub fn log_and_origins(&mut self) -> (&mut Log, &Mutex<UninitOrigins>) {
        match self {
            MachineAccess::Alone(machine) => (&mut machine.log, &machine.origins),
            MachineAccess::Ahead(machine, journal) => (&mut journal.log, &machine.origins),
        }
    }
}
