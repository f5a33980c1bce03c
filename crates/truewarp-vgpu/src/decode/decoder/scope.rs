//! What a function declares, which its instructions refer to by index or by name.

use truewarp_ptx::{Body, Function, Operand, Variable};

use crate::link::Id;

/// A function's own result, parameter or variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum VariableId {
    Result(usize),
    Parameter(usize),
    Variable(usize),
}

impl VariableId {
    pub fn of(operand: &Operand<'_>) -> Option<Self> {
        match *operand {
            Operand::Result(index) => Some(Self::Result(index)),
            Operand::Parameter(index) => Some(Self::Parameter(index)),
            Operand::Variable(index) => Some(Self::Variable(index)),
            _ => None,
        }
    }
}

/// It borrows a [`Body`] piecemeal, since a whole one is invariant in its lifetime.
#[derive(Clone, Copy)]
pub(crate) struct FunctionScope<'a> {
    pub id: Id,
    pub(super) function: &'a Function<'a>,
    variables: &'a [Variable<'a>],
    pragmas: &'a [(usize, &'a str)],
    target_lists: &'a [(&'a str, Vec<Operand<'a>>)],
}

impl<'a> FunctionScope<'a> {
    pub fn new(id: Id, function: &'a Function<'a>, body: &'a Body<'_>) -> Self {
        let Body { variables, pragmas, target_lists, .. } = body;
        Self { id, function, variables, pragmas, target_lists }
    }

    pub fn is_entry(&self) -> bool {
        self.function.is_entry
    }

    pub(super) fn declaration(&self, id: VariableId) -> &'a Variable<'a> {
        match id {
            VariableId::Result(index) => &self.function.results[index],
            VariableId::Parameter(index) => &self.function.parameters[index],
            VariableId::Variable(index) => &self.variables[index],
        }
    }

    /// The pragmas that come just before the instruction with this index.
    pub fn pragmas(&self, index: usize) -> impl Iterator<Item = &'a str> {
        let first = self.pragmas.partition_point(|it| it.0 < index);
        self.pragmas[first..].iter().take_while(move |it| it.0 == index).map(|it| it.1)
    }

    pub fn target_list(&self, name: &str) -> Option<&'a [Operand<'a>]> {
        self.target_lists.iter().find(|it| it.0 == name).map(|it| &it.1[..])
    }
}
