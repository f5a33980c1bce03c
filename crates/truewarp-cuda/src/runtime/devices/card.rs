//! The card that each virtual GPU says it is.

use std::ops::{Deref, DerefMut};

use truewarp_vgpu::Config;
use truewarp_vgpu::system::{Card, System};

use crate::protocol;

pub use crate::protocol::compute_capability;

/// The newest CUDA whose interface is offered.
pub const VERSION: i32 = 13_000;
/// What libcudart.so.12 says that it is.
pub const VERSION_12: i32 = 12_090;
/// Of the rows of pitched memory.
pub const PITCH_ALIGNMENT: u64 = 512;
/// The least and the greatest.
pub const PRIORITIES: (i32, i32) = (0, -5);
/// Deadlocks are found without it, so it only has to end a loop that never would.
const INSTRUCTION_BUDGET: u64 = 1 << 34;

/// The process's virtual GPU, as the command has asked for it.
pub struct Gpu(System);

impl Default for Gpu {
    fn default() -> Self {
        Self(System::new(config()))
    }
}

impl Deref for Gpu {
    type Target = System;

    fn deref(&self) -> &System {
        &self.0
    }
}

impl DerefMut for Gpu {
    fn deref_mut(&mut self) -> &mut System {
        &mut self.0
    }
}

fn config() -> Config {
    let mut config = Config::default();
    config.instruction_budget = INSTRUCTION_BUDGET;
    protocol::apply_settings(&mut config);
    let card = Card::of(config.compute_capability);
    (config.multiprocessors, config.memory_bytes) = (card.multiprocessors, card.memory_bytes);
    config
}

pub fn card() -> Card {
    Card::of(compute_capability())
}

/// Each card has a bus of its own.
pub fn pci_bus(card: u8) -> u8 {
    card + 1
}
