//! User objects: resources of the program's that live as long as the graphs that use them.

use truewarp_vgpu::system::Signal;

use crate::handles::{Handle, Object, Table};
use crate::runtime::work::Callback;
use crate::status::{Result, Status, require};

pub struct UserObject {
    pub destructor: Callback,
    references: u32,
    /// The ends of launches that may still use it.
    pub uses: Vec<Signal>,
}

impl Object for UserObject {
    const NOUN: &str = "user object";
    const INVALID: Status = Status::InvalidValue;
}

impl Table<UserObject> {
    pub fn create(&mut self, destructor: Callback, references: u32) -> Handle {
        self.add(UserObject { destructor, references, uses: Vec::new() })
    }

    pub fn retain(&mut self, object: Handle, count: u32) -> Result {
        let found = self.get(object)?;
        found.references = found.references.saturating_add(count);
        Ok(())
    }

    /// Returns the object if those were its last references.
    pub fn release(
        &mut self,
        object: Handle,
        count: u32,
        last_use: Option<Signal>,
    ) -> Result<Option<UserObject>> {
        let found = self.get(object)?;
        require(count <= found.references, "the user object does not have that many references")?;
        found.references -= count;
        found.uses.extend(last_use);
        (found.references == 0).then(|| self.remove(object)).transpose()
    }
}
