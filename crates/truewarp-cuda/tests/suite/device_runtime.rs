//! Kernels that launch kernels, or set the conditions of a graph.

use crate::harness::{Word, bug_with_twin, make, ok, run, run_each};
use crate::program::{along_x, download, launch, load, upload};

/// `append` adds a digit to a number, and launches itself with the next if that digit is even.
/// `test` launches it with 7 as a tail, and then with 2 and 5.
fn family(threads: u32) -> String {
    let launch = |digit: &str, stream: u32| {
        format!(
            "{{ .param .align 4 .b8 size[12]; .reg .b64 %k, %buffer; .reg .b32 %code; mov.u64 %k, append;
            st.param.b32 [size], {threads}; st.param.b32 [size+4], 1; st.param.b32 [size+8], 1;
            call (%buffer), __cudaCDP2GetParameterBufferV2, (%k, size, size, 0);
            st.u64 [%buffer], %a; st.u32 [%buffer+8], {digit};
            call (%code), __cudaCDP2LaunchDeviceV2, (%buffer, {stream}); }}"
        )
    };
    format!(
        ".extern .func (.param .b64 r) __cudaCDP2GetParameterBufferV2(
            .param .b64 a, .param .align 4 .b8 b[12], .param .align 4 .b8 c[12], .param .b32 d);
        .extern .func (.param .b32 r) __cudaCDP2LaunchDeviceV2(.param .b64 a, .param .b64 b);
        .entry append(.param .u64 a, .param .u32 digit) {{ .reg .b64 %a; .reg .b32 %r<3>; .reg .pred %p;
            ld.param.u64 %a, [a]; ld.param.u32 %r0, [digit];
            ld.u32 %r1, [%a]; mad.lo.u32 %r1, %r1, 10, %r0; st.u32 [%a], %r1;
            and.b32 %r2, %r0, 1; setp.ne.u32 %p, %r2, 0; @%p exit; add.u32 %r0, %r0, 1; {} }}
        .entry test(.param .u64 a) {{ .reg .b64 %a; ld.param.u64 %a, [a]; {} {} {} }}",
        launch("%r0", 0),
        launch("7", 3),
        launch("2", 0),
        launch("5", 0),
    )
}

#[test]
fn children_finish_before_their_siblings_and_tails_come_last() {
    let run = run(|| {
        let number = upload(&[0]);
        launch(load(&family(1)), 1, &[number], 0);
        assert_eq!(download(number), [2357]);
        ok!(cudaFree(number));
    });
    run.assert_clean();
    assert_eq!(run.kernels, 5);
}

#[test]
fn children_are_checked() {
    bug_with_twin("race", |fixed| {
        let number = upload(&[0]);
        launch(
            load(
                &family(if fixed { 1 } else { 2 })
                    .replace("st.u32 [%a], %r1;", "st.u32 [%a], %tid.x; exit;")
                    .replace("ld.u32 %r1, [%a];", ""),
            ),
            1,
            &[number],
            0,
        );
        ok!(cudaFree(number));
    });
}

#[test]
fn a_launch_that_would_fail_leaves_the_run_unchecked() {
    run(|| _ = launch(load(&family(0)), 1, &[upload(&[0])], 0)).assert_unchecked("a card would refuse");
}

#[test]
fn a_kernel_queues_copies_and_fills() {
    let text = ".extern .func (.param .b32 r) __cudaCDP2MemsetAsync(.param .b64 a, .param .b32 b, .param .b64 c, .param .b64 d);
        .extern .func (.param .b32 r) __cudaCDP2MemcpyAsync(
            .param .b64 a, .param .b64 b, .param .b64 c, .param .b32 d, .param .b64 e);
        .entry test(.param .u64 a, .param .u64 b) { .reg .b64 %a, %b; .reg .b32 %r;
        ld.param.u64 %a, [a]; ld.param.u64 %b, [b];
        call (%r), __cudaCDP2MemcpyAsync, (%b, %a, 8, 3, 3); call (%r), __cudaCDP2MemsetAsync, (%a, 1, 2, 0); }";
    bug_with_twin("out-of-bounds", |fixed| {
        let (from, to) = (upload(&[0, 9]), upload(if fixed { &[0, 0] } else { &[0] }));
        launch(load(text), 1, &[from, to], 0);
        assert!(!fixed || download(to) == [0x101, 9]);
        ok!(cudaFree(from); cudaFree(to));
    });
}

/// Adds to a counter, and sets the condition to whether that is under 30.
const COUNT: &str = ".extern .func cudaGraphSetConditional(.param .b64 a, .param .b32 b);
    .entry test(.param .u64 a, .param .u64 handle, .param .u32 step) { .reg .b64 %a, %h; .reg .b32 %r<2>;
    ld.param.u64 %a, [a]; ld.param.u64 %h, [handle]; ld.param.u32 %r0, [step];
    ld.u32 %r1, [%a]; add.u32 %r1, %r1, %r0; st.u32 [%a], %r1;
    set.lt.u32.u32 %r0, %r1, 30; call cudaGraphSetConditional, (%h, %r0); }";

#[test]
fn conditional_nodes_choose_and_repeat_their_bodies() {
    // The type, the bodies, the first value, and the count after two launches. Body `n` adds `7 + n`.
    let cases = [(0, 1, 0, 0), (0, 2, 5, 14), (0, 2, 0, 16), (1, 1, 1, 42), (2, 3, 2, 18), (2, 3, 3, 0)];
    let runs = run_each(cases, |(form, count, first, expected)| {
        let (kernel, counter, graph) = (load(COUNT), upload(&[0]), make!(cudaGraphCreate(0)));
        let condition = make!(cudaGraphConditionalHandleCreate(graph, first, 1));
        let mut node = [13, 0, condition, count << 32 | form, 0];
        make!(cudaGraphAddNode(graph, 0, 0, 0, &mut node));
        // SAFETY: the call has left the address of that many graphs, which last as long as the node.
        let bodies =
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance::<usize>(node[4]), count) };
        for (&body, step) in bodies.iter().zip(7..) {
            let arguments = [counter, condition, step];
            let (pointers, ones) = (arguments.each_ref(), along_x(1));
            make!(cudaGraphAddKernelNode(body, 0, 0, &[kernel, ones, ones, ones, 0, (&pointers).word(), 0]));
        }
        let plan = make!(cudaGraphInstantiate(graph, 0));
        ok!(cudaGraphDestroy(graph); cudaGraphLaunch(plan, 0); cudaGraphLaunch(plan, 0));
        assert_eq!(download(counter), [expected]);
        ok!(cudaGraphExecDestroy(plan); cudaFree(counter));
    });
    runs.iter().for_each(|run| run.assert_clean());
}
