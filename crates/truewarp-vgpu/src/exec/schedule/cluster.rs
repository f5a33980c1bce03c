//! The blocks of a cluster that can reach one another's shared memory.
//!
//! All of that memory, and what the checks know of it, is one object. A block takes it in place of its own while it
//! runs, so a peer's array is only one more array, and no access needs a path of its own. Such blocks therefore
//! never run ahead.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::block::Block;
use crate::address::layout::ARRAYS_PER_RANK;
use crate::checks::seam::ClusterChecks;
use crate::exec::state::Run;
use crate::memory::{Region, SharedMemory};

pub(in crate::exec) struct ClusterState {
    shared: SharedMemory,
    checks: ClusterChecks,
}

impl Block {
    /// Starts the blocks of one cluster.
    pub fn start_cluster(run: &mut Run<'_>, indices: Range<u32>) -> SmallVec<[Block; 1]> {
        let mut blocks: SmallVec<[_; 1]> = indices.map(|index| Block::start(run, index)).collect();
        if run.launch.has_peers() {
            let mut shared = SharedMemory::default();
            for (rank, block) in blocks.iter_mut().enumerate() {
                shared.arrays.resize_with(rank * ARRAYS_PER_RANK, || Region::new(0));
                shared.arrays.append(&mut block.state.shared.arrays);
            }
            let cluster_state =
                Arc::new(Mutex::new(ClusterState { shared, checks: blocks[0].state.checks.found_cluster() }));
            blocks.iter_mut().for_each(|block| block.cluster_state = Some(cluster_state.clone()));
        }
        blocks
    }

    /// Calls `body` with the cluster's shared memory in place of the block's own.
    #[inline(always)]
    pub fn in_cluster<R>(&mut self, body: impl FnOnce(&mut Block) -> R) -> R {
        self.exchange();
        let result = body(self);
        self.exchange();
        result
    }

    fn exchange(&mut self) {
        if let Some(cluster_state) = &self.cluster_state {
            let cluster_state = &mut *cluster_state.lock();
            std::mem::swap(&mut self.state.shared, &mut cluster_state.shared);
            self.state.checks.exchange(&mut cluster_state.checks);
        }
    }

    /// As `BlockChecks::miscounted_bytes`, wherever the state is.
    pub fn miscounted_bytes(&self) -> Option<i64> {
        self.state
            .checks
            .miscounted_bytes()
            .or_else(|| self.cluster_state.as_ref()?.lock().checks.miscounted_bytes())
    }
}
