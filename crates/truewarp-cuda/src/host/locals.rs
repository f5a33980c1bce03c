//! Where GCC's debugging information (DWARF) puts a function's variables in its frame.
//!
//! A temporary has no entry there, and may share its place with a smaller variable. So leaving a variable proves a bug only
//! where the compiler shares no such places. Elsewhere the proof is reaching the start of another variable, since all that
//! share a place start together.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian, Operation, UnitOffset};
use object::{Object, ObjectSection};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::UnitRef<'a, Reader<'a>>;
type DebugEntry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// Of typedefs, qualifiers and arrays within one another.
const MAX_TYPE_DEPTH: u32 = 64;

pub struct Local {
    pub name: String,
    /// Offsets from the frame's base. Empty if the size is unknown.
    pub bytes: Range<i64>,
    is_in_scope: bool,
    /// An optimised scalar may be described by where its value happens to be, such as in a temporary's field.
    owns_its_place: bool,
}

/// The variables of a function, as of one of its calls.
pub struct Locals {
    all: Vec<Local>,
    shares_places: bool,
}

impl Locals {
    /// The variable that an access at this offset starts in, if it is sure to leave it.
    pub fn overrun(&self, offset: i64, bytes: u64) -> Option<&Local> {
        let candidates = || self.all.iter().filter(|it| self.shares_places || it.is_in_scope);
        let holder = candidates().filter(|it| it.bytes.contains(&offset)).max_by_key(|it| it.bytes.end)?;
        let is_unsure = candidates().any(|it| it.bytes.is_empty() && it.bytes.start == holder.bytes.start);
        let limit = match self.shares_places || is_unsure {
            true => {
                let places = self.all.iter().filter(|it| it.owns_its_place).map(|it| it.bytes.start);
                places.filter(|&start| start >= holder.bytes.end).min()?
            }
            false => holder.bytes.end,
        };
        (bytes > (limit - offset) as u64).then_some(holder)
    }
}

/// What has been read of one file.
#[derive(Default)]
pub struct Functions {
    /// By the address of a call.
    known: BTreeMap<u64, Option<Locals>>,
    /// The code of each compilation unit, and of the functions in those that have been needed.
    units: Option<Vec<(Range<u64>, gimli::DebugInfoOffset)>>,
    functions: BTreeMap<gimli::DebugInfoOffset, Vec<(Range<u64>, UnitOffset)>>,
}

impl Functions {
    pub fn locals_at(&mut self, file: &[u8], call: u64) -> Option<&Locals> {
        if !self.known.contains_key(&call) {
            let locals = self.read(file, call);
            self.known.insert(call, locals);
        }
        self.known[&call].as_ref()
    }

    fn read(&mut self, file: &[u8], call: u64) -> Option<Locals> {
        let elf = object::File::parse(file).ok()?;
        let section = |id: gimli::SectionId| {
            let section =
                elf.section_by_name(id.name()).map(|it| it.compressed_data()).transpose().map_err(drop)?;
            let plain = section.filter(|it| it.format == object::CompressionFormat::None);
            Ok::<_, ()>(Reader::new(plain.map_or(&[], |it| it.data), LittleEndian))
        };
        let dwarf = gimli::Dwarf::load(section).ok()?;
        let offset = holding(self.units.get_or_insert_with(|| units(&dwarf).unwrap_or_default()), call)?;
        let unit = dwarf.unit(dwarf.unit_header(offset).ok()?).ok()?;
        let unit = unit.unit_ref(&dwarf);
        let producer = text(unit, &unit.entry(unit.header.root_offset()).ok()?, gimli::DW_AT_producer)?;
        producer.starts_with("GNU C").then_some(())?;
        let functions = self.functions.entry(offset).or_insert_with(|| functions(unit).unwrap_or_default());
        let mut tree = unit.entries_tree(Some(holding(functions, call)?)).ok()?;
        let function = tree.root().ok()?;
        matches!(location(unit, function.entry(), gimli::DW_AT_frame_base)?, Operation::CallFrameCFA)
            .then_some(())?;

        let last = |prefix: &str| producer.split(' ').rfind(|option| option.starts_with(prefix));
        let is_optimised = last("-O").is_some_and(|level| level != "-O0");
        let is_protected = last("-fstack-protector").is_some() || last("-fhardened").is_some();
        let shares_places =
            (is_optimised || is_protected) && last("-fstack-reuse") != Some("-fstack-reuse=none");
        let mut all = Vec::new();
        Scopes { unit, call, is_optimised }.gather(function, true, &mut all).ok()?;
        Some(Locals { all, shares_places })
    }
}

/// The linker leaves the code that it drops at address 0.
fn holding<T: Copy>(ranges: &[(Range<u64>, T)], address: u64) -> Option<T> {
    ranges.iter().find(|(range, _)| range.start > 1 && range.contains(&address)).map(|&(_, it)| it)
}

fn code_of<'a>(unit: Unit<'a>, entry: &DebugEntry<'a>) -> gimli::Result<Vec<Range<u64>>> {
    let (mut ranges, mut all) = (unit.die_ranges(entry)?, Vec::new());
    while let Some(range) = ranges.next()? {
        all.push(range.begin..range.end);
    }
    Ok(all)
}

fn units(dwarf: &gimli::Dwarf<Reader<'_>>) -> gimli::Result<Vec<(Range<u64>, gimli::DebugInfoOffset)>> {
    let (mut headers, mut all) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        let (unit, offset) = (dwarf.unit(header)?, header.debug_info_offset());
        let code = code_of(unit.unit_ref(dwarf), &unit.entry(header.root_offset())?)?;
        all.extend(code.into_iter().filter_map(|range| Some((range, offset?))));
    }
    Ok(all)
}

fn functions(unit: Unit<'_>) -> gimli::Result<Vec<(Range<u64>, UnitOffset)>> {
    let (mut entries, mut all) = (unit.entries_raw(None)?, Vec::new());
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        if abbreviation.tag() == gimli::DW_TAG_subprogram
            && abbreviation.attributes().iter().any(|it| it.name() == gimli::DW_AT_frame_base)
        {
            all.extend(code_of(unit, &unit.entry(offset)?)?.into_iter().map(|range| (range, offset)));
        }
    }
    Ok(all)
}

struct Scopes<'a> {
    unit: Unit<'a>,
    call: u64,
    is_optimised: bool,
}

impl<'a> Scopes<'a> {
    fn gather(
        &self,
        scope: gimli::EntriesTreeNode<'_, '_, Reader<'a>>,
        is_in_scope: bool,
        into: &mut Vec<Local>,
    ) -> gimli::Result<()> {
        let mut children = scope.children();
        while let Some(child) = children.next()? {
            match child.entry().tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    into.extend(self.local(child.entry(), is_in_scope));
                }
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    let has_call =
                        code_of(self.unit, child.entry())?.iter().any(|it| it.contains(&self.call));
                    self.gather(child, is_in_scope && has_call, into)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn local(&self, entry: &DebugEntry<'a>, is_in_scope: bool) -> Option<Local> {
        let unit = self.unit;
        let Operation::FrameOffset { offset } = location(unit, entry, gimli::DW_AT_location)? else {
            return None;
        };
        let origin = referenced(unit, entry, gimli::DW_AT_abstract_origin);
        let declared = origin.as_ref().unwrap_or(entry);
        let (size, is_aggregate) = type_of(unit, declared, MAX_TYPE_DEPTH).unwrap_or((0, true));
        let owns_its_place = !self.is_optimised || is_aggregate && entry.tag() == gimli::DW_TAG_variable;
        Some(Local {
            name: text(unit, declared, gimli::DW_AT_name).unwrap_or_default(),
            bytes: offset..offset.checked_add_unsigned(size)?,
            is_in_scope: is_in_scope && owns_its_place,
            owns_its_place,
        })
    }
}

fn text<'a>(unit: Unit<'a>, entry: &DebugEntry<'a>, attribute: gimli::DwAt) -> Option<String> {
    Some(unit.attr_string(entry.attr_value(attribute)?).ok()?.to_string_lossy().into_owned())
}

fn referenced<'a>(unit: Unit<'a>, entry: &DebugEntry<'a>, attribute: gimli::DwAt) -> Option<DebugEntry<'a>> {
    let AttributeValue::UnitRef(offset) = entry.attr_value(attribute)? else { return None };
    unit.entry(offset).ok()
}

/// A location that is one operation, and holds throughout its scope.
fn location<'a>(
    unit: Unit<'a>,
    entry: &DebugEntry<'a>,
    attribute: gimli::DwAt,
) -> Option<Operation<Reader<'a>>> {
    let mut operations = entry.attr_value(attribute)?.exprloc_value()?.operations(unit.encoding());
    operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
}

/// The size of an entry's type, and whether that is an array or a struct.
fn type_of<'a>(unit: Unit<'a>, entry: &DebugEntry<'a>, depth: u32) -> Option<(u64, bool)> {
    let found = referenced(unit, entry, gimli::DW_AT_type)?;
    let inner = || type_of(unit, &found, depth.checked_sub(1)?);
    let size = || found.attr_value(gimli::DW_AT_byte_size)?.udata_value();
    match found.tag() {
        gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_restrict_type => inner(),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
            Some((size()?, true))
        }
        gimli::DW_TAG_array_type => {
            let (mut bytes, mut tree) = (inner()?.0, unit.entries_tree(Some(found.offset())).ok()?);
            let mut dimensions = tree.root().ok()?.children();
            while let Some(dimension) = dimensions.next().ok()? {
                let last = dimension.entry().attr_value(gimli::DW_AT_upper_bound)?.udata_value()?;
                bytes = bytes.checked_mul(last.checked_add(1)?)?;
            }
            Some((bytes, true))
        }
        _ => Some((size()?, false)),
    }
}
