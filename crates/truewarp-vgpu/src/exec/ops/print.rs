//! `printf` in kernels. As on a card, the host's C library formats each conversion.

use std::ffi::{CString, c_double, c_int, c_longlong};

use crate::exec::memory::single_lane;
use crate::exec::state::WarpContext;

/// A wider field, or a longer precision, is cut to this.
const MAX_FIELD: i64 = 4096;
/// What kernels may print before the host takes it.
const MAX_PRINTED_BYTES: usize = 64 << 20;

/// One thread's buffer of arguments, in which each is aligned to its size.
struct Arguments<'t, 'r, 'a> {
    cx: &'t mut WarpContext<'r, 'a>,
    pc: u32,
    lane: usize,
    next: u64,
    taken: u32,
}

impl Arguments<'_, '_, '_> {
    fn take(&mut self, bytes: u8) -> u64 {
        let address = self.next.checked_next_multiple_of(bytes.into()).unwrap_or(0);
        (self.next, self.taken) = (address.wrapping_add(bytes.into()), self.taken + 1);
        single_lane::load_shown(self.cx, self.pc, self.lane, address, bytes).unwrap_or(0)
    }

    /// A width or precision, if the text starts with one.
    fn field(&mut self, text: &mut &[u8]) -> Option<i64> {
        if take_while(text, b"*", 1).len() == 1 {
            return Some(i64::from(self.take(4) as i32).clamp(-MAX_FIELD, MAX_FIELD));
        }
        let digits = take_while(text, b"0123456789", usize::MAX).iter().map(|digit| i64::from(digit - b'0'));
        digits.reduce(|number, digit| (10 * number + digit).min(MAX_FIELD))
    }

    /// Formats the conversion that follows a `%`. One that C does not have gives `None`.
    fn convert(&mut self, text: &mut &[u8]) -> Option<Vec<u8>> {
        let mut format = [b"%", take_while(text, b"-+ #0", 16)].concat();
        format.extend(self.field(text).map_or(String::new(), |width| width.to_string()).bytes());
        let precision = (take_while(text, b".", 1).len() == 1).then(|| self.field(text).unwrap_or(0));
        let precision = precision.filter(|&precision| precision >= 0);
        format.extend(precision.map_or(String::new(), |precision| format!(".{precision}")).bytes());
        let (length, &letter) = (take_while(text, b"hlzjt", 2), text.split_off_first()?);
        let is_long = length.first().is_some_and(|&length| length != b'h');
        let (length, value): (&[u8], _) = match letter {
            b'%' => return Some(vec![b'%']),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => {
                (b"ll", Argument::Long(self.take(8) as c_longlong))
            }
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if length != b"hl" => {
                (length, Argument::Int(self.take(4) as c_int))
            }
            b'c' => (b"", Argument::Int(self.take(4) as c_int)),
            b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A' => {
                (b"", Argument::Double(f64::from_bits(self.take(8))))
            }
            b'p' => (b"", Argument::Pointer(self.take(8) as usize)),
            b's' => {
                let (address, most) = (self.take(8), precision.map_or(usize::MAX, |it| it as usize));
                let text = if address == 0 {
                    b"(null)".into()
                } else {
                    single_lane::load_string(self.cx, self.pc, self.lane, address, most)
                };
                (b"", Argument::Text(CString::new(text).ok()?))
            }
            _ => return None,
        };
        let length = if matches!(length, b"ll" | b"h" | b"hh") { length } else { b"" };
        value.format(&CString::new([&format, length, &[letter]].concat()).ok()?)
    }
}

enum Argument {
    Int(c_int),
    Long(c_longlong),
    Double(c_double),
    Pointer(usize),
    Text(CString),
}

impl Argument {
    /// `format` must be one conversion, of this value's type.
    fn format(&self, format: &CString) -> Option<Vec<u8>> {
        let text_bytes = if let Argument::Text(text) = self { text.count_bytes() } else { 0 };
        let mut buffer = vec![0u8; 2 * MAX_FIELD as usize + text_bytes];
        let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr());
        // SAFETY: `convert` builds the format from flags, digits and a letter that it chose together with
        // the value's type; `%p` reads nothing through its pointer; and the buffer has `room` bytes.
        let length = unsafe {
            match self {
                Argument::Int(value) => libc::snprintf(to, room, format, *value),
                Argument::Long(value) => libc::snprintf(to, room, format, *value),
                Argument::Double(value) => libc::snprintf(to, room, format, *value),
                Argument::Pointer(value) => {
                    libc::snprintf(to, room, format, std::ptr::without_provenance::<u8>(*value))
                }
                Argument::Text(value) => libc::snprintf(to, room, format, value.as_ptr()),
            }
        };
        buffer.truncate(length.try_into().ok()?);
        Some(buffer)
    }
}

fn take_while<'t>(text: &mut &'t [u8], allowed: &[u8], most: usize) -> &'t [u8] {
    let (taken, rest) =
        text.split_at(text.iter().take(most).take_while(|byte| allowed.contains(byte)).count());
    *text = rest;
    taken
}

/// Returns how many arguments it took, or -1 for a null format.
pub(in crate::exec) fn printf(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    lane: usize,
    format: u64,
    arguments: u64,
) -> u32 {
    if format == 0 {
        return u32::MAX;
    }
    let format = single_lane::load_string(cx, pc, lane, format, usize::MAX);
    let (mut rest, mut arguments) = (&format[..], Arguments { cx, pc, lane, next: arguments, taken: 0 });
    while let Some(&byte) = rest.split_off_first() {
        let mut after = rest;
        let converted = (byte == b'%').then(|| arguments.convert(&mut after)).flatten();
        rest = if converted.is_some() { after } else { rest };
        let printed = &mut arguments.cx.run.machine.alone().printed;
        printed.extend(converted.as_deref().unwrap_or(&[byte]));
        if printed.len() > MAX_PRINTED_BYTES {
            arguments.cx.give_up(pc, format_args!("it printed more than {MAX_PRINTED_BYTES} bytes"));
            break;
        }
    }
    arguments.taken
}
