//! Debug information: `.file`, `.loc` and `.section`.

use rustc_hash::FxHashMap;

use super::Parser;
use crate::lexer::Token;
use crate::{Location, Result, Section};

/// A file, line and column.
type Place = (u32, u32, u32);

#[derive(Default)]
pub(super) struct Locations<'a> {
    pub current: Option<usize>,
    indices: FxHashMap<Location<'a>, usize>,
    /// `inlined_at` gives only a place. It means the latest `.loc` there, with that one's own callers.
    latest_at: FxHashMap<Place, usize>,
}

/// Compilers write C's escapes, with each byte outside ASCII in octal.
fn unescaped(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while !rest.is_empty() {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', itself @ (b'\\' | b'"'), ..] => (itself, 2),
            [b'\\', b'b', ..] => (0x08, 2),
            [b'\\', b'f', ..] => (0x0c, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl<'a> Parser<'a> {
    pub(super) fn file(&mut self) -> Result<()> {
        let number = self.unsigned()?;
        let mut path = unescaped(self.quoted()?);
        if let Token::Quoted(name) = self.token {
            let name = unescaped(name);
            path = if name.starts_with('/') || path.is_empty() { name } else { format!("{path}/{name}") };
            self.advance()?;
        }
        // A timestamp and a size may follow.
        while self.eat_mark(',')? {
            self.unsigned::<u64>()?;
        }
        self.module.files.insert(number, path);
        Ok(())
    }

    pub(super) fn location(&mut self) -> Result<()> {
        let place = self.place()?;
        let (mut function_name, mut inlined_at) = (None, None);
        if self.eat_mark(',')? {
            self.expect(Token::Name("function_name"))?;
            function_name = Some((self.section_label()?, self.offset()?.unwrap_or(0)));
            self.expect_mark(',')?;
            self.expect(Token::Name("inlined_at"))?;
            let caller = self.place()?;
            let known = self.locations.latest_at.get(&caller).copied();
            inlined_at = Some(known.unwrap_or_else(|| self.intern(caller, None, None)));
        }
        let index = self.intern(place, function_name, inlined_at);
        self.locations.latest_at.insert(place, index);
        self.locations.current = Some(index);
        Ok(())
    }

    fn place(&mut self) -> Result<Place> {
        Ok((self.unsigned()?, self.unsigned()?, self.unsigned()?))
    }

    fn intern(
        &mut self,
        place: Place,
        function_name: Option<(&'a str, i64)>,
        inlined_at: Option<usize>,
    ) -> usize {
        let (file, line, column) = place;
        let location = Location { file, line, column, function_name, inlined_at };
        *self.locations.indices.entry(location).or_insert_with(|| {
            self.scopes.body.locations.push(location);
            self.scopes.body.locations.len() - 1
        })
    }

    pub(super) fn section_label(&mut self) -> Result<&'a str> {
        self.take("a label", |token| match token {
            Token::Name(name) | Token::Dotted(name) => Some(name),
            _ => None,
        })
    }

    pub fn section(mut self, name: &'a str) -> Result<Section<'a>> {
        let mut section = Section { name, ..Section::default() };
        self.expect_mark('{')?;
        while !self.eat_mark('}')? {
            if let Token::Name(label) = self.token {
                self.advance()?;
                self.expect_mark(':')?;
                section.labels.insert(label, section.bytes.len());
                continue;
            }
            let width = self.take("data, a label or `}`", |token| match token {
                Token::Dotted("b8") => Some(1),
                Token::Dotted("b16") => Some(2),
                Token::Dotted("b32") => Some(4),
                Token::Dotted("b64") => Some(8),
                _ => None,
            })?;
            for value in self.separated(Self::section_value)? {
                section.bytes.extend(&value.to_le_bytes()[..width]);
            }
        }
        Ok(section)
    }

    fn section_value(&mut self) -> Result<u64> {
        if self.eat_mark('-')? {
            return self.unsigned().map(u64::wrapping_neg);
        }
        if matches!(self.token, Token::Number(_)) {
            return self.unsigned();
        }
        self.section_label()?;
        if self.eat_mark('-')? {
            self.section_label()?;
        } else {
            self.offset()?;
        }
        Ok(0)
    }
}
