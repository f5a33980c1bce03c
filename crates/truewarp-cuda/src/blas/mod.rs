//! A stand-in for cuBLAS and cuBLASLt, whose own kernels come only as machine code.
//!
//! Each GEMV and GEMM becomes a [`Product`], which is queued like a launch and computed on the host.

mod codes;
mod descriptors;
mod gemm;
mod handles;
mod lt;
mod statuses;
mod transfers;
mod types;
mod unsupported;

use truewarp_blas::Product;

use crate::handles::{Handle, Table};
use crate::runtime::Runtime;
use crate::runtime::call::Call;
use crate::runtime::ops::streams;
use crate::runtime::work::Work;
use crate::runtime::work::routines::{Routine, Workspace};
use crate::status::Result;

mod prelude {
    pub(super) use truewarp_blas::{Batch, Factor, Operand, Product, Type};

    pub(super) use super::{Blas, Int, exports};
    pub(super) use crate::handles::{Handle, Object};
    pub(super) use crate::pointers::{In, Out};
    pub(super) use crate::runtime::call::Call;
    pub(super) use crate::status::{Result, Status, require};
}

/// What the program holds of both libraries.
#[derive(Default)]
struct Blas {
    handles: Table<handles::BlasContext>,
    descriptors: Table<descriptors::Descriptor>,
    unread: statuses::Unread,
}

impl Blas {
    fn of(runtime: &mut Runtime) -> &mut Blas {
        let kept = runtime.blas.get_or_insert_with(|| Box::new(Blas::default()));
        kept.downcast_mut().expect("nothing else is kept there")
    }
}

/// A product with no result is no work.
fn submit(call: &mut Call, stream: Handle, product: Product, workspace: Workspace) -> Result {
    if [product.m, product.n, product.batches].contains(&0) {
        return Ok(());
    }
    streams::submit(call, stream, Work::Routine(Routine::new(product, workspace)))
}

/// A size or step. It has 32 bits in a function's plain form, and 64 in the one whose name ends in `_64`.
type Int = i64;

/// Defines functions, and exports each as `name`, or `name | name_64`. With `= value`, that is its second argument.
macro_rules! exports {
    ($(
        $(#[doc = $doc:literal])*
        #[export($($name:ident $(| $wide:ident)? $(= $preset:expr)?),+ $(,)?)]
        fn $body:ident $arguments:tt -> $result:ty $block:block
    )*) => {$(
        $(#[doc = $doc])*
        #[allow(clippy::too_many_arguments, reason = "the signatures are cuBLAS's")]
        fn $body $arguments -> $result $block
        $(
            $crate::blas::export!(i32, [$name], $body, [$($preset)?], $arguments);
            $crate::blas::export!(i64, [$($wide)?], $body, [$($preset)?], $arguments);
        )+
    )*};
}

macro_rules! export {
    ($int:ty, [], $($rest:tt)*) => {};
    ($int:ty, [$name:ident], $body:ident, [], ($call:tt: &mut Call $(, $argument:ident: $type:ty)* $(,)?)) => {
        $crate::blas::export!(@ $int, $name, $body, [], $($argument: $type),*);
    };
    (
        $int:ty, [$name:ident], $body:ident, [$preset:expr],
        ($call:tt: &mut Call, $given:tt: $given_type:ty $(, $argument:ident: $type:ty)* $(,)?)
    ) => {
        $crate::blas::export!(@ $int, $name, $body, [$preset], $($argument: $type),*);
    };
    (@ $int:ty, $name:ident, $body:ident, [$($preset:expr)?], $($argument:ident: $type:ty),*) => {
        const _: () = {
            #[allow(dead_code, reason = "not every function has a size")]
            type Int = $int;
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
                $crate::blas::statuses::enter(stringify!($name), &|call| self::$body(call $(, $preset)? $(, $argument.into())*))
            }
        };
    };
}

use {export, exports};
