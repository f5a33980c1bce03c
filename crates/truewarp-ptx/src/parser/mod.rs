//! Recursive descent with one token of look-ahead. This file holds the cursor and the top level.

mod body;
mod debug;
mod declaration;
mod operand;
mod scopes;

use crate::lexer::{Lexer, Token};
use crate::{Error, Linkage, Module, Operand, Position, Result, Unparsed};

pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    position: Position,
    module: Module<'a>,
    scopes: scopes::Scopes<'a>,
    locations: debug::Locations<'a>,
}

impl<'a> Parser<'a> {
    pub fn resume(text: Unparsed<'a>) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        let (token, position) = lexer.next()?;
        let module = Module { address_size: 32, ..Module::default() };
        Ok(Self { lexer, token, position, module, scopes: Default::default(), locations: Default::default() })
    }

    pub fn module(mut self) -> Result<Module<'a>> {
        self.expect(Token::Dotted("version"))?;
        self.module.version = self.take("a version such as 8.0", |token| {
            let Token::Number(text) = token else { return None };
            let (major, minor) = text.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        })?;
        self.expect(Token::Dotted("target"))?;
        self.module.target = self.separated(Self::name)?;
        while self.token != Token::End {
            self.item()?;
        }
        Ok(self.module)
    }

    fn item(&mut self) -> Result<()> {
        if self.eat_dotted("address_size")? {
            self.module.address_size = self.unsigned()?;
        } else if self.eat_dotted("file")? {
            self.file()?;
        } else if self.eat_dotted("section")? {
            let section = (self.section_label()?, self.unparsed()?);
            self.module.sections.push(section);
        } else if self.eat_dotted("pragma")? {
            self.pragma()?;
        } else if self.eat_dotted("alias")? {
            let alias = self.name()?;
            self.expect_mark(',')?;
            let function = self.name()?;
            self.module.aliases.push((alias, function));
            self.expect_mark(';')?;
        } else {
            let linkage = self.linkage()?;
            if matches!(self.token, Token::Dotted("entry" | "func")) {
                let function = self.function(linkage)?;
                self.module.functions.push(function);
            } else {
                let head = self.declaration_head(linkage)?;
                let variables = self.separated(|parser| {
                    let name = parser.name()?;
                    parser.variable(&head, name)
                })?;
                self.module.variables.extend(variables);
                self.expect_mark(';')?;
            }
        }
        Ok(())
    }

    fn linkage(&mut self) -> Result<Linkage> {
        let linkage = match self.token {
            Token::Dotted("visible") => Linkage::Visible,
            Token::Dotted("extern") => Linkage::Extern,
            Token::Dotted("weak") => Linkage::Weak,
            Token::Dotted("common") => Linkage::Common,
            _ => return Ok(Linkage::Internal),
        };
        self.advance()?;
        Ok(linkage)
    }

    fn unparsed(&mut self) -> Result<Unparsed<'a>> {
        if self.token != Token::Mark('{') {
            return Err(self.expected(Token::Mark('{')));
        }
        let block = self.lexer.skip_block(self.position)?;
        self.advance()?;
        Ok(block)
    }

    fn pragma(&mut self) -> Result<Vec<&'a str>> {
        let strings = self.separated(Self::quoted)?;
        self.expect_mark(';')?;
        Ok(strings)
    }

    fn advance(&mut self) -> Result<()> {
        (self.token, self.position) = self.lexer.next()?;
        Ok(())
    }

    fn eat(&mut self, token: Token<'_>) -> Result<bool> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn eat_mark(&mut self, mark: char) -> Result<bool> {
        self.eat(Token::Mark(mark))
    }

    fn eat_dotted(&mut self, word: &str) -> Result<bool> {
        self.eat(Token::Dotted(word))
    }

    fn expect(&mut self, token: Token<'_>) -> Result<()> {
        if self.eat(token)? { Ok(()) } else { Err(self.expected(token)) }
    }

    fn expect_mark(&mut self, mark: char) -> Result<()> {
        self.expect(Token::Mark(mark))
    }

    /// Consumes the token if `read` makes something of it.
    fn take<T>(&mut self, what: &str, read: impl FnOnce(Token<'a>) -> Option<T>) -> Result<T> {
        let value = read(self.token).ok_or_else(|| self.expected(what))?;
        self.advance()?;
        Ok(value)
    }

    fn name(&mut self) -> Result<&'a str> {
        self.take("a name", |token| if let Token::Name(name) = token { Some(name) } else { None })
    }

    fn quoted(&mut self) -> Result<&'a str> {
        self.take("a string", |token| if let Token::Quoted(text) = token { Some(text) } else { None })
    }

    fn unsigned<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.take("an integer in range", |token| match operand::literal(token)? {
            Operand::Integer(value) => T::try_from(value as u64).ok(),
            _ => None,
        })
    }

    /// One or more items with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat_mark(',')? {
                return Ok(items);
            }
        }
    }

    /// Any number of items with commas between them, and then `close`.
    fn closed_by<T>(&mut self, close: char, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.token == Token::Mark(close) { Vec::new() } else { self.separated(item)? };
        self.expect_mark(close)?;
        Ok(items)
    }

    fn expected(&self, what: impl std::fmt::Display) -> Error {
        self.error(format!("expected {what}, found {}", self.token))
    }

    fn error(&self, message: String) -> Error {
        Error { position: self.position, message }
    }
}
