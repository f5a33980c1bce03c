//! Resolves names inside a function. Braces open a scope, which may declare a name anew.

use rustc_hash::FxHashMap;

use crate::{Body, Operand, Type};

#[derive(Default)]
pub(super) struct Scopes<'a> {
    open: Vec<Scope<'a>>,
    pub body: Body<'a>,
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Operand<'a>>,
    /// Declarations such as `%r<100>`, by prefix. A member becomes a register when first named.
    families: FxHashMap<&'a str, (u32, Type<'a>)>,
    labels: FxHashMap<&'a str, usize>,
    first_instruction: usize,
    first_target_list: usize,
}

impl<'a> Scopes<'a> {
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn open(&mut self) {
        self.open.push(Scope {
            first_instruction: self.body.instructions.len(),
            first_target_list: self.body.target_lists.len(),
            ..Scope::default()
        });
    }

    /// Labels may be used before they are defined, so they are resolved here.
    pub fn close(&mut self) {
        let Some(scope) = self.open.pop().filter(|scope| !scope.labels.is_empty()) else { return };
        let instructions = self.body.instructions[scope.first_instruction..].iter_mut();
        let lists = self.body.target_lists[scope.first_target_list..].iter_mut();
        for operand in instructions.map(|it| &mut it.operands).chain(lists.map(|it| &mut it.1)).flatten() {
            if let Operand::Symbol(name) = operand
                && let Some(&index) = scope.labels.get(name)
            {
                *operand = Operand::Label(index);
            }
        }
    }

    /// Like the other declarations, returns whether the name is new to the innermost scope.
    pub fn declare(&mut self, name: &'a str, meaning: Operand<'a>) -> bool {
        self.open.last_mut().is_some_and(|scope| scope.names.insert(name, meaning).is_none())
    }

    pub fn declare_register(&mut self, name: &'a str, of: Type<'a>) -> bool {
        self.body.register_names.push((name, self.body.registers.len()));
        self.body.registers.push(of);
        self.declare(name, Operand::Register(self.body.registers.len() - 1))
    }

    pub fn declare_family(&mut self, prefix: &'a str, count: u32, of: Type<'a>) -> bool {
        self.open.last_mut().is_some_and(|scope| scope.families.insert(prefix, (count, of)).is_none())
    }

    pub fn declare_label(&mut self, name: &'a str) -> bool {
        let index = self.body.instructions.len();
        self.open.last_mut().is_some_and(|scope| scope.labels.insert(name, index).is_none())
    }

    pub fn resolve(&mut self, name: &'a str) -> Operand<'a> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for scope in self.open.iter_mut().rev() {
            if let Some(meaning) = scope.names.get(name) {
                return meaning.clone();
            }
            if let Some(&(count, of)) = scope.families.get(prefix)
                && name[prefix.len()..].parse().is_ok_and(|member: u32| member < count)
            {
                let register = Operand::Register(self.body.registers.len());
                self.body.registers.push(of);
                scope.names.insert(name, register.clone());
                return register;
            }
        }
        if name == "_" { Operand::Sink } else { Operand::Symbol(name) }
    }
}
