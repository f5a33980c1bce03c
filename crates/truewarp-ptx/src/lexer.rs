//! Splits text into tokens, one at a time.

use crate::{Error, Position, Result, Unparsed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    Name(&'a str),
    /// A directive, type or modifier, without its dot.
    Dotted(&'a str),
    Number(&'a str),
    /// What stands between the quotes, escapes included.
    Quoted(&'a str),
    Mark(char),
    End,
}

impl std::fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Token::Name(text) | Token::Number(text) => write!(f, "`{text:.60}`"),
            Token::Dotted(text) => write!(f, "`.{text:.60}`"),
            Token::Quoted(_) => f.write_str("a string"),
            Token::Mark(mark) => write!(f, "`{mark}`"),
            Token::End => f.write_str("the end of the text"),
        }
    }
}

pub(crate) struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    line: u32,
    /// Negative while on the first line of a block that starts within it.
    line_start: isize,
}

fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Lexer<'a> {
    pub fn new(Unparsed { text, position }: Unparsed<'a>) -> Self {
        Self { text, offset: 0, line: position.line, line_start: 1 - position.column as isize }
    }

    /// Skips to the brace that closes the one just read, and returns the whole block.
    pub fn skip_block(&mut self, position: Position) -> Result<Unparsed<'a>> {
        let (start, mut depth) = (self.offset - 1, 1usize);
        while depth > 0 {
            self.skip_while(|byte| !matches!(byte, b'{' | b'}' | b'\n' | b'/' | b'"'));
            match (self.peek(0), self.peek(1)) {
                (None, _) => return Err(Error { position, message: "this `{` is never closed".into() }),
                (Some(b'"'), _) => _ = self.next()?,
                (Some(b'/'), Some(b'/' | b'*')) => self.skip_blanks()?,
                (Some(byte), _) => {
                    depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
                    self.skip_byte();
                }
            }
        }
        Ok(Unparsed { text: &self.text[start..self.offset], position })
    }

    pub fn next(&mut self) -> Result<(Token<'a>, Position)> {
        self.skip_blanks()?;
        let (start, position) = (self.offset, self.position());
        let Some(first) = self.peek(0) else { return Ok((Token::End, position)) };
        self.offset += 1;
        let token = match first {
            b'.' if self.peek(0).is_some_and(continues_name) => {
                self.skip_while(continues_name);
                while self.peek(0) == Some(b':') && self.peek(1) == Some(b':') {
                    self.offset += 2;
                    self.skip_while(continues_name);
                }
                Token::Dotted(&self.text[start + 1..self.offset])
            }
            b'0'..=b'9' => self.number(start),
            b'"' => self.quoted(position)?,
            _ if first == b'%' || continues_name(first) => {
                self.skip_while(continues_name);
                Token::Name(&self.text[start..self.offset])
            }
            _ if first.is_ascii_punctuation() => Token::Mark(first.into()),
            _ => return Err(Error { position, message: format!("unexpected byte {first:#04x}") }),
        };
        Ok((token, position))
    }

    fn number(&mut self, start: usize) -> Token<'a> {
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let mantissa = self.text[start..self.offset].strip_suffix(['e', 'E']);
        let is_decimal = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if mantissa.is_some_and(is_decimal) && matches!(self.peek(0), Some(b'+' | b'-')) {
            self.offset += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        Token::Number(&self.text[start..self.offset])
    }

    fn quoted(&mut self, position: Position) -> Result<Token<'a>> {
        let start = self.offset;
        loop {
            match self.peek(0) {
                None | Some(b'\n') => return Err(Error { position, message: "unterminated string".into() }),
                Some(b'"') => break,
                Some(b'\\') if matches!(self.peek(1), Some(b'"' | b'\\')) => self.offset += 2,
                Some(_) => self.offset += 1,
            }
        }
        self.offset += 1;
        Ok(Token::Quoted(&self.text[start..self.offset - 1]))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            match self.peek(0) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.skip_byte(),
                Some(b'/') if self.peek(1) == Some(b'/') => self.skip_while(|byte| byte != b'\n'),
                Some(b'/') if self.peek(1) == Some(b'*') => {
                    let Some(length) = self.text[self.offset + 2..].find("*/") else {
                        return Err(Error {
                            position: self.position(),
                            message: "unterminated comment".into(),
                        });
                    };
                    (0..length + 4).for_each(|_| self.skip_byte());
                }
                _ => return Ok(()),
            }
        }
    }

    fn skip_byte(&mut self) {
        if self.peek(0) == Some(b'\n') {
            self.line += 1;
            self.line_start = self.offset as isize + 1;
        }
        self.offset += 1;
    }

    fn skip_while(&mut self, keep_going: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.offset..];
        self.offset += rest.iter().position(|&byte| !keep_going(byte)).unwrap_or(rest.len());
    }

    fn peek(&self, ahead: usize) -> Option<u8> {
        self.text.as_bytes().get(self.offset + ahead).copied()
    }

    fn position(&self) -> Position {
        Position { line: self.line, column: (self.offset as isize - self.line_start) as u32 + 1 }
    }
}
