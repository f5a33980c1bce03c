//! The statements of a function.

use smallvec::SmallVec;

use super::Parser;
use crate::lexer::Token;
use crate::{Body, Error, Instruction, MAX_NESTING, Operand, Position, Result, StateSpace, Variable};

fn declared_once(is_new: bool, name: &str, position: Position) -> Result<()> {
    if is_new { Ok(()) } else { Err(Error { position, message: format!("`{name}` is declared twice") }) }
}

impl<'a> Parser<'a> {
    pub fn body(mut self, parameters: &[Variable<'a>], results: &[Variable<'a>]) -> Result<Body<'a>> {
        self.expect_mark('{')?;
        self.scopes.open();
        let parameters = parameters.iter().zip((0..).map(Operand::Parameter));
        for (variable, meaning) in parameters.chain(results.iter().zip((0..).map(Operand::Result))) {
            declared_once(self.scopes.declare(variable.name, meaning), variable.name, variable.position)?;
        }
        while self.scopes.depth() > 0 {
            self.statement()?;
        }
        Ok(self.scopes.body)
    }

    fn statement(&mut self) -> Result<()> {
        let position = self.position;
        match self.token {
            Token::Mark('{') if self.scopes.depth() == MAX_NESTING => {
                Err(self.error(format!("scopes nest deeper than {MAX_NESTING}")))
            }
            Token::Mark('{') => {
                self.scopes.open();
                self.advance()
            }
            Token::Mark('}') => {
                self.scopes.close();
                self.advance()
            }
            Token::Mark(';') => self.advance(),
            Token::Mark('@') => {
                self.advance()?;
                let guard = self.operand(0)?;
                let opcode = self.name()?;
                self.instruction(Some(guard), opcode, position)
            }
            Token::Name(name) => {
                self.advance()?;
                if self.eat_mark(':')? {
                    self.label(name, position)
                } else {
                    self.instruction(None, name, position)
                }
            }
            Token::Dotted("loc") => {
                self.advance()?;
                self.location()
            }
            Token::Dotted("pragma") => {
                self.advance()?;
                let (strings, body) = (self.pragma()?, &mut self.scopes.body);
                body.pragmas.extend(strings.into_iter().map(|text| (body.instructions.len(), text)));
                Ok(())
            }
            Token::Dotted(_) => self.local_declaration(),
            _ => Err(self.expected("an instruction, a declaration or `}`")),
        }
    }

    fn instruction(&mut self, guard: Option<Operand<'a>>, opcode: &'a str, position: Position) -> Result<()> {
        let mut modifiers = SmallVec::new();
        while let Token::Dotted(modifier) = self.token {
            modifiers.push(modifier);
            self.advance()?;
        }
        let operands = self.closed_by(';', |parser| parser.operand(0))?;
        let location = self.locations.current;
        self.scopes.body.instructions.push(Instruction {
            guard,
            opcode,
            modifiers,
            operands,
            location,
            position,
        });
        Ok(())
    }

    fn label(&mut self, name: &'a str, position: Position) -> Result<()> {
        let targets = if self.eat_dotted("branchtargets")? || self.eat_dotted("calltargets")? {
            self.separated(|parser| parser.name().map(Operand::Symbol))?
        } else if self.eat_dotted("callprototype")? {
            self.parameters()?;
            self.expect(Token::Name("_"))?;
            self.parameters()?;
            self.function_directives()?;
            Vec::new()
        } else {
            return declared_once(self.scopes.declare_label(name), name, position);
        };
        self.scopes.body.target_lists.push((name, targets));
        self.expect_mark(';')
    }

    fn local_declaration(&mut self) -> Result<()> {
        let linkage = self.linkage()?;
        let head = self.declaration_head(linkage)?;
        self.separated(|parser| {
            let (position, name) = (parser.position, parser.name()?);
            let is_new = if head.space != StateSpace::Register {
                let variable = parser.variable(&head, name)?;
                let index = parser.scopes.body.variables.len();
                parser.scopes.body.variables.push(variable);
                parser.scopes.declare(name, Operand::Variable(index))
            } else if parser.eat_mark('<')? {
                let count = parser.unsigned()?;
                parser.expect_mark('>')?;
                parser.scopes.declare_family(name, count, head.element)
            } else {
                parser.scopes.declare_register(name, head.element)
            };
            declared_once(is_new, name, position)
        })?;
        self.expect_mark(';')
    }
}
