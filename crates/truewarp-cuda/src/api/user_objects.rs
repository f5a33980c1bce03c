//! User objects, and the references that graphs hold to them.

use super::prelude::*;
use super::streams::callback;
use crate::runtime::ops::graphs;
use crate::runtime::work::{Callback, HostFunction};

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

fn check_count(count: u32) -> Result {
    require((1..=i32::MAX as u32).contains(&count), "the count of references is zero or too large")
}

exports!(
    #[export(cudaUserObjectCreate, cuUserObjectCreate)]
    fn create(
        call: &mut Call,
        object: Out<Handle>,
        data: usize,
        destructor: Option<HostFunction>,
        count: u32,
        flags: u32,
    ) -> Result {
        call.check_initialised().and(object.check()).and(check_count(count))?;
        require(flags == NO_DESTRUCTOR_SYNC, "the flags must be `cudaUserObjectNoDestructorSync`")?;
        object.set(call.graphs.user_objects.create(Callback::Plain(callback(destructor)?, data), count))
    }

    #[export(cudaUserObjectRetain, cuUserObjectRetain)]
    fn retain(call: &mut Call, object: Handle, count: u32) -> Result {
        check_count(count).and_then(|()| call.graphs.user_objects.retain(object, count))
    }

    #[export(cudaUserObjectRelease, cuUserObjectRelease)]
    fn release(call: &mut Call, object: Handle, count: u32) -> Result {
        check_count(count).and_then(|()| graphs::release_object(call, object, count, None))
    }

    #[export(cudaGraphRetainUserObject, cuGraphRetainUserObject)]
    fn retain_in_graph(call: &mut Call, graph: Handle, object: Handle, count: u32, flags: u32) -> Result {
        call.graphs
            .table
            .get(graph)
            .and(check_count(count))
            .and(require(flags <= MOVE, "a flag is unknown"))?;
        call.graphs.user_objects.retain(object, if flags == MOVE { 0 } else { count })?;
        let held = call.graphs.table.get(graph)?.objects.entry(object).or_default();
        *held = held.saturating_add(count);
        Ok(())
    }

    #[export(cudaGraphReleaseUserObject, cuGraphReleaseUserObject)]
    fn release_from_graph(call: &mut Call, graph: Handle, object: Handle, count: u32) -> Result {
        let objects = &mut check_count(count).and(call.graphs.table.get(graph))?.objects;
        let left = objects.get(&object).and_then(|held| held.checked_sub(count));
        match left
            .ok_or_else(|| Status::InvalidValue.because("the graph does not hold that many references"))?
        {
            0 => objects.remove(&object),
            left => objects.insert(object, left),
        };
        graphs::release_object(call, object, count, None)
    }
);
