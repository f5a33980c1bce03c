//! `cublasLtMatmul`, and the search for its algorithms, of which there is one.

use truewarp_blas::{Activation, Bias, Epilogue};

use super::codes::{self, BATCH_POINTER_ARRAY, FILL_MODE_FULL, ORDER_ROW, pointer_mode, transpose};
use super::descriptors::{self, Descriptor, DescriptorKind, UNSET, layout, operation};
use super::prelude::*;
use super::types::{compute_type, count, data_type, factor, require_room, scale_type, transformed};

/// `cublasLtMatmulAlgo_t`. It only keeps its attributes, by their numbers.
type Algorithm = [u32; 16];
/// Their sizes.
const ALGORITHM_ATTRIBUTES: [usize; 9] = [4, 4, 4, 4, 4, 4, 4, 2, 2];
/// It does not split the sum.
const ONLY_ALGORITHM: Algorithm = [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// `cublasLtMatmulHeuristicResult_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Heuristic {
    algorithm: Algorithm,
    workspace_bytes: usize,
    status: i32,
    waves: f32,
    reserved: [i32; 4],
}

const _: () = assert!(size_of::<Heuristic>() == 96);

const FOUND: Heuristic =
    Heuristic { algorithm: ONLY_ALGORITHM, workspace_bytes: 0, status: 0, waves: 1.0, reserved: [0; 4] };

fn known(call: &mut Call, kind: DescriptorKind, handle: Handle) -> Result<Descriptor> {
    let found = Descriptor::find(call, kind, handle)?.clone();
    found.unknown().inspect(|number| call.unsupported(&format!("attribute {number} of a descriptor")));
    Ok(found)
}

/// An operand with no address yet, its shape after the operation, and the count of its batch.
fn described(
    call: &mut Call,
    name: &'static str,
    handle: Handle,
    operation: u32,
) -> Result<(Operand, [usize; 2], usize)> {
    use layout::*;
    let found = known(call, DescriptorKind::Layout, handle)?;
    let (order, mode) = (found.word(ORDER), found.word(BATCH_MODE));
    if order > ORDER_ROW || mode > BATCH_POINTER_ARRAY {
        call.unsupported("a tiled or grouped layout");
    }
    let batch =
        if mode == BATCH_POINTER_ARRAY { Batch::Pointers } else { Batch::Strided(found.get(STRIDE) as i64) };
    let columns = Operand::new(name, 0, data_type(call, found.word(TYPE))?, found.get(LEADING) as i64);
    let stored = Operand { is_row_major: order == ORDER_ROW, batch, ..columns };
    let [rows, columns] = [ROWS, COLUMNS].map(|attribute| found.get(attribute) as usize);
    require_room(&stored, [rows, columns])?;
    let shape = if operation == transpose::NONE { [rows, columns] } else { [columns, rows] };
    Ok((
        transformed(stored, operation)?,
        shape,
        count("a batch's count", (found.word(BATCHES) as i32).into())?,
    ))
}

/// The activation and the bias of a `cublasLtEpilogue_t`, and whether it is a backward pass.
fn epilogue_parts(code: u32) -> Result<(Option<Activation>, Option<Bias>, bool)> {
    use Activation::{Gelu, Relu};
    use codes::epilogue::*;
    let added = (code & BIAS != 0).then_some(Bias::Added);
    let gradient = (code & BGRAD != 0).then_some(Bias::GradientOfResult);
    Ok(match code {
        DEFAULT | BIAS => (None, added, false),
        _ if code & !(BIAS | AUX) == RELU => (Some(Relu), added, false),
        _ if code & !(BIAS | AUX) == GELU => (Some(Gelu), added, false),
        _ if code & !BGRAD == DRELU => (Some(Relu), gradient, true),
        _ if code & !BGRAD == DGELU => (Some(Gelu), gradient, true),
        BGRADA => (None, Some(Bias::GradientOfA), false),
        BGRADB => (None, Some(Bias::GradientOfB), false),
        _ => return Err(Status::InvalidValue.because(format_args!("{code} is not an epilogue"))),
    })
}

fn epilogue(call: &Call, found: &Descriptor, result: Type, rows: usize) -> Result<Epilogue> {
    use operation::*;
    let code = found.word(EPILOGUE);
    let (activation, bias, is_backward) = epilogue_parts(code)?;
    if code != codes::epilogue::DEFAULT && result.is_complex() {
        return Err(Status::NotSupported.because("complex products have no epilogues"));
    }
    let type_of = |attribute, usual| match found.word(attribute) {
        UNSET => Ok(usual),
        code => data_type(call, code),
    };
    let element = type_of(BIAS_TYPE, if result == Type::I8 { Type::F32 } else { result })?;
    let batch = Batch::Strided(found.get(BIAS_STRIDE) as i64);
    let bias =
        bias.map(|role| (role, Operand { batch, ..Operand::vector("bias", found.get(BIAS), element, 1) }));
    let mut auxiliary = None;
    if code & codes::epilogue::AUX != 0 {
        // A mask's distances count bits.
        let (element, unit, multiple) = if activation == Some(Activation::Relu) {
            (Type::Flags, 8, 128)
        } else {
            (type_of(AUXILIARY_TYPE, result)?, 1, 8)
        };
        let [leading, stride] =
            [AUXILIARY_LEADING, AUXILIARY_STRIDE].map(|attribute| found.get(attribute) as i64);
        let problem = format!(
            "the auxiliary matrix's leading dimension must be a multiple of {multiple}, and at least {rows}"
        );
        require(leading % multiple == 0 && usize::try_from(leading).is_ok_and(|it| it >= rows), &problem)?;
        let columns = Operand::new("the auxiliary matrix", found.get(AUXILIARY), element, leading / unit);
        auxiliary = Some(Operand { batch: Batch::Strided(stride / unit), ..columns });
    }
    Ok(Epilogue { bias, activation, is_backward, auxiliary })
}

/// The product that descriptors stand for, with no addresses or factors yet; the type of those; and the operation.
fn product_of(
    call: &mut Call,
    handle: Handle,
    descriptor: Handle,
    [a, b, c, d]: [Handle; 4],
) -> Result<(Product, Type, Descriptor)> {
    use operation::*;
    Blas::of(call).handles.get(handle)?;
    let found = known(call, DescriptorKind::Operation, descriptor)?;
    if found.word(FILL_MODE) != FILL_MODE_FULL {
        call.unsupported("a triangular result");
    }
    let (a, [m, k], a_count) = described(call, "A", a, found.word(ON_A))?;
    let (b, [depth, n], b_count) = described(call, "B", b, found.word(ON_B))?;
    let (c, c_shape, c_count) = described(call, "C", if c == Handle::NULL { d } else { c }, transpose::NONE)?;
    let (d, d_shape, batches) = described(call, "D", d, transpose::NONE)?;
    let shapes = format!("A is {m} by {k} and B {depth} by {n}, but C is {c_shape:?} and D {d_shape:?}");
    require(depth == k && [c_shape, d_shape] == [[m, n]; 2], &shapes)?;
    if [a_count, b_count, c_count] != [batches; 3] {
        call.unsupported("layouts whose batches differ in count");
    }
    let (compute, scale) =
        (compute_type(found.word(COMPUTE_TYPE))?, data_type(call, found.word(SCALE_TYPE))?);
    let usual = match (compute, [a.element, b.element, d.element]) {
        (Type::I32, [Type::I8, Type::I8, Type::I8]) => Type::F32,
        (_, elements) => scale_type(compute, elements)?,
    };
    if scale != usual || c.element != d.element {
        let types = format!("this product takes {usual:?} as its scale type, and one type for C and D");
        return Err(Status::NotSupported.because(types));
    }
    let (epilogue, zero) = (epilogue(call, &found, d.element, m)?, Factor::Known([0.0; 2]));
    Ok((Product { m, n, k, batches, alpha: zero, beta: zero, a, b, c, d, epilogue }, scale, found))
}

fn factors(found: &Descriptor, scale: Type, alpha: In<u8>, beta: In<u8>) -> Result<[Factor; 2]> {
    let batch = Batch::Strided(found.get(operation::ALPHA_STRIDE) as i64);
    let vector = |name, pointer: In<u8>| {
        Factor::Vector(Operand { batch, ..Operand::vector(name, pointer.address() as u64, scale, 1) })
    };
    Ok(match found.word(operation::POINTER_MODE) {
        mode @ (pointer_mode::HOST | pointer_mode::DEVICE) => {
            let is_on_device = mode == pointer_mode::DEVICE;
            [factor("alpha", alpha, scale, is_on_device)?, factor("beta", beta, scale, is_on_device)?]
        }
        pointer_mode::DEVICE_VECTOR => [vector("alpha", alpha), vector("beta", beta)],
        pointer_mode::ALPHA_DEVICE_VECTOR_BETA_ZERO => [vector("alpha", alpha), Factor::Known([0.0; 2])],
        pointer_mode::ALPHA_DEVICE_VECTOR_BETA_HOST => {
            [vector("alpha", alpha), factor("beta", beta, scale, false)?]
        }
        _ => return Err(Status::InvalidValue.because("the pointer mode is unknown")),
    })
}

fn attribute_size(number: u32) -> Result<usize> {
    ALGORITHM_ATTRIBUTES
        .get(number as usize)
        .copied()
        .ok_or_else(|| Status::InvalidValue.because("the attribute is unknown"))
}

exports! {
    #[export(cublasLtMatmul)]
    fn multiply(
        call: &mut Call, handle: Handle, descriptor: Handle,
        alpha: In<u8>, a: u64, a_layout: Handle,
        b: u64, b_layout: Handle,
        beta: In<u8>, c: u64, c_layout: Handle,
        d: u64, d_layout: Handle,
        _algorithm: usize, workspace: u64, workspace_bytes: u64, stream: Handle,
    ) -> Result {
        let (mut product, scale, found) = product_of(call, handle, descriptor, [a_layout, b_layout, c_layout, d_layout])?;
        [product.alpha, product.beta] = factors(&found, scale, alpha, beta)?;
        [product.a.address, product.b.address, product.c.address, product.d.address] = [a, b, c, d];
        super::submit(call, stream, product, (workspace, workspace_bytes))
    }

    #[export(cublasLtMatmulAlgoGetHeuristic)]
    fn heuristic(
        call: &mut Call, handle: Handle, descriptor: Handle, a: Handle, b: Handle, c: Handle, d: Handle,
        preference: Handle, wanted: i32, results: Out<Heuristic>, found: Out<i32>,
    ) -> Result {
        found.set(0).and(require(wanted > 0, "no algorithm is asked for"))?;
        Descriptor::find(call, DescriptorKind::Preference, preference)?;
        product_of(call, handle, descriptor, [a, b, c, d])?;
        results.set(FOUND).and(found.set(1))
    }

    #[export(cublasLtMatmulAlgoCheck)]
    fn check(
        call: &mut Call, handle: Handle, descriptor: Handle, a: Handle, b: Handle, c: Handle, d: Handle,
        algorithm: In<Algorithm>, result: Out<Heuristic>,
    ) -> Result {
        product_of(call, handle, descriptor, [a, b, c, d])?;
        result.set(Heuristic { algorithm: algorithm.get()?, ..FOUND })
    }

    #[export(cublasLtMatmulAlgoGetIds)]
    fn ids(
        call: &mut Call, handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32,
        wanted: i32, ids: Out<u32>, found: Out<i32>,
    ) -> Result {
        Blas::of(call).handles.get(handle).and(require(wanted > 0, "no algorithm is asked for"))?;
        ids.set(ONLY_ALGORITHM[0]).and(found.set(1))
    }

    /// A program may name one of a card's algorithms, so every id is taken.
    #[export(cublasLtMatmulAlgoInit)]
    fn initialise(
        call: &mut Call, handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32,
        id: u32, algorithm: Out<Algorithm>,
    ) -> Result {
        Blas::of(call).handles.get(handle)?;
        algorithm.set(ONLY_ALGORITHM).and(algorithm.cast().set(id))
    }

    #[export(cublasLtMatmulAlgoConfigSetAttribute)]
    fn set(_: &mut Call, algorithm: Out<u32>, number: u32, value: In<u8>, bytes: usize) -> Result {
        let value = descriptors::take(Some(attribute_size(number)?), value, bytes)?;
        algorithm.check().and_then(|()| algorithm.item(number as usize).set(value as u32))
    }

    #[export(cublasLtMatmulAlgoConfigGetAttribute)]
    fn get(_: &mut Call, algorithm: In<Algorithm>, number: u32, into: Out<u8>, room: usize, written: Out<usize>) -> Result {
        let size = attribute_size(number)?;
        descriptors::give(algorithm.get()?[number as usize].into(), size, into, room, written)
    }
}
