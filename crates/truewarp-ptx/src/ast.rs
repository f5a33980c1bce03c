//! The syntax tree. Keywords, types and modifiers are held without their leading dot.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::Result;
use crate::parser::Parser;

/// A place in the PTX text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line, from 1.
    pub line: u32,
    /// The byte within the line, from 1.
    pub column: u32,
}

/// One PTX module.
#[derive(Clone, Debug, Default)]
pub struct Module<'a> {
    /// The major and minor version of the instruction set.
    pub version: (u32, u32),
    /// The `.target` list, such as `sm_90` and `debug`.
    pub target: Vec<&'a str>,
    /// The width of an address in bits.
    pub address_size: u32,
    /// Source files by their `.file` number.
    pub files: BTreeMap<u32, String>,
    /// Variables declared outside any function.
    pub variables: Vec<Variable<'a>>,
    /// Kernels and functions, declarations included.
    pub functions: Vec<Function<'a>>,
    /// Each `.alias`, with the function that it names.
    pub aliases: Vec<(&'a str, &'a str)>,
    /// Debug sections, by name.
    pub sections: Vec<(&'a str, Unparsed<'a>)>,
}

impl<'a> Module<'a> {
    /// The kernel defined under this name.
    pub fn entry(&self, name: &str) -> Option<&Function<'a>> {
        self.functions
            .iter()
            .find(|function| function.is_entry && function.name == name && function.body.is_some())
    }

    /// Parses the section with this name, such as `debug_str`. One that is absent is empty.
    pub fn parse_section(&self, name: &str) -> Result<Section<'a>> {
        match self.sections.iter().find(|section| section.0 == name) {
            Some(&(name, text)) => Parser::resume(text)?.section(name),
            None => Ok(Section::default()),
        }
    }
}

/// A block in braces, which is parsed only when it is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Unparsed<'a> {
    pub(crate) text: &'a str,
    pub(crate) position: Position,
}

/// A place in the program that was compiled to PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location<'a> {
    /// A key of [`Module::files`].
    pub file: u32,
    /// The line, or 0 for none.
    pub line: u32,
    /// The column, or 0 for none.
    pub column: u32,
    /// A label and offset in `.debug_str`; see [`Section::string`].
    pub function_name: Option<(&'a str, i64)>,
    /// The caller, as an earlier index in [`Body::locations`].
    pub inlined_at: Option<usize>,
}

/// A `.section` of debug data.
#[derive(Clone, Debug, Default)]
pub struct Section<'a> {
    /// Its name, such as `debug_str`.
    pub name: &'a str,
    /// The offset of each label.
    pub labels: BTreeMap<&'a str, usize>,
    /// Its contents. Values that depend on a label are zero.
    pub bytes: Vec<u8>,
}

impl Section<'_> {
    /// The string at an offset from a label, or from the section's own name.
    pub fn string(&self, (label, offset): (&str, i64)) -> Option<&str> {
        let start = if label == self.name { 0 } else { *self.labels.get(label)? };
        let bytes = self.bytes.get(start.checked_add_signed(offset as isize)?..)?;
        std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()
    }
}

/// Who else can see a module's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// Only this module.
    #[default]
    Internal,
    /// `.visible`
    Visible,
    /// `.extern`
    Extern,
    /// `.weak`
    Weak,
    /// `.common`
    Common,
}

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    /// `.reg`
    Register,
    /// `.param`
    Parameter,
    /// `.local`
    Local,
    /// `.shared`
    Shared,
    /// `.global`
    Global,
    /// `.const`
    Constant,
}

/// The type of a variable or register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type<'a> {
    /// The scalar type, such as `b32` or `pred`.
    pub name: &'a str,
    /// The width of the scalar: 1 for a predicate.
    pub bits: u32,
    /// The length of the vector: 1 for a scalar.
    pub vector: u32,
}

/// A variable or parameter.
#[derive(Clone, Debug)]
pub struct Variable<'a> {
    /// Its name.
    pub name: &'a str,
    /// Who else can see it.
    pub linkage: Linkage,
    /// Where it lives.
    pub space: StateSpace,
    /// The type of an element.
    pub element: Type<'a>,
    /// Its alignment in bytes, declared or natural: a power of two.
    pub align: u32,
    /// Its size, or `None` for an array with neither a length nor an initialiser.
    pub bytes: Option<u64>,
    /// Whether it is in managed memory.
    pub managed: bool,
    /// Its first value; arrays use [`Operand::Vector`].
    pub initializer: Option<Operand<'a>>,
    /// Where it is declared.
    pub position: Position,
}

/// A kernel (`.entry`) or a function (`.func`).
#[derive(Clone, Debug)]
pub struct Function<'a> {
    /// Its name.
    pub name: &'a str,
    /// Whether it is a kernel.
    pub is_entry: bool,
    /// Who else can see it.
    pub linkage: Linkage,
    /// What it returns.
    pub results: Vec<Variable<'a>>,
    /// What it takes.
    pub parameters: Vec<Variable<'a>>,
    /// Directives such as `maxntid`, with their numbers.
    pub directives: Vec<(&'a str, Vec<u32>)>,
    /// Its code, or `None` for a declaration.
    pub body: Option<Unparsed<'a>>,
    /// Where it is declared.
    pub position: Position,
}

impl<'a> Function<'a> {
    /// Parses its code. A declaration has none, which is an error.
    pub fn parse_body(&self) -> Result<Body<'a>> {
        let message = || format!("`{}` is declared but not defined", self.name);
        let text = self.body.ok_or_else(|| crate::Error { position: self.position, message: message() })?;
        Parser::resume(text)?.body(&self.parameters, &self.results)
    }
}

/// The code of a function, with its scopes flattened.
#[derive(Clone, Debug, Default)]
pub struct Body<'a> {
    /// The type of each register that an instruction names.
    pub registers: Vec<Type<'a>>,
    /// The registers that were declared singly, such as `%SP`, each with its index.
    pub register_names: Vec<(&'a str, usize)>,
    /// The variables declared in any of its scopes.
    pub variables: Vec<Variable<'a>>,
    /// Its instructions in order.
    pub instructions: Vec<Instruction<'a>>,
    /// Each `.pragma` string, with the index of the instruction that follows it.
    pub pragmas: Vec<(usize, &'a str)>,
    /// The named `.branchtargets` and `.calltargets` lists. A `.callprototype` is an empty list.
    pub target_lists: Vec<(&'a str, Vec<Operand<'a>>)>,
    /// Every distinct `.loc`.
    pub locations: Vec<Location<'a>>,
}

impl<'a> Body<'a> {
    /// The location with this index, and then each call that it was inlined into.
    pub fn inline_chain(&self, location: usize) -> impl Iterator<Item = &Location<'a>> {
        std::iter::successors(self.locations.get(location), |inner| self.locations.get(inner.inlined_at?))
    }
}

/// One instruction.
#[derive(Clone, Debug)]
pub struct Instruction<'a> {
    /// The predicate after `@`: a register or its negation.
    pub guard: Option<Operand<'a>>,
    /// The name before the first dot.
    pub opcode: &'a str,
    /// What follows the opcode. Compilers order these freely, except for the types.
    pub modifiers: SmallVec<[&'a str; 4]>,
    /// Its operands in order.
    pub operands: Vec<Operand<'a>>,
    /// The `.loc` in force, as an index in [`Body::locations`].
    pub location: Option<usize>,
    /// Where it starts.
    pub position: Position,
}

impl Instruction<'_> {
    /// Whether it has this modifier, in any place.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// The opcode with its modifiers, such as `ld.global.u32`.
    pub fn mnemonic(&self) -> String {
        self.modifiers.iter().fold(self.opcode.to_owned(), |text, modifier| text + "." + modifier)
    }
}

/// An operand, or part of an initialiser.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// An index in [`Body::registers`].
    Register(usize),
    /// An index in [`Body::variables`].
    Variable(usize),
    /// An index in [`Function::parameters`].
    Parameter(usize),
    /// An index in [`Function::results`].
    Result(usize),
    /// An index in [`Body::instructions`], or one past the last.
    Label(usize),
    /// Any other name: a module's variable or function, or a special register.
    Symbol(&'a str),
    /// `_`
    Sink,
    /// An integer, in two's complement.
    Integer(i64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of a `0d` or decimal literal.
    Double(u64),
    /// `a.x`
    Component(Box<Operand<'a>>, &'a str),
    /// `!a`
    Not(Box<Operand<'a>>),
    /// `-a`, in `vmad`.
    Negated(Box<Operand<'a>>),
    /// `a+4`
    Offset(Box<Operand<'a>>, i64),
    /// `a|b`
    Pair(Box<[Operand<'a>; 2]>),
    /// `generic(a)`, in an initialiser.
    Generic(Box<Operand<'a>>),
    /// `0xff00(a)`: one byte of an address, in an initialiser.
    Masked(u64, Box<Operand<'a>>),
    /// `[a]`. Only textures and tensors have more than one part.
    Address(Vec<Operand<'a>>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}
