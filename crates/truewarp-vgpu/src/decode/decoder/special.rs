//! Special registers.

use super::{Emitter, Pair, Result, SharedArrays, ZERO};
use crate::kernel::{NONE, RESERVED_SHARED_BYTES, Special};

fn has_index_below(name: &str, stem: &str, limit: u32) -> bool {
    name.strip_prefix(stem).and_then(|index| index.parse::<u32>().ok()).is_some_and(|index| index < limit)
}

pub(super) fn read(
    emitter: &mut Emitter,
    shared: &mut SharedArrays,
    name: &str,
    axis: Option<&str>,
) -> Result<Pair> {
    let unknown = || format!("`{name}` is not declared or not supported");
    let axis = axis.map(|axis| ["x", "y", "z"].iter().position(|it| *it == axis).ok_or_else(unknown));
    let mask = |below, equal, above| Special::LaneMask { below, equal, above };
    let special = match (name, axis.transpose()?.map(|axis| axis as u8)) {
        ("%tid", Some(axis)) => Special::Thread(axis),
        ("%ntid", Some(axis)) => Special::BlockSize(axis),
        ("%ctaid", Some(axis)) => Special::Block(axis),
        ("%nctaid", Some(axis)) => Special::GridSize(axis),
        ("%clusterid", Some(axis)) => Special::Cluster(axis),
        ("%nclusterid", Some(axis)) => Special::Clusters(axis),
        ("%cluster_ctaid", Some(axis)) => Special::BlockInCluster(axis),
        ("%cluster_nctaid", Some(axis)) => Special::ClusterSize(axis),
        (_, Some(_)) => return Err(unknown()),
        ("%cluster_ctarank", _) => Special::Rank,
        ("%cluster_nctarank", _) => Special::Ranks,
        ("%is_explicit_cluster", _) => Special::IsExplicitCluster,
        ("%laneid", _) => Special::Lane,
        ("%warpid", _) => Special::Warp,
        ("%nwarpid", _) => Special::WarpsPerMultiprocessor,
        ("%smid", _) => Special::Multiprocessor,
        ("%nsmid", _) => Special::Multiprocessors,
        ("%lanemask_lt", _) => mask(true, false, false),
        ("%lanemask_le", _) => mask(true, true, false),
        ("%lanemask_eq", _) => mask(false, true, false),
        ("%lanemask_ge", _) => mask(false, true, true),
        ("%lanemask_gt", _) => mask(false, false, true),
        ("%dynamic_smem_size", _) => Special::DynamicSharedBytes,
        ("%total_smem_size" | "%aggr_smem_size", _) => Special::TotalSharedBytes,
        ("%gridid", _) => return Ok(emitter.wide_special(Special::LaunchNumber)),
        ("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo", _) => {
            return Ok(emitter.wide_special(Special::Time));
        }
        ("%clock_hi" | "%globaltimer_hi", _) => return Ok([emitter.wide_special(Special::Time)[1], NONE]),
        ("%envreg1", _) => return Ok([emitter.wide_special(Special::Workspace)[1], NONE]),
        ("%envreg2", _) => return Ok([emitter.wide_special(Special::Workspace)[0], NONE]),
        ("%reserved_smem_offset_cap", _) => return Ok(emitter.constant(RESERVED_SHARED_BYTES.into())),
        ("%reserved_smem_offset_begin" | "%reserved_smem_offset_0", _) => return shared.reserved(emitter, 0),
        ("%reserved_smem_offset_1", _) => return shared.reserved(emitter, 64),
        ("%reserved_smem_offset_end", _) => return shared.reserved(emitter, RESERVED_SHARED_BYTES),
        ("%current_graph_exec", _) => return Ok(ZERO),
        _ if has_index_below(name, "%envreg", 32) => return Ok(ZERO),
        _ if has_index_below(name.trim_end_matches("_64"), "%pm", 8) => return Ok(ZERO),
        _ => return Err(unknown()),
    };
    Ok(emitter.special(special))
}
