//! Arrays on a device, and moving them to and from the host.

mod buffer;
mod pending;
mod pinned;
mod slice;
mod transfer;

pub use buffer::Buffer;
pub use pending::Pending;
pub use pinned::Pinned;
pub(crate) use slice::Span;
pub use slice::{Slice, SliceMut};
