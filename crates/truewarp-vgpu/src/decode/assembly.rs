//! Builds a kernel from its entry and every function that it can call.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use truewarp_ptx::{Body, Function, Position};

use super::decoder::{
    Callees, Decoder, Emitter, FunctionCode, FunctionScope, KernelParameters, KernelResources, Modifiers,
    Result, SharedArrays, SharedLayout, variables,
};
use super::{instructions, lines, slots};
use crate::kernel::{
    Code, Features, Flavour, Kernel, MAX_OPERATIONS, Op, Routine, RuntimeCall, Sites, SourceFrame, Space,
};
use crate::link::{Id, Placer};
use crate::modules::{ClusterRules, KernelError};
use crate::report::Location;

/// A kernel with the functions that have been decoded so far.
struct Assembly<'a> {
    placer: Placer<'a>,
    resources: KernelResources,
    emitter: Emitter,
    routines: Vec<Routine>,
    ops: Vec<Op>,
    frames: Vec<SourceFrame>,
    frame_indices: Vec<u32>,
    local_bytes: u64,
}

pub(crate) fn decode(
    placer: Placer<'_>,
    entry: Id,
    is_profiled: bool,
) -> std::result::Result<Kernel, KernelError> {
    decode_with(placer, entry, is_profiled, SharedLayout::default())
}

fn decode_with(
    placer: Placer<'_>,
    entry: Id,
    is_profiled: bool,
    layout: SharedLayout,
) -> std::result::Result<Kernel, KernelError> {
    let (program, function) = (placer.program, placer.program.function(entry));
    let parameters = KernelParameters::lay_out(function).map_err(KernelError::Unsupported)?;
    let (required_block, max_threads) = block_limits(function).map_err(KernelError::Unsupported)?;
    let mut assembly = Assembly {
        placer,
        resources: KernelResources {
            parameters,
            shared: SharedArrays::assuming(layout),
            callees: Callees::new(entry),
            constant_variables: FxHashSet::default(),
            features: Features::default(),
        },
        emitter: Emitter::new(is_profiled),
        routines: Vec::new(),
        ops: Vec::new(),
        frames: Vec::new(),
        frame_indices: Vec::new(),
        local_bytes: 0,
    };
    while let Some(id) = assembly.resources.callees.function(assembly.routines.len()) {
        assembly.add(id, &program.function(id).parse_body()?).map_err(KernelError::Unsupported)?;
    }
    let KernelResources { parameters, shared, callees, constant_variables, features } = assembly.resources;
    // The addresses of shared arrays are constants, and are known only once all the arrays are.
    let shared = match shared.finish(features, is_profiled, program.is_debug(entry)) {
        Ok(arrays) => arrays,
        Err(layout) => return decode_with(assembly.placer, entry, is_profiled, layout),
    };
    let (constants, register_uses) = assembly.emitter.finish();
    let launches = assembly.ops.iter().any(|op| op.code == Code::Runtime(RuntimeCall::Prepare));
    let launchable = program.definitions().take_while(|_| launches).filter_map(|id| {
        let child = Some(program.function(id)).filter(|it| it.is_entry)?;
        Some((
            program.function_address(id),
            (child.name.into(), KernelParameters::lay_out(child).ok()?.bytes()),
        ))
    });
    Ok(Kernel {
        launchable: launchable.collect(),
        name: function.name.into(),
        device: program.device,
        location: assembly.frames[0].location.clone(),
        blocks_communicate: assembly.ops.iter().any(reaches_other_blocks),
        has_volatile_reads: assembly
            .ops
            .iter()
            .any(|op| matches!(op.code, Code::Load(it) if it.flavour == Flavour::Volatile)),
        clusters: cluster_rules(function),
        features,
        register_uses,
        ops: assembly.ops,
        routines: assembly.routines,
        pointable: callees.into_pointable(),
        constants,
        parameter_bytes: parameters.bytes(),
        parameters: parameters.into_spans(),
        local_bytes: assembly.local_bytes,
        constant_bytes: constant_variables.iter().filter_map(|&id| program.variable(id).bytes).sum(),
        shared,
        required_block,
        max_threads,
        sites: Sites::new(assembly.frames, assembly.frame_indices),
    })
}

impl Assembly<'_> {
    fn add(&mut self, id: Id, body: &Body<'_>) -> Result<()> {
        let (function, start) = (self.placer.program.function(id), self.ops.len());
        let (name, first_frame) = (Arc::<str>::from(function.name), self.frames.len());
        self.add_source_frames(id, &name, body);
        let ptx_file = Arc::<str>::from("<ptx>");
        let place_of = |frames: &mut Vec<SourceFrame>, location: Option<usize>, at: Position| {
            location.map(|index| first_frame + index).unwrap_or_else(|| {
                let (file, function) = (ptx_file.clone(), Some(name.clone()));
                let location = Location::new(file, at.line, at.column, function, false);
                frames.push(SourceFrame { location, caller: None });
                frames.len() - 1
            }) as u32
        };
        let own_place =
            place_of(&mut self.frames, body.locations.iter().position(|it| it.line != 0), function.position);
        let in_function = |why| format!("line {}: `{name}`: {why}", function.position.line);
        let (scope, emitter) = (FunctionScope::new(id, function, body), &mut self.emitter);
        emitter.begin_function(&body.instructions, self.placer.program.is_debug(id));
        let (registers, frame) = variables::allocate(scope, body, emitter).map_err(in_function)?;
        let first_temporary = emitter.lane_vectors();
        frame.prologue(emitter);
        let (mut starts, mut place) = (Vec::new(), own_place);
        for (index, instruction) in body.instructions.iter().enumerate() {
            starts.push(emitter.op_count() as u32);
            self.frame_indices.resize(start + emitter.op_count(), place);
            place = place_of(&mut self.frames, lines::location(body, index), instruction.position);
            let decoder = Decoder {
                index,
                modifiers: Modifiers::of(instruction),
                emitter,
                scope,
                registers: &registers,
                frame: &frame,
                kernel: &mut self.resources,
                placer: Placer {
                    placements: self.placer.placements,
                    memory: self.placer.memory,
                    ..self.placer
                },
            };
            instructions::decode(decoder, instruction).map_err(|why| {
                format!("line {}: `{}`: {why}", instruction.position.line, instruction.mnemonic())
            })?;
            check_length(start + emitter.op_count())?;
        }
        starts.push(emitter.op_count() as u32);
        emitter.clear_guard();
        frame.epilogue(emitter);
        check_length(start + emitter.op_count())?;

        let FunctionCode { mut ops, lane_vectors, outgoing_words } = emitter.end_function();
        let signature = registers.signature();
        self.frame_indices.resize(start + ops.len(), place);
        retarget(&mut ops, |instruction| starts[instruction as usize]);
        let (slots, unwritten_slots) =
            slots::assign(&mut ops, signature, first_temporary, lane_vectors).map_err(in_function)?;
        retarget(&mut ops, |pc| start as u32 + pc);
        self.ops.append(&mut ops);
        self.local_bytes += if function.is_entry { frame.local_bytes() } else { 0 };
        self.routines.push(Routine {
            start: start as u32,
            signature,
            slots,
            reach: slots + outgoing_words,
            unwritten_slots,
            stack_bytes: frame.stack_bytes(),
            frame_parts: frame.into_parts(),
        });
        Ok(())
    }

    fn add_source_frames(&mut self, id: Id, own_name: &Arc<str>, body: &Body<'_>) {
        let (program, first) = (self.placer.program, self.frames.len());
        let mut names = FxHashMap::default();
        self.frames.extend(body.locations.iter().map(|at| {
            let function = at.function_name.map_or(Some(own_name.clone()), |label| {
                names
                    .entry(label)
                    .or_insert_with(|| program.debug_string(id.unit, label).map(Arc::from))
                    .clone()
            });
            let caller = at.inlined_at.and_then(|index| lines::caller(body, index));
            let (file, inlined) = (program.file(id.unit, at.file), caller.is_some());
            let location = Location::new(file, at.line, at.column, function, inlined);
            SourceFrame { location, caller: caller.map(|index| (first + index) as u32) }
        }));
    }
}

fn check_length(operations: usize) -> Result<()> {
    if operations > MAX_OPERATIONS {
        return Err(format!("the kernel needs more than {MAX_OPERATIONS} operations"));
    }
    Ok(())
}

fn retarget(ops: &mut [Op], new_target: impl Fn(u32) -> u32) {
    for op in ops {
        if let Code::Branch(target) = &mut op.code {
            *target = new_target(*target);
        }
    }
}

fn reaches_other_blocks(op: &Op) -> bool {
    let (Code::Load(transfer) | Code::Store(transfer) | Code::Atomic(transfer, _)) = op.code else {
        return false;
    };
    transfer.scope.is_some() && matches!(transfer.space, Space::Global | Space::Generic)
}

fn block_limits(function: &Function<'_>) -> Result<(Option<[u32; 3]>, Option<u64>)> {
    let (mut required, mut most, line) = (None, None, function.position.line);
    for (name, numbers) in &function.directives {
        let shape = [0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(1));
        match *name {
            "reqntid" => required = Some(shape),
            "maxntid" => most = Some(shape.iter().fold(1u64, |all, &n| all.saturating_mul(n.into()))),
            "minnctapersm" | "maxnctapersm" | "maxnreg" | "maxclusterrank" => {}
            "explicitcluster" | "reqnctapercluster" => {}
            _ => return Err(format!("line {line}: `.{name}` is not supported")),
        }
    }
    Ok((required, most))
}

fn cluster_rules(function: &Function<'_>) -> ClusterRules {
    let mut rules = ClusterRules::default();
    for (name, numbers) in &function.directives {
        match *name {
            "explicitcluster" => rules.is_explicit = true,
            "maxclusterrank" => rules.max_blocks = numbers.first().copied(),
            "reqnctapercluster" => {
                (rules.shape, rules.is_compiled_in) =
                    ([0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(1)), true)
            }
            _ => {}
        }
    }
    rules
}
