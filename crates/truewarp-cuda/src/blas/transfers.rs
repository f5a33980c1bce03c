//! cuBLAS's own copies of vectors and matrices.

use super::prelude::*;
use super::types::count;
use crate::runtime::memory::transfers::{Direction, Memcpy, rows};
use crate::runtime::ops::copies;

/// Each side is an address, and the elements from one column to the next.
fn copy(
    call: &mut Call,
    [len, columns, size]: [Int; 3],
    sides: [(u64, Int); 2],
    stream: Option<Handle>,
) -> Result {
    let (len, columns) =
        (count("the number of rows", len)? as u64, count("the number of columns or items", columns)?);
    require(size > 0 && sides.iter().all(|&(_, step)| step > 0), "a size or step is not positive")?;
    let [from, to] = sides.map(|(address, step)| rows(address, step.saturating_mul(size) as u64));
    let extent = [len.saturating_mul(size as u64), columns as u64, 1];
    let copy = Memcpy::new(call.memory(), to, from, extent, Direction::INFERRED)?;
    copies::submit(call, copy, stream)
}

exports!(
    #[export(cublasSetVector | cublasSetVector_64, cublasGetVector | cublasGetVector_64)]
    fn vector(
        call: &mut Call,
        n: Int,
        size: Int,
        from: u64,
        from_step: Int,
        to: u64,
        to_step: Int,
    ) -> Result {
        copy_vector(call, n, size, [(from, from_step), (to, to_step)], None)
    }

    #[export(cublasSetVectorAsync | cublasSetVectorAsync_64, cublasGetVectorAsync | cublasGetVectorAsync_64)]
    fn vector_on(
        call: &mut Call,
        n: Int,
        size: Int,
        from: u64,
        from_step: Int,
        to: u64,
        to_step: Int,
        stream: Handle,
    ) -> Result {
        copy_vector(call, n, size, [(from, from_step), (to, to_step)], Some(stream))
    }

    #[export(cublasSetMatrix | cublasSetMatrix_64, cublasGetMatrix | cublasGetMatrix_64)]
    fn matrix(
        call: &mut Call,
        m: Int,
        n: Int,
        size: Int,
        from: u64,
        from_step: Int,
        to: u64,
        to_step: Int,
    ) -> Result {
        copy(call, [m, n, size], [(from, from_step), (to, to_step)], None)
    }

    #[export(cublasSetMatrixAsync | cublasSetMatrixAsync_64, cublasGetMatrixAsync | cublasGetMatrixAsync_64)]
    fn matrix_on(
        call: &mut Call,
        m: Int,
        n: Int,
        size: Int,
        from: u64,
        from_step: Int,
        to: u64,
        to_step: Int,
        stream: Handle,
    ) -> Result {
        copy(call, [m, n, size], [(from, from_step), (to, to_step)], Some(stream))
    }
);

/// One that has no gaps goes as one column, which is far quicker to check.
fn copy_vector(call: &mut Call, n: Int, size: Int, sides: [(u64, Int); 2], stream: Option<Handle>) -> Result {
    let is_dense = sides.iter().all(|&(_, step)| step == 1);
    copy(call, if is_dense { [n, 1, size] } else { [1, n, size] }, sides, stream)
}
