//! PTX instructions as data.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Site;
use crate::kind::{Family, Kind};

/// The kinds of PTX register. Floats live in the bit registers of their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Predicate,
    Bits16,
    Bits32,
    Bits64,
}

impl Kind {
    /// Narrow integers are kept extended to 32 bits, and 128-bit ones in two registers.
    pub(crate) fn class(self) -> Class {
        match self.family {
            Family::Bool => Class::Predicate,
            _ if self.bits <= 32 => Class::Bits32,
            _ => Class::Bits64,
        }
    }
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Predicate, Class::Bits16, Class::Bits32, Class::Bits64];

    pub fn suffix(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }

    pub fn mask(self) -> u64 {
        [1, 0xffff, 0xffff_ffff, u64::MAX][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    /// Tells a value that was smuggled in from another kernel's trace.
    pub trace: u16,
    pub index: u32,
    pub class: Class,
}

/// One register or constant: the unit that every traced value is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(Content);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Content {
    Register(Register),
    Constant(u64, Class),
}

impl Word {
    pub(crate) fn constant(bits: u64, class: Class) -> Word {
        Word(Content::Constant(bits & class.mask(), class))
    }

    pub(crate) fn class(self) -> Class {
        match self.0 {
            Content::Register(register) => register.class,
            Content::Constant(_, class) => class,
        }
    }

    pub(crate) fn as_register(self) -> Option<Register> {
        match self.0 {
            Content::Register(register) => Some(register),
            Content::Constant(..) => None,
        }
    }

    pub(crate) fn as_constant(self) -> Option<u64> {
        match self.0 {
            Content::Register(_) => None,
            Content::Constant(bits, _) => Some(bits),
        }
    }
}

impl From<Register> for Word {
    fn from(register: Register) -> Word {
        Word(Content::Register(register))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Word(Word),
    Vector(Vec<Word>),
    Address(Word, i32),
    /// A byte offset in the kernel's arguments.
    Argument(usize),
    ArgumentAddress,
    SharedArray(usize),
    /// A byte offset in the thread's local memory.
    Local(usize),
    LocalFrame,
    Special(&'static str),
    /// `ctaid` or `nctaid`, over all dimensions.
    Flat(&'static str),
}

impl From<Word> for Operand {
    fn from(word: Word) -> Operand {
        Operand::Word(word)
    }
}

/// What an instruction does beside writing its outputs, which decides how it may be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SideEffect {
    /// Nothing: it may be merged with its twin, dropped or speculated.
    None,
    /// Copies a variable's present value.
    ReadVariable,
    WriteVariable,
    /// A plain load, which may be dropped if unused.
    Load,
    /// Changes memory or time, for this thread alone.
    Visible,
    /// Meets other threads, so it stays under real control flow.
    Collective,
    Jump(Label),
    Label(Label),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub opcode: Cow<'static, str>,
    pub effect: SideEffect,
    /// A predicate, and the value it must have for the instruction to run.
    pub guard: Option<(Word, bool)>,
    pub outputs: SmallVec<[Register; 2]>,
    pub inputs: Vec<Operand>,
    pub site: Site,
}

impl Instruction {
    #[track_caller]
    pub fn new(opcode: impl Into<Cow<'static, str>>, effect: SideEffect) -> Instruction {
        Instruction {
            opcode: opcode.into(),
            effect,
            guard: None,
            outputs: SmallVec::new(),
            inputs: Vec::new(),
            site: Site::here(),
        }
    }

    #[track_caller]
    pub fn copy(to: Register, from: Word, effect: SideEffect) -> Instruction {
        Instruction::new(format!("mov.{}", to.class.suffix()), effect).output(to).input(from)
    }

    pub fn input(mut self, operand: impl Into<Operand>) -> Instruction {
        self.inputs.push(operand.into());
        self
    }

    pub fn output(mut self, register: Register) -> Instruction {
        self.outputs.push(register);
        self
    }

    /// Every word that is read, the guard included.
    pub fn reads(&mut self) -> impl Iterator<Item = &mut Word> {
        let operands = self.inputs.iter_mut().flat_map(|operand| match operand {
            Operand::Word(word) | Operand::Address(word, _) => std::slice::from_mut(word),
            Operand::Vector(words) => words.as_mut_slice(),
            Operand::Argument(_)
            | Operand::ArgumentAddress
            | Operand::SharedArray(_)
            | Operand::Local(_)
            | Operand::LocalFrame
            | Operand::Flat(_)
            | Operand::Special(_) => &mut [],
        });
        operands.chain(self.guard.iter_mut().map(|(predicate, _)| predicate))
    }
}
