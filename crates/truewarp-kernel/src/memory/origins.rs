//! Values that come from memory which no thread writes: a kernel's arguments, and the slices that operators borrow.
//!
//! The trace remembers where each of their registers was loaded from. An array of them can then be indexed by loading
//! the item again, where other arrays need a comparison for each item.

use std::rc::Rc;

use super::layout::{Place, load_fields_if};
use crate::kind::{Field, Kind};
use crate::record::{self, Class, Operand, Origin, Word, compute};
use crate::value::element::{assemble, words};
use crate::value::scalar::Primitive;
use crate::{Traced, Val};

/// In an array of up to this many arguments, selecting one is as fast as loading it.
const MAX_SELECTED_ARGUMENTS: usize = 32;

fn remember(origin: Origin, words: &[Word], fields: impl Iterator<Item = Field>) {
    record::with(|trace| Rc::make_mut(&mut trace.origins).remember(origin, words, fields));
}

#[track_caller]
fn load_scalar(place: Place, kind: Kind, guard: Val<bool>) -> Word {
    let bytes = kind.bits as usize / 8;
    load_fields_if(guard, place, &[Field { offset: 0, kind }], bytes, bytes)[0]
}

/// Says that the kernel's parameter is the address of its arguments, which are too long to be that themselves.
pub(crate) fn take_arguments_indirectly() {
    let address = load_scalar(Place::Argument { offset: 0 }, u64::KIND, Val::new(true));
    record::with(|trace| Rc::make_mut(&mut trace.origins).arguments = Some(address));
}

/// The value at byte `start` of the arguments. It takes one load for each field, which the driver's compiler turns
/// into a direct operand.
pub(crate) fn load_argument(fields: &[Field], start: usize) -> Vec<Word> {
    let place = |offset| match record::with(|trace| trace.origins.arguments) {
        Some(base) => Place::Memory { space: "global", base, offset: offset as i32 },
        None => Place::Argument { offset },
    };
    let fields = fields.iter().map(|&field| field.shifted(start));
    let words: Vec<_> =
        fields.clone().map(|field| load_scalar(place(field.offset), field.kind, Val::new(true))).collect();
    remember(Origin::Arguments, &words, fields);
    words
}

/// An element of memory that stays as it is while the kernel runs, or zeros unless `guard` holds.
#[track_caller]
pub(crate) fn load_constant(
    place: Place,
    fields: &[Field],
    of: std::alloc::Layout,
    guard: Val<bool>,
) -> Vec<Word> {
    let words = load_fields_if(guard, place, fields, of.size(), of.align());
    if let (Place::Memory { space, base, offset }, 2..) = (place, fields.len()) {
        let fields = fields.iter().map(|&field| field.shifted(offset as usize));
        remember(Origin::Memory { space, base, guard: guard.word() }, &words, fields);
    }
    words
}

/// Loads the item at `index`, or the last, if `array` is unchanged since it came from such memory.
#[track_caller]
pub(crate) fn reload<V: Traced>(array: &[V], index: Val<usize>) -> Option<V> {
    let items: Vec<_> = array.iter().map(words).collect();
    Some(assemble(&array[0], reload_words(&items, index)?))
}

#[track_caller]
fn reload_words(items: &[Vec<Word>], index: Val<usize>) -> Option<Vec<Word>> {
    let (arguments, (origin, fields, stride)) =
        record::with(|trace| Some((trace.origins.arguments, trace.origins.array_of(items)?)))?;
    let always = Val::new(true).word();
    let (space, start, guard) = match (origin, arguments) {
        (Origin::Memory { space, base, guard }, _) => (space, base, guard),
        _ if items.len() <= MAX_SELECTED_ARGUMENTS && fields.len() <= MAX_SELECTED_ARGUMENTS => return None,
        (_, Some(address)) => ("global", address, always),
        (_, None) => ("param", compute("mov.u64", Class::Bits64, [Operand::ArgumentAddress]), always),
    };
    let base = (Val::<usize>::from_word(start) + index.min(items.len() - 1) * stride).word();
    let mut loaded = Vec::new();
    for &Field { offset, kind } in &fields {
        loaded.push(load_scalar(
            Place::Memory { space, base, offset: offset as i32 },
            kind,
            Val::from_word(guard),
        ));
    }
    remember(Origin::Memory { space, base, guard }, &loaded, fields.into_iter());
    Some(loaded)
}
