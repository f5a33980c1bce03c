//! Capturing a stream's work in a graph.

use super::graphs::dependencies_at;
use super::prelude::*;
use crate::runtime::graphs::{EdgeData, PLAIN_EDGE};
use crate::runtime::ops::capture;
use crate::runtime::streams::captures::Mode;

const REPLACE_DEPENDENCIES: u32 = 1;

exports!(
    #[export(
        cudaStreamBeginCapture,
        cudaStreamBeginCapture_ptsz,
        cuStreamBeginCapture_v2,
        cuStreamBeginCapture_v2_ptsz
    )]
    fn begin(call: &mut Call, stream: Handle, mode: i32) -> Result {
        capture::begin(call, stream, Mode::from_code(mode)?, None)
    }

    #[export(
        cudaStreamBeginCaptureToGraph,
        cudaStreamBeginCaptureToGraph_ptsz,
        cuStreamBeginCaptureToGraph,
        cuStreamBeginCaptureToGraph_ptsz
    )]
    fn begin_into(
        call: &mut Call,
        stream: Handle,
        graph: Handle,
        after: In<Handle>,
        data: In<EdgeData>,
        count: usize,
        mode: i32,
    ) -> Result {
        capture::begin(
            call,
            stream,
            Mode::from_code(mode)?,
            Some((graph, dependencies_at(after, data, count)?)),
        )
    }

    #[export(cudaStreamEndCapture, cudaStreamEndCapture_ptsz, cuStreamEndCapture, cuStreamEndCapture_ptsz)]
    fn end(call: &mut Call, stream: Handle, graph: Out<Handle>) -> Result {
        graph.set_if_wanted(Handle::NULL)?;
        graph.set_if_wanted(capture::end(call, stream)?)
    }

    #[export(cudaThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode)]
    fn exchange_mode(call: &mut Call, mode: Out<i32>) -> Result {
        mode.set(std::mem::replace(&mut call.thread().capture_mode, Mode::from_code(mode.get()?)?) as i32)
    }

    #[export(
        cudaStreamIsCapturing,
        cudaStreamIsCapturing_ptsz,
        cuStreamIsCapturing,
        cuStreamIsCapturing_ptsz
    )]
    fn status(call: &mut Call, stream: Handle, status: Out<i32>) -> Result {
        if call.resolve_stream(stream).map(|stream| capture::blocking(call, stream))?.is_some() {
            return Err(Status::CaptureImplicit.because("a blocking stream is capturing"));
        }
        let capture = call.stream(stream)?.capturing.as_ref().map(|it| it.capture);
        let capture = capture.map(|capture| call.captures.get(capture)).transpose()?;
        status.set(capture.map_or(0, |capture| 1 + i32::from(capture.is_invalidated)))
    }

    #[export(
        cudaStreamGetCaptureInfo,
        cudaStreamGetCaptureInfo_ptsz,
        cudaStreamGetCaptureInfo_v3,
        cudaStreamGetCaptureInfo_v3_ptsz,
        cuStreamGetCaptureInfo_v3,
        cuStreamGetCaptureInfo_v3_ptsz
    )]
    fn details(
        call: &mut Call,
        stream: Handle,
        state: Out<i32>,
        id: Out<Handle>,
        graph: Out<Handle>,
        after: Out<*const Handle>,
        data: Out<*const EdgeData>,
        count: Out<usize>,
    ) -> Result {
        status(call, stream, state)?;
        let Some(capturing) = &mut call.stream(stream)?.capturing else { return Ok(()) };
        capturing.lent_edges =
            capturing.after.iter().map(|it| *capturing.early.get(it).unwrap_or(&PLAIN_EDGE)).collect();
        let capture = capturing.capture;
        after.set_if_wanted(capturing.after.as_ptr()).and(count.set_if_wanted(capturing.after.len()))?;
        data.set_if_wanted(capturing.lent_edges.as_ptr())?;
        id.set_if_wanted(capture).and(graph.set_if_wanted(call.captures.get(capture)?.graph))
    }

    #[export(
        cudaStreamGetCaptureInfo_v2,
        cudaStreamGetCaptureInfo_v2_ptsz,
        cuStreamGetCaptureInfo_v2,
        cuStreamGetCaptureInfo_v2_ptsz
    )]
    fn details_12(
        call: &mut Call,
        stream: Handle,
        state: Out<i32>,
        id: Out<Handle>,
        graph: Out<Handle>,
        after: Out<*const Handle>,
        count: Out<usize>,
    ) -> Result {
        details(call, stream, state, id, graph, after, Out::NULL, count)
    }

    #[export(
        cudaStreamGetCaptureInfo_cuda12,
        cudaStreamGetCaptureInfo_ptsz_cuda12,
        cuStreamGetCaptureInfo,
        cuStreamGetCaptureInfo_ptsz
    )]
    fn identity(call: &mut Call, stream: Handle, state: Out<i32>, id: Out<Handle>) -> Result {
        details_12(call, stream, state, id, Out::NULL, Out::NULL, Out::NULL)
    }

    #[export(
        cudaStreamUpdateCaptureDependencies,
        cudaStreamUpdateCaptureDependencies_ptsz,
        cudaStreamUpdateCaptureDependencies_v2,
        cudaStreamUpdateCaptureDependencies_v2_ptsz,
        cuStreamUpdateCaptureDependencies_v2,
        cuStreamUpdateCaptureDependencies_v2_ptsz
    )]
    fn update(
        call: &mut Call,
        stream: Handle,
        after: In<Handle>,
        data: In<EdgeData>,
        count: usize,
        flags: u32,
    ) -> Result {
        require(flags <= REPLACE_DEPENDENCIES, "a flag is unknown")?;
        let ((after, early), capturing) =
            (dependencies_at(after, data, count)?, call.stream(stream)?.capturing.clone());
        let mut capturing =
            capturing.ok_or_else(|| Status::IllegalState.because("the stream is not capturing"))?;
        let graph = call.captures.valid_graph(capturing.capture)?;
        call.graphs.check_members(graph, &after)?;
        capturing.after.retain(|_| flags != REPLACE_DEPENDENCIES);
        capturing.extend(after, early);
        call.stream(stream).map(|stream| stream.capturing = Some(capturing))
    }

    #[export(
        cudaStreamUpdateCaptureDependencies_cuda12,
        cudaStreamUpdateCaptureDependencies_ptsz_cuda12,
        cuStreamUpdateCaptureDependencies,
        cuStreamUpdateCaptureDependencies_ptsz
    )]
    fn update_12(call: &mut Call, stream: Handle, after: In<Handle>, count: usize, flags: u32) -> Result {
        update(call, stream, after, In::NULL, count, flags)
    }
);
