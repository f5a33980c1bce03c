//! The standard library's ASCII methods of `u8`.

use super::scalar::Sealed;
use crate::{Val, select};

macro_rules! classes {
    ($($name:ident: $($first:literal..=$last:literal),*;)*) => {
        /// The host's form of each method.
        #[allow(missing_docs, reason = "each function is the twin of the `Val` method of its name")]
        #[diagnostic::on_unimplemented(message = "ASCII methods are those of `u8`, not of `{Self}`")]
        pub trait Ascii: Sealed + Copy {
            $(fn $name(byte: Self) -> bool;)*
            fn to_ascii_lowercase(byte: Self) -> Self;
            fn to_ascii_uppercase(byte: Self) -> Self;
        }

        impl Ascii for u8 {
            $(#[inline(always)]
            fn $name(byte: u8) -> bool {
                byte.$name()
            })*

            #[inline(always)]
            fn to_ascii_lowercase(byte: u8) -> u8 {
                byte.to_ascii_lowercase()
            }

            #[inline(always)]
            fn to_ascii_uppercase(byte: u8) -> u8 {
                byte.to_ascii_uppercase()
            }
        }

        impl Val<u8> {$(
            #[doc = concat!("As [`u8::", stringify!($name), "`].")]
            #[track_caller]
            pub fn $name(self) -> Val<bool> {
                Val::new(false) $(| (self.cast::<u32>() - u32::from($first)).le(u32::from($last - $first)))*
            }
        )*}
    };
}

classes! {
    is_ascii: b'\0'..=b'\x7f';
    is_ascii_alphabetic: b'A'..=b'Z', b'a'..=b'z';
    is_ascii_alphanumeric: b'0'..=b'9', b'A'..=b'Z', b'a'..=b'z';
    is_ascii_control: b'\0'..=b'\x1f', b'\x7f'..=b'\x7f';
    is_ascii_digit: b'0'..=b'9';
    is_ascii_graphic: b'!'..=b'~';
    is_ascii_hexdigit: b'0'..=b'9', b'A'..=b'F', b'a'..=b'f';
    is_ascii_lowercase: b'a'..=b'z';
    is_ascii_punctuation: b'!'..=b'/', b':'..=b'@', b'['..=b'`', b'{'..=b'~';
    is_ascii_uppercase: b'A'..=b'Z';
    is_ascii_whitespace: b'\t'..=b'\n', b'\x0c'..=b'\r', b' '..=b' ';
}

const CASE_BIT: u8 = b'a' ^ b'A';

impl Val<u8> {
    /// As [`u8::to_ascii_lowercase`].
    #[track_caller]
    pub fn to_ascii_lowercase(self) -> Val<u8> {
        select(self.is_ascii_uppercase(), self ^ CASE_BIT, self)
    }

    /// As [`u8::to_ascii_uppercase`].
    #[track_caller]
    pub fn to_ascii_uppercase(self) -> Val<u8> {
        select(self.is_ascii_lowercase(), self ^ CASE_BIT, self)
    }
}
