//! The lane vectors that hold a function's registers, and the `.param`s of its calls.

use std::ops::Range;

use rustc_hash::FxHashMap;
use truewarp_ptx::{Body, Function, Operand, StateSpace, Variable};

use super::scope::VariableId;
use super::types::{PREDICATE, Type};
use super::{Emitter, FIRST_OWN, MAX_SLOTS, Pair, Result};
use crate::kernel::{NONE, Signature, Slot};

/// Consecutive lane vectors that hold the bytes of a `.param`, or of a `.reg` parameter or result.
#[derive(Clone, Copy)]
pub(crate) struct ParamSlots<'a> {
    pub variable: &'a Variable<'a>,
    pub first: Slot,
    pub bytes: u32,
}

impl<'a> ParamSlots<'a> {
    fn new(variable: &'a Variable<'a>, first: Slot) -> Self {
        Self { variable, first, bytes: variable.bytes.unwrap_or(0) as u32 }
    }

    pub fn lane_vectors(self) -> Range<Slot> {
        self.first..self.first + self.bytes.div_ceil(4)
    }
}

/// The words that a parameter or result takes.
fn words_of(variable: &Variable<'_>) -> Result<u32> {
    let words = variable.bytes.map(|bytes| bytes.div_ceil(4)).filter(|&words| words <= MAX_SLOTS.into());
    words.map(|words| words as u32).ok_or_else(|| format!("`{}` is too large or has no size", variable.name))
}

pub(crate) fn signature(function: &Function<'_>) -> Result<Signature> {
    let total = |variables: &[Variable<'_>]| {
        variables.iter().try_fold(0, |total, it| match total + words_of(it)? {
            total @ ..=MAX_SLOTS => Ok(total),
            _ => Err(format!("`{}` makes the parameters too large", it.name)),
        })
    };
    Ok(Signature { results: total(&function.results)?, parameters: total(&function.parameters)? })
}

pub(crate) struct RegisterMap<'a> {
    /// Register `r` has lane vectors `2r` and `2r + 1`.
    types: &'a [truewarp_ptx::Type<'a>],
    /// The third and fourth lane vectors of each 128-bit register.
    upper_halves: FxHashMap<usize, Pair>,
    carry: Slot,
    signature: Signature,
    params: FxHashMap<VariableId, ParamSlots<'a>>,
}

impl<'a> RegisterMap<'a> {
    /// Call this before anything else takes lane vectors.
    pub(super) fn new(function: &'a Function<'a>, body: &'a Body<'_>, emitter: &mut Emitter) -> Result<Self> {
        let types = &body.registers[..];
        emitter.reserve(2 * types.len() as u32);
        let carry = emitter.temporary();
        let wide = types.iter().enumerate().filter(|(_, of)| of.bits == 128);
        let upper_halves = wide.map(|(index, _)| (index, emitter.wide_temporary())).collect();
        let (mut own, mut params) = (Signature::default(), FxHashMap::default());
        if !function.is_entry {
            own = signature(function)?;
            let results = (0..).map(VariableId::Result).zip(&function.results);
            let mut first = FIRST_OWN;
            for (id, variable) in results.chain((0..).map(VariableId::Parameter).zip(&function.parameters)) {
                let param = ParamSlots::new(variable, first);
                params.insert(id, param);
                first = param.lane_vectors().end;
            }
        }
        Ok(Self { types, upper_halves, carry, signature: own, params })
    }

    pub(super) fn add_param(
        &mut self,
        id: VariableId,
        variable: &'a Variable<'a>,
        emitter: &mut Emitter,
    ) -> Result<()> {
        if emitter.lane_vectors() >= 1 << 22 {
            return Err("its calls pass too many bytes".into());
        }
        self.params.insert(id, ParamSlots::new(variable, emitter.reserve(words_of(variable)?)));
        Ok(())
    }

    pub(super) fn remove_param(&mut self, id: VariableId) -> Option<ParamSlots<'a>> {
        self.params.remove(&id)
    }

    pub fn signature(&self) -> Signature {
        self.signature
    }

    /// The flag that `add.cc` sets.
    pub fn carry(&self) -> Slot {
        self.carry
    }

    pub fn param(&self, operand: &Operand<'_>) -> Option<ParamSlots<'a>> {
        self.params.get(&VariableId::of(operand)?).copied()
    }

    /// The first lane vector and the width of a scalar register.
    fn scalar(&self, operand: &Operand<'_>) -> Option<(Slot, u32)> {
        let (first, of) = match *operand {
            Operand::Register(index) => (2 * index as Slot, self.types[index]),
            _ => {
                let param = self.param(operand).filter(|it| it.variable.space == StateSpace::Register)?;
                let of = param.variable.element;
                (param.bytes >= of.bits.div_ceil(8)).then_some((param.first, of))?
            }
        };
        (of.vector == 1).then_some((first, of.bits))
    }

    /// The width of a register, or 0 for any other operand.
    pub fn width(&self, operand: &Operand<'_>) -> u32 {
        self.scalar(operand).map_or(0, |(_, bits)| bits)
    }

    /// A register of exactly this width.
    pub fn get(&self, operand: &Operand<'_>, of: Type) -> Result<Pair> {
        match *operand {
            _ if let Some((first, _)) = self.scalar(operand).filter(|&(_, bits)| bits == of.bits) => {
                Ok([first, of.by_width(NONE, first + 1)])
            }
            Operand::Symbol(name) => Err(format!("`{name}` is not a declared register")),
            _ if of == PREDICATE => Err("expected a predicate register".into()),
            _ => Err(format!("expected a {}-bit register", of.bits)),
        }
    }

    /// A 128-bit register, or the sink.
    pub fn get_b128(&self, operand: &Operand<'_>) -> Result<[Slot; 4]> {
        match *operand {
            Operand::Sink => Ok([NONE; 4]),
            Operand::Register(index) if let Some(&[third, fourth]) = self.upper_halves.get(&index) => {
                Ok([2 * index as Slot, 2 * index as Slot + 1, third, fourth])
            }
            _ => Err("expected a 128-bit register".into()),
        }
    }
}
