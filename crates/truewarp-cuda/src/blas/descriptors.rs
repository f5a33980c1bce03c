//! cuBLASLt's descriptors, each a list of numbered attributes.

use std::collections::BTreeMap;

use super::prelude::*;

/// An attribute's number and size.
#[derive(Clone, Copy, PartialEq)]
pub struct Attribute(u32, usize);

pub mod layout {
    use super::Attribute;

    pub const TYPE: Attribute = Attribute(0, 4);
    pub const ORDER: Attribute = Attribute(1, 4);
    pub const ROWS: Attribute = Attribute(2, 8);
    pub const COLUMNS: Attribute = Attribute(3, 8);
    pub const LEADING: Attribute = Attribute(4, 8);
    pub const BATCHES: Attribute = Attribute(5, 4);
    pub const STRIDE: Attribute = Attribute(6, 8);
    pub const BATCH_MODE: Attribute = Attribute(8, 4);
}

pub mod operation {
    use super::Attribute;

    pub const COMPUTE_TYPE: Attribute = Attribute(0, 4);
    pub const SCALE_TYPE: Attribute = Attribute(1, 4);
    pub const POINTER_MODE: Attribute = Attribute(2, 4);
    pub const ON_A: Attribute = Attribute(3, 4);
    pub const ON_B: Attribute = Attribute(4, 4);
    pub const FILL_MODE: Attribute = Attribute(6, 4);
    pub const EPILOGUE: Attribute = Attribute(7, 4);
    pub const BIAS: Attribute = Attribute(8, 8);
    pub const BIAS_STRIDE: Attribute = Attribute(10, 8);
    pub const AUXILIARY: Attribute = Attribute(11, 8);
    pub const AUXILIARY_LEADING: Attribute = Attribute(12, 8);
    pub const AUXILIARY_STRIDE: Attribute = Attribute(13, 8);
    pub const ALPHA_STRIDE: Attribute = Attribute(14, 8);
    pub const AUXILIARY_TYPE: Attribute = Attribute(22, 4);
    pub const BIAS_TYPE: Attribute = Attribute(26, 4);
}

/// A type that has not been set.
pub const UNSET: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum DescriptorKind {
    Layout,
    Operation,
    Preference,
}

impl DescriptorKind {
    /// The attributes that a product follows, and then those that only steer how a card computes it.
    fn attributes(self) -> [&'static [Attribute]; 2] {
        use layout::*;
        use operation::*;
        match self {
            DescriptorKind::Layout => {
                [&[TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCHES, STRIDE, BATCH_MODE], &[]]
            }
            #[rustfmt::skip]
            DescriptorKind::Operation => [
                &[
                    COMPUTE_TYPE, SCALE_TYPE, POINTER_MODE, ON_A, ON_B, FILL_MODE, EPILOGUE, BIAS, BIAS_STRIDE, BIAS_TYPE,
                    AUXILIARY, AUXILIARY_LEADING, AUXILIARY_STRIDE, AUXILIARY_TYPE, ALPHA_STRIDE,
                ],
                &[Attribute(15, 4), Attribute(25, 1)],
            ],
            #[rustfmt::skip]
            DescriptorKind::Preference => [&[], &[
                Attribute(0, 4), Attribute(1, 8), Attribute(3, 4), Attribute(5, 4), Attribute(6, 4), Attribute(7, 4),
                Attribute(8, 4), Attribute(9, 4), Attribute(12, 8),
            ]],
        }
    }

    fn size_of(self, number: u32) -> Option<usize> {
        self.attributes().into_iter().flatten().find(|it| it.0 == number).map(|it| it.1)
    }
}

#[derive(Clone)]
pub struct Descriptor {
    kind: DescriptorKind,
    /// Any other attribute is 0.
    values: BTreeMap<u32, u64>,
}

impl Object for Descriptor {
    const NOUN: &str = "cuBLASLt descriptor";
    const INVALID: Status = Status::InvalidValue;
}

impl Descriptor {
    fn new(kind: DescriptorKind, values: &[(Attribute, u64)]) -> Descriptor {
        Descriptor { kind, values: values.iter().map(|&(attribute, value)| (attribute.0, value)).collect() }
    }

    fn of_layout(element: u32, rows: u64, columns: u64, leading: i64) -> Descriptor {
        use layout::*;
        let values = [
            (TYPE, element.into()),
            (ROWS, rows),
            (COLUMNS, columns),
            (LEADING, leading as u64),
            (BATCHES, 1),
        ];
        Descriptor::new(DescriptorKind::Layout, &values)
    }

    fn of_operation(compute: u32, scale: u32) -> Descriptor {
        use operation::*;
        const FULL: u32 = 2;
        let values = [
            (COMPUTE_TYPE, compute),
            (SCALE_TYPE, scale),
            (FILL_MODE, FULL),
            (EPILOGUE, 1),
            (AUXILIARY_TYPE, UNSET),
            (BIAS_TYPE, UNSET),
        ];
        Descriptor::new(
            DescriptorKind::Operation,
            &values.map(|(attribute, value)| (attribute, value.into())),
        )
    }

    /// It starts with every scheme of reduction allowed, and with operands aligned to 256 bytes.
    fn of_preference() -> Descriptor {
        let values = [(3, 7), (5, 256), (6, 256), (7, 256), (8, 256), (12, u64::MAX)];
        Descriptor { kind: DescriptorKind::Preference, values: values.into() }
    }

    pub fn find(call: &mut Call, kind: DescriptorKind, handle: Handle) -> Result<&mut Descriptor> {
        let found = Blas::of(call).descriptors.get(handle)?;
        require(found.kind == kind, "the descriptor is of another kind").map(|()| found)
    }

    pub fn get(&self, Attribute(number, _): Attribute) -> u64 {
        self.values.get(&number).copied().unwrap_or(0)
    }

    pub fn word(&self, attribute: Attribute) -> u32 {
        self.get(attribute) as u32
    }

    /// An attribute that is set and that no product here follows, such as the scale of an 8-bit float.
    pub fn unknown(&self) -> Option<u32> {
        self.values
            .iter()
            .find(|&(&number, &value)| value != 0 && self.kind.size_of(number).is_none())
            .map(|it| *it.0)
    }
}

/// The value of an attribute that should have this size, if that is known.
pub fn take(size: Option<usize>, value: In<u8>, bytes: usize) -> Result<u64> {
    require(
        size.is_none_or(|size| size == bytes) && (1..=8).contains(&bytes),
        "the size is not the attribute's",
    )?;
    let mut word = [0; 8];
    value.read(&mut word[..bytes]).map(|()| u64::from_le_bytes(word))
}

/// With no room, the program only asks for the size.
pub fn give(value: u64, size: usize, into: Out<u8>, room: usize, written: Out<usize>) -> Result {
    if room == 0 {
        return written.set(size);
    }
    require(room == size, "the size is not the attribute's")?;
    into.set_all(value.to_le_bytes().into_iter().take(size)).and(written.set_if_wanted(size))
}

fn create(call: &mut Call, handle: Out<Handle>, descriptor: Descriptor) -> Result {
    handle.check()?;
    handle.set(Blas::of(call).descriptors.add(descriptor))
}

/// A descriptor in the program's own memory is known by its address.
fn initialise(call: &mut Call, storage: Handle, descriptor: Descriptor) -> Result {
    require(storage != Handle::NULL, "the descriptor is null")?;
    Blas::of(call).descriptors.0.insert(storage, descriptor);
    Ok(())
}

exports!(
    #[export(cublasLtMatrixLayoutCreate)]
    fn create_layout(
        call: &mut Call,
        handle: Out<Handle>,
        element: u32,
        rows: u64,
        columns: u64,
        leading: i64,
    ) -> Result {
        create(call, handle, Descriptor::of_layout(element, rows, columns, leading))
    }

    #[export(cublasLtMatrixLayoutInit_internal)]
    fn initialise_layout(
        call: &mut Call,
        storage: Handle,
        _size: usize,
        element: u32,
        rows: u64,
        columns: u64,
        leading: i64,
    ) -> Result {
        initialise(call, storage, Descriptor::of_layout(element, rows, columns, leading))
    }

    #[export(cublasLtMatmulDescCreate)]
    fn create_operation(call: &mut Call, handle: Out<Handle>, compute: u32, scale: u32) -> Result {
        create(call, handle, Descriptor::of_operation(compute, scale))
    }

    #[export(cublasLtMatmulDescInit_internal)]
    fn initialise_operation(
        call: &mut Call,
        storage: Handle,
        _size: usize,
        compute: u32,
        scale: u32,
    ) -> Result {
        initialise(call, storage, Descriptor::of_operation(compute, scale))
    }

    #[export(cublasLtMatmulPreferenceCreate)]
    fn create_preference(call: &mut Call, handle: Out<Handle>) -> Result {
        create(call, handle, Descriptor::of_preference())
    }

    #[export(cublasLtMatmulPreferenceInit_internal)]
    fn initialise_preference(call: &mut Call, storage: Handle, _size: usize) -> Result {
        initialise(call, storage, Descriptor::of_preference())
    }

    #[export(cublasLtMatrixLayoutDestroy, cublasLtMatmulDescDestroy, cublasLtMatmulPreferenceDestroy)]
    fn destroy(call: &mut Call, handle: Handle) -> Result {
        if handle == Handle::NULL { Ok(()) } else { Blas::of(call).descriptors.remove(handle).map(drop) }
    }

    #[export(
        cublasLtMatrixLayoutSetAttribute = DescriptorKind::Layout,
        cublasLtMatmulDescSetAttribute = DescriptorKind::Operation,
        cublasLtMatmulPreferenceSetAttribute = DescriptorKind::Preference
    )]
    fn set(
        call: &mut Call,
        kind: DescriptorKind,
        handle: Handle,
        number: u32,
        value: In<u8>,
        bytes: usize,
    ) -> Result {
        let value = take(kind.size_of(number), value, bytes)?;
        Descriptor::find(call, kind, handle).map(|found| _ = found.values.insert(number, value))
    }

    #[export(
        cublasLtMatrixLayoutGetAttribute = DescriptorKind::Layout,
        cublasLtMatmulDescGetAttribute = DescriptorKind::Operation,
        cublasLtMatmulPreferenceGetAttribute = DescriptorKind::Preference
    )]
    fn get(
        call: &mut Call,
        kind: DescriptorKind,
        handle: Handle,
        number: u32,
        into: Out<u8>,
        room: usize,
        written: Out<usize>,
    ) -> Result {
        let Some(size) = kind.size_of(number).or((1..=8).contains(&room).then_some(room)) else {
            call.unsupported(&format!("attribute {number}"))
        };
        give(Descriptor::find(call, kind, handle)?.get(Attribute(number, size)), size, into, room, written)
    }
);
