//! The element types of the tests, and random values of them.

use std::fmt::Debug;

use truewarp::{Element, bf16, f16, operator};

pub trait Item: Element + Debug {
    /// Any value, with the awkward ones over-represented.
    fn random() -> Self;

    /// Unlike `==`, this tells the zeros apart and finds a NaN equal to itself.
    fn same_bits(self, other: Self) -> bool;
}

pub fn random<T: Item>(len: usize) -> Vec<T> {
    (0..len).map(|_| T::random()).collect()
}

/// Flags of which none, few, half, most or all are set.
pub fn random_flags(len: usize) -> Vec<bool> {
    let percent = [0, 1, 50, 50, 99, 100][fastrand::usize(..6)];
    (0..len).map(|_| fastrand::u8(..100) < percent).collect()
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Item for $type {
            fn random() -> Self {
                let bits = fastrand::u64(..);
                match bits % 61 {
                    0 => Self::MIN,
                    1 => Self::MAX,
                    2 => 0,
                    _ => (u128::from(bits.swap_bytes()) << 64 | u128::from(bits)) as Self,
                }
            }

            fn same_bits(self, other: Self) -> bool {
                self == other
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Item for $type {
            fn random() -> Self {
                let magnitude = match fastrand::u8(..32) {
                    0 => Self::from_bits(0),
                    1 => Self::from_bits(1),
                    2 => Self::INFINITY,
                    3 => Self::NAN,
                    _ => Self::from_bits(fastrand::u64(..) as _),
                };
                if fastrand::bool() { -magnitude } else { magnitude }
            }

            fn same_bits(self, other: Self) -> bool {
                self.to_bits() == other.to_bits()
            }
        }
    )*};
}

floats!(f16 bf16 f32 f64);

impl Item for bool {
    fn random() -> bool {
        fastrand::bool()
    }

    fn same_bits(self, other: bool) -> bool {
        self == other
    }
}

impl<A: Item, B: Item> Item for (A, B) {
    fn random() -> Self {
        (A::random(), B::random())
    }

    fn same_bits(self, other: Self) -> bool {
        self.0.same_bits(other.0) && self.1.same_bits(other.1)
    }
}

impl<T: Item, const N: usize> Item for [T; N] {
    fn random() -> Self {
        std::array::from_fn(|_| T::random())
    }

    fn same_bits(self, other: Self) -> bool {
        (0..N).all(|index| self[index].same_bits(other[index]))
    }
}

/// Seven of its sixteen bytes are padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
pub struct Padded {
    pub flag: bool,
    pub value: i64,
}

impl Item for Padded {
    fn random() -> Padded {
        Padded { flag: bool::random(), value: i64::random() }
    }

    fn same_bits(self, other: Padded) -> bool {
        self == other
    }
}

/// A 2x2 matrix of wrapping integers. Products show any item that is lost, repeated or out of order.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub struct Matrix {
    a: u32,
    b: u32,
    c: u32,
    d: u32,
}

impl Matrix {
    /// The reference for [`multiply`], with no macro between it and Rust.
    pub fn times(self, right: Matrix) -> Matrix {
        let dot = |a: u32, b: u32, c: u32, d: u32| a.wrapping_mul(b).wrapping_add(c.wrapping_mul(d));
        Matrix {
            a: dot(self.a, right.a, self.b, right.c),
            b: dot(self.a, right.b, self.b, right.d),
            c: dot(self.c, right.a, self.d, right.c),
            d: dot(self.c, right.b, self.d, right.d),
        }
    }
}

#[operator]
pub fn multiply(left: Matrix, right: Matrix) -> Matrix {
    Matrix {
        a: left.a * right.a + left.b * right.c,
        b: left.a * right.b + left.b * right.d,
        c: left.c * right.a + left.d * right.c,
        d: left.c * right.b + left.d * right.d,
    }
}

impl Item for Matrix {
    /// The determinant is odd, so that long products never decay to zero.
    fn random() -> Matrix {
        let any = || fastrand::u32(..);
        Matrix { a: any() | 1, b: any(), c: any() & !1, d: any() | 1 }
    }

    fn same_bits(self, other: Matrix) -> bool {
        self == other
    }
}
