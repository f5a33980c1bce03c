//! GEMM and GEMV in all their forms.

use Batch::{Pointers, Strided};
use Type::{Bf16, C32, C64, F16, F32, F64};

use super::codes::{compute, transpose};
use super::prelude::*;
use super::types::{compute_type, count, data_type, factor, require_room, scale_type, transformed};

/// Of the inputs, of the result, and of alpha and beta.
type Types = [Type; 3];

const S: Types = [F32; 3];
const D: Types = [F64; 3];
const C: Types = [C32; 3];
const Z: Types = [C64; 3];
const H: Types = [F16; 3];
const HSH: Types = [F16, F16, F32];
const HSS: Types = [F16, F32, F32];
const TST: Types = [Bf16, Bf16, F32];
const TSS: Types = [Bf16, F32, F32];

/// An address, the leading dimension or a vector's step, and the rest of the batch.
type Given = (u64, Int, Batch);

const ALONE: Batch = Strided(0);

/// What all forms share.
struct Arguments {
    types: Types,
    handle: Handle,
    factors: [In<u8>; 2],
    operands: [Given; 3],
    batches: Int,
}

impl Arguments {
    fn operands(&self, names: [&'static str; 3]) -> [Operand; 3] {
        [0, 1, 2].map(|index| {
            let (address, leading, batch) = self.operands[index];
            Operand { batch, ..Operand::new(names[index], address, self.types[index / 2], leading) }
        })
    }

    fn submit(&self, call: &mut Call, [m, n, k]: [usize; 3], [a, b, c]: [Operand; 3]) -> Result {
        let (context, batches) =
            (*Blas::of(call).handles.get(self.handle)?, count("the batch's count", self.batches)?);
        if [m, n, batches].contains(&0) {
            return Ok(());
        }
        let read = |name, index: usize| {
            factor(name, self.factors[index], self.types[2], context.has_factors_on_device())
        };
        let (alpha, beta, epilogue) = (read("alpha", 0)?, read("beta", 1)?, Default::default());
        let product = Product { m, n, k, batches, alpha, beta, a, b, c, d: c, epilogue };
        super::submit(call, context.stream, product, context.workspace)
    }

    fn gemm(&self, call: &mut Call, operations: [u32; 2], [m, n, k]: [Int; 3]) -> Result {
        let ([a, b, c], [m, n, k]) =
            (self.operands(["A", "B", "C"]), [count("m", m)?, count("n", n)?, count("k", k)?]);
        let (a, b) = (transformed(a, operations[0])?, transformed(b, operations[1])?);
        require_room(&a, [m, k]).and(require_room(&b, [k, n])).and(require_room(&c, [m, n]))?;
        self.submit(call, [m, n, k], [a, b, c])
    }

    fn gemv(&self, call: &mut Call, operation: u32, m: Int, n: Int) -> Result {
        let ([a, x, y], stored) = (self.operands(["A", "x", "y"]), [count("m", m)?, count("n", n)?]);
        require_room(&a, stored).and(require(x.leading != 0 && y.leading != 0, "a vector's step is 0"))?;
        let [x, y] = [x, y].map(|vector| Operand { is_row_major: true, ..vector });
        let [rows, columns] = if operation == transpose::NONE { stored } else { [stored[1], stored[0]] };
        // Unlike a GEMM, it does not even scale the result if the matrix is empty.
        self.submit(call, [rows, usize::from(columns > 0), columns], [transformed(a, operation)?, x, y])
    }
}

/// From the numbers of the compute type, and of the types of A, B and C.
fn mixed(call: &Call, compute: u32, [a, b, c]: [u32; 3]) -> Result<Types> {
    let elements = [data_type(call, a)?, data_type(call, b)?, data_type(call, c)?];
    Ok([elements[0], elements[2], scale_type(compute_type(compute)?, elements)?])
}

// One line holds an operand's arguments.
exports! {
    #[export(
        cublasSgemm_v2 | cublasSgemm_v2_64 = S, cublasDgemm_v2 | cublasDgemm_v2_64 = D, cublasHgemm | cublasHgemm_64 = H,
        cublasCgemm_v2 | cublasCgemm_v2_64 = C, cublasCgemm3m | cublasCgemm3m_64 = C,
        cublasZgemm_v2 | cublasZgemm_v2_64 = Z, cublasZgemm3m | cublasZgemm3m_64 = Z,
    )]
    fn gemm(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, lda: Int,
        b: u64, ldb: Int,
        beta: In<u8>, c: u64, ldc: Int,
    ) -> Result {
        let operands = [(a, lda, ALONE), (b, ldb, ALONE), (c, ldc, ALONE)];
        Arguments { types, handle, factors: [alpha, beta], operands, batches: 1 }.gemm(call, [on_a, on_b], [m, n, k])
    }

    #[export(
        cublasSgemmBatched | cublasSgemmBatched_64 = S, cublasDgemmBatched | cublasDgemmBatched_64 = D,
        cublasHgemmBatched | cublasHgemmBatched_64 = H, cublasZgemmBatched | cublasZgemmBatched_64 = Z,
        cublasCgemmBatched | cublasCgemmBatched_64 = C, cublasCgemm3mBatched | cublasCgemm3mBatched_64 = C,
    )]
    fn gemm_batched(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, lda: Int,
        b: u64, ldb: Int,
        beta: In<u8>, c: u64, ldc: Int,
        batches: Int,
    ) -> Result {
        let operands = [(a, lda, Pointers), (b, ldb, Pointers), (c, ldc, Pointers)];
        Arguments { types, handle, factors: [alpha, beta], operands, batches }.gemm(call, [on_a, on_b], [m, n, k])
    }

    #[export(
        cublasSgemmStridedBatched | cublasSgemmStridedBatched_64 = S, cublasDgemmStridedBatched | cublasDgemmStridedBatched_64 = D,
        cublasHgemmStridedBatched | cublasHgemmStridedBatched_64 = H, cublasZgemmStridedBatched | cublasZgemmStridedBatched_64 = Z,
        cublasCgemmStridedBatched | cublasCgemmStridedBatched_64 = C,
        cublasCgemm3mStridedBatched | cublasCgemm3mStridedBatched_64 = C,
    )]
    fn gemm_strided(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, lda: Int, stride_a: i64,
        b: u64, ldb: Int, stride_b: i64,
        beta: In<u8>, c: u64, ldc: Int, stride_c: i64,
        batches: Int,
    ) -> Result {
        let operands = [(a, lda, Strided(stride_a)), (b, ldb, Strided(stride_b)), (c, ldc, Strided(stride_c))];
        Arguments { types, handle, factors: [alpha, beta], operands, batches }.gemm(call, [on_a, on_b], [m, n, k])
    }

    #[export(cublasSgemmEx | cublasSgemmEx_64, cublasCgemmEx | cublasCgemmEx_64, cublasCgemm3mEx | cublasCgemm3mEx_64)]
    fn gemm_in_f32(
        call: &mut Call, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, a_type: u32, lda: Int,
        b: u64, b_type: u32, ldb: Int,
        beta: In<u8>, c: u64, c_type: u32, ldc: Int,
    ) -> Result {
        let types = mixed(call, compute::F32, [a_type, b_type, c_type])?;
        if types[2].is_complex() != call.name.starts_with("cublasC") {
            return Err(Status::NotSupported.because("the function is not for such elements"));
        }
        gemm(call, types, handle, on_a, on_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
    }

    /// Every algorithm gives the same result.
    #[export(cublasGemmEx | cublasGemmEx_64)]
    fn gemm_mixed(
        call: &mut Call, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, a_type: u32, lda: Int,
        b: u64, b_type: u32, ldb: Int,
        beta: In<u8>, c: u64, c_type: u32, ldc: Int,
        compute: u32, _algorithm: i32,
    ) -> Result {
        let types = mixed(call, compute, [a_type, b_type, c_type])?;
        gemm(call, types, handle, on_a, on_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
    }

    #[export(cublasGemmBatchedEx | cublasGemmBatchedEx_64)]
    fn gemm_batched_mixed(
        call: &mut Call, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, a_type: u32, lda: Int,
        b: u64, b_type: u32, ldb: Int,
        beta: In<u8>, c: u64, c_type: u32, ldc: Int,
        batches: Int, compute: u32, _algorithm: i32,
    ) -> Result {
        let types = mixed(call, compute, [a_type, b_type, c_type])?;
        gemm_batched(call, types, handle, on_a, on_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, batches)
    }

    #[export(cublasGemmStridedBatchedEx | cublasGemmStridedBatchedEx_64)]
    fn gemm_strided_mixed(
        call: &mut Call, handle: Handle, on_a: u32, on_b: u32, m: Int, n: Int, k: Int,
        alpha: In<u8>, a: u64, a_type: u32, lda: Int, stride_a: i64,
        b: u64, b_type: u32, ldb: Int, stride_b: i64,
        beta: In<u8>, c: u64, c_type: u32, ldc: Int, stride_c: i64,
        batches: Int, compute: u32, _algorithm: i32,
    ) -> Result {
        let types = mixed(call, compute, [a_type, b_type, c_type])?;
        gemm_strided(
            call, types, handle, on_a, on_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, batches,
        )
    }

    #[export(
        cublasSgemv_v2 | cublasSgemv_v2_64 = S, cublasDgemv_v2 | cublasDgemv_v2_64 = D,
        cublasCgemv_v2 | cublasCgemv_v2_64 = C, cublasZgemv_v2 | cublasZgemv_v2_64 = Z,
    )]
    fn gemv(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, m: Int, n: Int,
        alpha: In<u8>, a: u64, lda: Int,
        x: u64, x_step: Int,
        beta: In<u8>, y: u64, y_step: Int,
    ) -> Result {
        gemv_strided(call, types, handle, on_a, m, n, alpha, a, lda, 0, x, x_step, 0, beta, y, y_step, 0, 1)
    }

    #[export(
        cublasSgemvBatched | cublasSgemvBatched_64 = S, cublasDgemvBatched | cublasDgemvBatched_64 = D,
        cublasCgemvBatched | cublasCgemvBatched_64 = C, cublasZgemvBatched | cublasZgemvBatched_64 = Z,
        cublasHSHgemvBatched | cublasHSHgemvBatched_64 = HSH, cublasHSSgemvBatched | cublasHSSgemvBatched_64 = HSS,
        cublasTSTgemvBatched | cublasTSTgemvBatched_64 = TST, cublasTSSgemvBatched | cublasTSSgemvBatched_64 = TSS,
    )]
    fn gemv_batched(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, m: Int, n: Int,
        alpha: In<u8>, a: u64, lda: Int,
        x: u64, x_step: Int,
        beta: In<u8>, y: u64, y_step: Int,
        batches: Int,
    ) -> Result {
        let operands = [(a, lda, Pointers), (x, x_step, Pointers), (y, y_step, Pointers)];
        Arguments { types, handle, factors: [alpha, beta], operands, batches }.gemv(call, on_a, m, n)
    }

    #[export(
        cublasSgemvStridedBatched | cublasSgemvStridedBatched_64 = S, cublasDgemvStridedBatched | cublasDgemvStridedBatched_64 = D,
        cublasCgemvStridedBatched | cublasCgemvStridedBatched_64 = C, cublasZgemvStridedBatched | cublasZgemvStridedBatched_64 = Z,
        cublasHSHgemvStridedBatched | cublasHSHgemvStridedBatched_64 = HSH,
        cublasHSSgemvStridedBatched | cublasHSSgemvStridedBatched_64 = HSS,
        cublasTSTgemvStridedBatched | cublasTSTgemvStridedBatched_64 = TST,
        cublasTSSgemvStridedBatched | cublasTSSgemvStridedBatched_64 = TSS,
    )]
    fn gemv_strided(
        call: &mut Call, types: Types, handle: Handle, on_a: u32, m: Int, n: Int,
        alpha: In<u8>, a: u64, lda: Int, stride_a: i64,
        x: u64, x_step: Int, stride_x: i64,
        beta: In<u8>, y: u64, y_step: Int, stride_y: i64,
        batches: Int,
    ) -> Result {
        let operands = [(a, lda, Strided(stride_a)), (x, x_step, Strided(stride_x)), (y, y_step, Strided(stride_y))];
        Arguments { types, handle, factors: [alpha, beta], operands, batches }.gemv(call, on_a, m, n)
    }
}
