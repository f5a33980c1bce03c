//! Hash tables that work on whole batches: [`HashSet`], [`HashMap`], [`HashMultiSet`] and [`HashMultiMap`].
//!
//! ```
//! use truewarp::{Device, HashMap, ops::Add};
//!
//! let device = Device::best();
//! let (shops, sales) = (device.upload(&[7u32, 3, 7])?, device.upload(&[1.5f32, 4.0, 2.0])?);
//!
//! let mut totals = HashMap::new(&device)?;
//! totals.insert_or_combine(shops.iter().zip(&sales), Add)?;
//!
//! let asked = device.upload(&[7u32, 9])?;
//! assert_eq!(totals.find(&asked).to_vec()?, [(3.5, true), (0.0, false)]);
//! # Ok::<(), truewarp::Error>(())
//! ```
//!
//! A batch acts as if its items were inserted one after another, on every device. It is inserted whole or
//! not at all. No key is reserved. Among float keys the two zeros are one key, and so are all NaNs.
//!
//! A batch may be a [`Filtered`](crate::Filtered), which is collected first. So the `_within_capacity` forms, which never
//! wait, do not take one.

#[macro_use]
mod common;

mod build;
mod capacity;
mod cpu;
mod gpu;
mod handle;
mod keyed;
mod keys;
mod layout;
mod map;
mod matches;
mod multimap;
mod multiset;
mod runs;
mod set;
mod steps;
mod storage;
mod upsert;

pub use capacity::Capacity;
pub use handle::{Handle, HandleMut, Insertion, TableArgument};
pub use map::HashMap;
pub use matches::Matches;
pub use multimap::HashMultiMap;
pub use multiset::HashMultiSet;
pub use set::HashSet;
