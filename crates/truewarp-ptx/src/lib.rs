//! A parser for NVIDIA's PTX. Not stable: it serves the virtual GPU alone.
//!
//! [`parse`] turns text into a [`Module`] that borrows from it. The parser knows PTX's grammar and
//! its scopes, but no instruction: an opcode, its modifiers and its operands are left for the
//! caller to judge. Registers, labels and a function's variables come back resolved.
//!
//! A program runs few of the kernels in its megabytes of PTX, so [`parse`] only finds the ends of
//! bodies and sections. [`Function::parse_body`] and [`Module::parse_section`] do the rest.
//!
//! ```
//! let module = truewarp_ptx::parse(
//!     ".version 8.0 .target sm_90 .address_size 64
//!      .entry answer() { .reg .b32 %r<2>; mov.u32 %r1, 42; ret; }",
//! )?;
//! let body = module.entry("answer").unwrap().parse_body()?;
//! assert_eq!(body.instructions[0].opcode, "mov");
//! assert!(body.instructions[0].has("u32"));
//! # Ok::<(), truewarp_ptx::Error>(())
//! ```
//!
//! # Limits
//!
//! No input panics. Memory is linear in the text, whatever sizes it declares, and input beyond
//! [`MAX_TEXT_BYTES`] or [`MAX_NESTING`] is an error. Constant expressions are limited to what
//! compilers emit: a signed number, or a name plus a number.

#![deny(clippy::disallowed_methods)]

mod ast;
mod lexer;
mod parser;

pub use ast::*;

/// The longest text that [`parse`] accepts.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// The deepest nesting of scopes, and of brackets in an operand or initialiser.
pub const MAX_NESTING: usize = 64;

/// Why a text is not PTX.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {message}", position.line, position.column)]
pub struct Error {
    /// Where the trouble starts.
    pub position: Position,
    /// What was wrong there.
    pub message: String,
}

type Result<T> = std::result::Result<T, Error>;

/// Parses the top level of one module.
pub fn parse(text: &str) -> Result<Module<'_>> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the module is longer than {MAX_TEXT_BYTES} bytes");
        return Err(Error { position: Position { line: 1, column: 1 }, message });
    }
    // Text taken from a binary ends in padding.
    let text = text.trim_end_matches('\0');
    parser::Parser::resume(Unparsed { text, position: Position { line: 1, column: 1 } })?.module()
}
