//! An instruction's modifiers as a set that decoding uses up.

use smallvec::SmallVec;
use truewarp_ptx::Instruction;

use super::Result;
use super::types::{Numeric, Real, Type};
use crate::alu::Rounding;
use crate::kernel::{Scope, Space};

#[derive(Clone)]
pub(crate) struct Modifiers<'a> {
    left: SmallVec<[&'a str; 8]>,
    reaches_cluster: bool,
}

impl<'a> Modifiers<'a> {
    pub fn of(instruction: &'a Instruction<'_>) -> Self {
        let left = SmallVec::from_slice(&instruction.modifiers[..]);
        Self { left, reaches_cluster: instruction.has("shared::cluster") }
    }

    /// Whether the instruction's shared addresses may be in other blocks. Taking its space does not change this.
    pub fn reaches_cluster(&self) -> bool {
        self.reaches_cluster
    }

    pub fn imply(&mut self, name: &'a str) {
        if !self.left.contains(&name) {
            self.left.push(name);
        }
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_any(&[name]).is_some()
    }

    pub fn take_any(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take_with(|modifier| names.contains(&modifier).then_some(modifier))
    }

    /// Takes the first modifier that `read` makes something of.
    pub fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.left.iter().enumerate().find_map(|(index, name)| Some((index, read(name)?)))?;
        self.left.remove(index);
        Some(value)
    }

    pub fn require(&mut self, names: &[&str]) -> Result<&'a str> {
        self.take_any(names).ok_or_else(|| format!("supported only with `.{}`", names.join("` or `.")))
    }

    pub fn take_type(&mut self) -> Result<Type> {
        self.take_with(Type::named).ok_or_else(|| "the type is missing or not supported".into())
    }

    pub fn take_numeric(&mut self) -> Result<Numeric> {
        let named = |name| Real::named(name).map(Numeric::Real).or(Type::named(name).map(Numeric::Integer));
        self.take_with(named).ok_or_else(|| "the type is missing or not supported".into())
    }

    /// Whether the next type, which must be a word, is signed.
    pub fn take_signedness(&mut self) -> Result<bool> {
        Ok(self.require(&["u32", "s32"])? == "s32")
    }

    pub fn take_rounding(&mut self) -> Option<Rounding> {
        self.take_with(rounding_named)
    }

    pub fn require_rounding(&mut self) -> Result<Rounding> {
        self.take_rounding().ok_or_else(|| "a rounding such as `.rn` is required".into())
    }

    /// A rounding to a whole number, such as `.rzi`.
    pub fn take_integer_rounding(&mut self) -> Option<Rounding> {
        self.take_with(|name| rounding_named(name.strip_suffix('i')?))
    }

    pub fn take_space(&mut self) -> Space {
        let named = |name| match name {
            "param" | "param::entry" | "param::func" => Some(Space::Parameter),
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "const" => Some(Space::Constant),
            "global" => Some(Space::Global),
            _ => None,
        };
        self.take_with(named).unwrap_or(Space::Generic)
    }

    pub fn take_scope(&mut self) -> Option<Scope> {
        Some(match self.take_any(&["cta", "cluster", "gpu", "gl", "sys"])? {
            "cta" => Scope::Block,
            "cluster" => Scope::Cluster,
            "sys" => Scope::System,
            _ => Scope::Device,
        })
    }

    pub fn take_cache_hints(&mut self) {
        while self.take_with(|name| is_cache_hint(name).then_some(())).is_some() {}
    }

    pub fn take_vector_length(&mut self) -> usize {
        self.take_any(&["v2", "v4", "v8"]).map_or(1, |name| usize::from(name.as_bytes()[1] - b'0'))
    }

    pub fn finish(&self) -> Result<()> {
        self.left.first().map_or(Ok(()), |left| Err(format!("`.{left}` is not supported here")))
    }
}

fn rounding_named(name: &str) -> Option<Rounding> {
    Some(match name {
        "rn" => Rounding::NearestEven,
        "rz" => Rounding::Zero,
        "rm" => Rounding::Down,
        "rp" => Rounding::Up,
        _ => return None,
    })
}

/// Hints change where data is cached, never what a race-free program sees.
fn is_cache_hint(name: &str) -> bool {
    matches!(
        name,
        "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "L2::64B" | "L2::128B" | "L2::256B" | "mmio"
    ) || ["L1::evict_", "L2::evict_", "L1::no_allocate"].iter().any(|prefix| name.starts_with(prefix))
}
