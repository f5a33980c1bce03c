//! Declarations of variables and functions.

use super::Parser;
use crate::lexer::Token;
use crate::{Function, Linkage, Operand, Position, Result, StateSpace, Type, Variable};

/// What the names of one declaration share.
pub(super) struct Head<'a> {
    pub space: StateSpace,
    pub element: Type<'a>,
    linkage: Linkage,
    align: Option<u32>,
    managed: bool,
    position: Position,
}

fn state_space(token: Token<'_>) -> Option<StateSpace> {
    let Token::Dotted(word) = token else { return None };
    Some(match word {
        "reg" => StateSpace::Register,
        "param" => StateSpace::Parameter,
        "local" => StateSpace::Local,
        "shared" => StateSpace::Shared,
        "global" => StateSpace::Global,
        "const" => StateSpace::Constant,
        _ => return None,
    })
}

fn scalar_bits(name: &str) -> Option<u32> {
    Some(match name {
        "pred" => 1,
        "b8" | "u8" | "s8" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 16,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 32,
        "b64" | "u64" | "s64" | "f64" | "texref" | "samplerref" | "surfref" => 64,
        "b128" => 128,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn declaration_head(&mut self, linkage: Linkage) -> Result<Head<'a>> {
        let position = self.position;
        let space = self.take("a declaration", state_space)?;
        let (mut align, mut vector, mut managed) = (None, 1, false);
        loop {
            if self.eat_dotted("align")? {
                align = Some(self.alignment()?);
            } else if self.eat_dotted("v2")? {
                vector = 2;
            } else if self.eat_dotted("v4")? {
                vector = 4;
            } else if self.eat_dotted("attribute")? {
                self.expect_mark('(')?;
                self.expect(Token::Dotted("managed"))?;
                self.expect_mark(')')?;
                managed = true;
            } else {
                break;
            }
        }
        let element = self.take("a type", |token| match token {
            Token::Dotted(name) => Some(Type { name, bits: scalar_bits(name)?, vector }),
            _ => None,
        })?;
        // What follows `.ptr` describes the memory pointed to, not the parameter.
        let is_pointer = self.eat_dotted("ptr")?;
        if is_pointer && state_space(self.token).is_some() {
            self.advance()?;
        }
        if self.eat_dotted("align")? {
            let declared = self.alignment()?;
            align = if is_pointer { align } else { Some(declared) };
        }
        Ok(Head { space, element, linkage, align, managed, position })
    }

    fn alignment(&mut self) -> Result<u32> {
        let wrong = self.expected("a power of two");
        let align: u32 = self.unsigned()?;
        if align.is_power_of_two() { Ok(align) } else { Err(wrong) }
    }

    /// The dimensions and initialiser after a variable's name.
    pub(super) fn variable(&mut self, head: &Head<'a>, name: &'a str) -> Result<Variable<'a>> {
        let element_bytes = head.element.bits.div_ceil(8) * head.element.vector;
        let (mut bytes, mut open_ended) = (Some(u64::from(element_bytes)), false);
        while self.eat_mark('[')? {
            if self.token == Token::Mark(']') {
                open_ended = true;
            } else {
                let length = self.unsigned()?;
                bytes = bytes.and_then(|bytes| bytes.checked_mul(length));
            }
            self.expect_mark(']')?;
        }
        let initializer = if self.eat_mark('=')? { Some(self.operand(0)?) } else { None };
        if let (true, Some(Operand::Vector(items))) = (open_ended, &initializer) {
            bytes = bytes.and_then(|bytes| bytes.checked_mul(items.len() as u64));
            open_ended = false;
        }
        let bytes = bytes.ok_or_else(|| self.error(format!("the size of `{name}` overflows")))?;
        Ok(Variable {
            name,
            linkage: head.linkage,
            space: head.space,
            element: head.element,
            align: head.align.unwrap_or(element_bytes),
            bytes: (!open_ended).then_some(bytes),
            managed: head.managed,
            initializer,
            position: head.position,
        })
    }

    pub(super) fn function(&mut self, linkage: Linkage) -> Result<Function<'a>> {
        let (position, is_entry) = (self.position, self.token == Token::Dotted("entry"));
        self.advance()?;
        let results = if is_entry { Vec::new() } else { self.parameters()? };
        let name = self.name()?;
        let parameters = self.parameters()?;
        let directives = self.function_directives()?;
        let body = if self.eat_mark(';')? { None } else { Some(self.unparsed()?) };
        Ok(Function { name, is_entry, linkage, results, parameters, directives, body, position })
    }

    pub(super) fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if !self.eat_mark('(')? {
            return Ok(Vec::new());
        }
        self.closed_by(')', |parser| {
            let head = parser.declaration_head(Linkage::Internal)?;
            let name = parser.name()?;
            parser.variable(&head, name)
        })
    }

    pub(super) fn function_directives(&mut self) -> Result<Vec<(&'a str, Vec<u32>)>> {
        let mut directives = Vec::new();
        while let Token::Dotted(name) = self.token {
            self.advance()?;
            if name == "pragma" {
                self.pragma()?;
            } else if matches!(self.token, Token::Number(_)) {
                directives.push((name, self.separated(Self::unsigned)?));
            } else {
                directives.push((name, Vec::new()));
            }
        }
        Ok(directives)
    }
}
