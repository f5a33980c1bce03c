//! The devices that the program can see, and their contexts.

pub mod attributes;
pub mod card;
pub mod contexts;
pub mod limits;

use std::cell::OnceCell;

use truewarp_vgpu::system::DeviceId;

use crate::protocol;

/// Which of the machine's cards each ordinal stands for.
#[derive(Default)]
pub struct Visible(OnceCell<Vec<u8>>);

impl Visible {
    /// The variable is read once, at the first call that needs a device, so the program may still set it.
    pub fn cards(&self) -> &[u8] {
        self.0.get_or_init(|| protocol::visible_cards(protocol::card_count()))
    }
}

/// Every ordinal that there could be.
pub fn all() -> impl Iterator<Item = DeviceId> {
    (0..protocol::card_count()).map(DeviceId)
}
