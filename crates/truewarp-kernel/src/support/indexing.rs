//! Indexing in `#[device]` functions: arrays and vectors of traced values take a traced index, and so do pointers.
//!
//! `base[index]` becomes `(&Base(&base)).indexable()[index]`. That method resolves to [`OfTraced`] if it can, and
//! otherwise to [`OfHost`], which gives the base back for Rust to index as it would have.

use std::cell::OnceCell;
use std::ops::Index;

use super::items::{pick, read_item, write_item};
use crate::value::scalar::Primitive;
use crate::{Dev, Element, Integer, Lift, Ptr, Space, Traced, Val, Var, record};

pub struct Base<'a, B: ?Sized>(pub &'a B);

pub trait OfHost<'a, B: ?Sized> {
    fn indexable(&self) -> &'a B;
}

impl<'a, B: ?Sized> OfHost<'a, B> for &Base<'a, B> {
    fn indexable(&self) -> &'a B {
        self.0
    }
}

pub trait OfTraced<'a> {
    type Indexable;

    fn indexable(&self) -> Self::Indexable;
}

impl<'a, B: Items + ?Sized> OfTraced<'a> for Base<'a, B> {
    type Indexable = Indexable<'a, B>;

    fn indexable(&self) -> Indexable<'a, B> {
        Indexable { items: self.0, found: OnceCell::new() }
    }
}

/// Indexing gives a reference, so this holds an item that had to be computed. It is indexed once.
pub struct Indexable<'a, B: Items + ?Sized> {
    items: &'a B,
    found: OnceCell<B::Item>,
}

impl<B: Items + ?Sized, I: Position<B>> Index<I> for Indexable<'_, B> {
    type Output = I::Output;

    #[track_caller]
    fn index(&self, index: I) -> &I::Output {
        index.find(self.items, &self.found)
    }
}

#[diagnostic::on_unimplemented(message = "an index is an integer, of the host or traced, and not `{Self}`")]
pub trait Position<B: Items + ?Sized> {
    type Output: ?Sized;

    #[track_caller]
    fn find<'a>(self, items: &'a B, found: &'a OnceCell<B::Item>) -> &'a Self::Output;
}

impl<B: Items + ?Sized, T: Primitive + Integer> Position<B> for T {
    type Output = B::Item;

    fn find<'a>(self, items: &'a B, found: &'a OnceCell<B::Item>) -> &'a B::Item {
        match items.on_host() {
            Some(items) => &items[crate::value::host::cast::<T, usize>(self)],
            None => Val::new(self).find(items, found),
        }
    }
}

impl<B: Items + ?Sized, T: Integer> Position<B> for Val<T> {
    type Output = B::Item;

    fn find<'a>(self, items: &'a B, found: &'a OnceCell<B::Item>) -> &'a B::Item {
        let item = items.item(self);
        found.get_or_init(|| item)
    }
}

macro_rules! ranges {
    ($($Range:ty),*) => {$(
        impl<B: Items + ?Sized> Position<B> for $Range {
            type Output = [B::Item];

            fn find<'a>(self, items: &'a B, _: &'a OnceCell<B::Item>) -> &'a [B::Item] {
                &items.on_host().expect("a pointer or a variable takes no range as its index")[self]
            }
        }
    )*};
}

ranges!(
    std::ops::Range<usize>,
    std::ops::RangeInclusive<usize>,
    std::ops::RangeFrom<usize>,
    std::ops::RangeTo<usize>,
    std::ops::RangeToInclusive<usize>,
    std::ops::RangeFull
);

/// What takes a traced index.
pub trait Items {
    type Item;

    /// The items, if the host has them side by side.
    fn on_host(&self) -> Option<&[Self::Item]> {
        None
    }

    #[track_caller]
    fn item<I: Integer>(&self, index: Val<I>) -> Self::Item;
}

/// What can be assigned at an index.
#[diagnostic::on_unimplemented(
    message = "device code cannot assign to an item of `{Self}`",
    note = "it assigns through a `Ptr`, and to the items of an array that is a `let mut` of the same function"
)]
pub trait ItemsMut {
    type Item;

    #[track_caller]
    fn assign<I: Integer>(items: &Self, index: Val<I>, value: Self::Item);
}

/// `items[index] = value`.
#[track_caller]
pub fn assign<B: ItemsMut, I: Integer>(items: &B, index: Val<I>, value: impl Lift<Lifted = B::Item>) {
    B::assign(items, index, value.lift());
}

/// The host's index into an array of `len` items is checked as Rust checks it. A traced one past the end means the last.
#[track_caller]
fn position<I: Integer>(index: Val<I>, len: usize) -> Val<usize> {
    assert!(len > 0, "an empty array cannot be indexed");
    let index = index.cast::<usize>();
    if let Some(index) = index.as_constant().filter(|&index| index >= len) {
        record::fail(format!("the index {index} lies outside an array of {len} items"));
    }
    index
}

macro_rules! arrays {
    ($([$($generics:tt)*] $Array:ty;)*) => {$(
        impl<V: Traced + Copy, $($generics)*> Items for $Array {
            type Item = V;

            fn on_host(&self) -> Option<&[V]> {
                Some(self)
            }

            fn item<I: Integer>(&self, index: Val<I>) -> V {
                pick(self, position(index, self.len()))
            }
        }
    )*};
}

arrays! {
    [const N: usize] [V; N];
    [] Vec<V>;
    [] [V];
}

impl<B: Items + ?Sized> Items for &B {
    type Item = B::Item;

    fn on_host(&self) -> Option<&[B::Item]> {
        B::on_host(self)
    }

    fn item<I: Integer>(&self, index: Val<I>) -> B::Item {
        B::item(self, index)
    }
}

macro_rules! variables {
    ($([$($generics:tt)*] $Array:ty;)*) => {$(
        impl<V: Traced, $($generics)*> Items for Var<$Array> {
            type Item = V;

            fn item<I: Integer>(&self, index: Val<I>) -> V {
                read_item(self.registers(), position(index, self.registers().len()))
            }
        }

        impl<V: Traced, $($generics)*> ItemsMut for Var<$Array> {
            type Item = V;

            fn assign<I: Integer>(items: &Self, index: Val<I>, value: V) {
                write_item(items.registers(), position(index, items.registers().len()), value);
            }
        }
    )*};
}

variables! {
    [const N: usize] [V; N];
    [] Vec<V>;
}

macro_rules! pointers {
    ($($Pointer:ty: $own:ident => $pointer:expr;)*) => {$(
        impl<T: Element, S: Space> Items for $Pointer {
            type Item = Dev<T>;

            fn item<I: Integer>(&self, index: Val<I>) -> Dev<T> {
                let $own = self;
                $pointer.at(index).load()
            }
        }

        impl<T: Element, S: Space> ItemsMut for $Pointer {
            type Item = Dev<T>;

            fn assign<I: Integer>($own: &Self, index: Val<I>, value: Dev<T>) {
                $pointer.at(index).store(value);
            }
        }
    )*};
}

pointers! {
    Ptr<T, S>: pointer => pointer;
    Var<Ptr<T, S>>: variable => variable.get();
}

/// An item on the way to a part that is assigned, as in `items[i].x = ..`.
#[diagnostic::on_unimplemented(
    message = "device code cannot assign to a part of an item of `{Self}`",
    note = "through a pointer, that would write the other parts too: load the item, change it, and store it"
)]
pub trait Inner: Sized {
    type Item: Traced;

    /// Lets `change` assign to the item as to a variable.
    #[track_caller]
    fn within<I: Integer>(items: &Self, index: Val<I>, change: impl FnOnce(Var<Self::Item>));
}

macro_rules! inner {
    ($([$($generics:tt)*] $Array:ty;)*) => {$(
        impl<V: Traced, $($generics)*> Inner for Var<$Array> {
            type Item = V;

            fn within<I: Integer>(items: &Self, index: Val<I>, change: impl FnOnce(Var<V>)) {
                let registers = items.registers();
                let index = position(index, registers.len());
                if let Some(index) = index.as_constant() {
                    return change(Var::part(&registers[index.min(registers.len() - 1)]));
                }
                let copy = Var::new(read_item(registers, index));
                change(copy.clone());
                write_item(registers, index, copy.get());
            }
        }
    )*};
}

inner! {
    [const N: usize] [V; N];
    [] Vec<V>;
}
