//! A caller with its own stream and memory captures the library's calls in a CUDA graph.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;

use libloading::Library;
use truewarp::ops::Add;
use truewarp::{Bins, Device, Error, Fault, HashSet, HyperLogLog, Order, Result, Segments, SliceMut, op};

use crate::support::properties::running;
use crate::support::{assert_same, random};

alone_on_cuda!(
    sort_and_scan_replay_with_new_data,
    table_and_sketch_replay_with_new_data,
    merges_and_selections_replay_with_new_data,
    segments_runs_and_counts_replay_with_new_data,
    scatters_replay_with_new_data,
    each_replay_has_its_own_faults,
    waiting_during_capture_is_refused
);

type Handle = *mut c_void;

const LEN: usize = 300_001;
const BYTES: usize = LEN * size_of::<u32>();

/// Calls the driver, each argument given with its C type, and asserts success.
macro_rules! driver {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($name).as_bytes());
        assert_eq!(function.expect(stringify!($name))($($argument),*), 0, stringify!($name));
    }};
}

/// Another CUDA library, which owns a stream and two arrays.
struct Caller {
    driver: Library,
    stream: Handle,
    keys: u64,
    sums: u64,
}

impl Caller {
    fn new() -> Caller {
        let (mut context, mut stream, mut keys, mut sums) = (null_mut(), null_mut(), 0, 0);
        // SAFETY: the signatures are the driver's, and each call writes one local.
        unsafe {
            let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
            let driver = Library::new(name).expect("the driver is installed");
            driver!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => i32));
            driver!(driver, cuCtxSetCurrent(context => Handle));
            driver!(driver, cuStreamCreate(&mut stream => *mut Handle, 1 => u32));
            driver!(driver, cuMemAlloc_v2(&mut keys => *mut u64, BYTES => usize));
            driver!(driver, cuMemAlloc_v2(&mut sums => *mut u64, BYTES => usize));
            Caller { driver, stream, keys, sums }
        }
    }

    /// Gives `test` a device on the caller's stream, and the work to capture, already warmed up.
    fn lend(&self, test: impl FnOnce(&Device, &mut dyn FnMut() -> Result<()>) -> Result<()>) -> Result<()> {
        self.write_keys(&random(LEN));
        // SAFETY: the stream and the arrays outlive this function, and are used on that stream alone.
        let (device, mut keys, mut sums): (_, SliceMut<u32>, SliceMut<u32>) = unsafe {
            let device = Device::from_raw_stream(0, self.stream)?;
            (device.clone(), device.borrow_raw(self.keys, LEN)?, device.borrow_raw(self.sums, LEN)?)
        };
        assert_eq!(device.raw_stream(), Some(self.stream));
        let mut work = || keys.sort().and_then(|()| keys.iter().inclusive_scan_into(Add, &mut sums));
        work()?;
        test(&device, &mut work)?;
        device.synchronize()
    }

    /// Captures `work` in the strictest mode, then replays it on new keys, calling `between` in between.
    fn capture_and_replay(
        &self,
        work: impl FnOnce() -> Result<()>,
        between: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the signatures are the driver's, and the handles are alive.
        unsafe {
            driver!(self.driver, cuStreamBeginCapture_v2(self.stream => Handle, 0 => i32));
            let queued = work();
            driver!(self.driver, cuStreamEndCapture(self.stream => Handle, &mut graph => *mut Handle));
            queued?;
            driver!(
                self.driver,
                cuGraphInstantiateWithFlags(&mut executable => *mut Handle, graph => Handle, 0 => u64)
            );
            for _ in 0..4 {
                let mut keys = random::<u32>(LEN);
                self.write_keys(&keys);
                driver!(self.driver, cuGraphLaunch(executable => Handle, self.stream => Handle));
                keys.sort();
                assert_same(&self.read(self.keys), &keys);
                assert_same(&self.read(self.sums), &running(&keys, u32::wrapping_add));
                between()?;
            }
            driver!(self.driver, cuGraphExecDestroy(executable => Handle));
            driver!(self.driver, cuGraphDestroy(graph => Handle));
        }
        Ok(())
    }

    fn write_keys(&self, keys: &[u32]) {
        assert_eq!(keys.len(), LEN);
        // SAFETY: both arrays hold `BYTES`, and the wait ends the copy while `keys` is borrowed.
        unsafe {
            driver!(
                self.driver,
                cuMemcpyHtoDAsync_v2(
                    self.keys => u64, keys.as_ptr() => *const u32, BYTES => usize, self.stream => Handle
                )
            );
            driver!(self.driver, cuStreamSynchronize(self.stream => Handle));
        }
    }

    fn read(&self, address: u64) -> Vec<u32> {
        let mut items = vec![0; LEN];
        // SAFETY: both arrays hold `BYTES`, and the first wait ends the work that writes them.
        unsafe {
            driver!(self.driver, cuStreamSynchronize(self.stream => Handle));
            let to = items.as_mut_ptr();
            driver!(self.driver, cuMemcpyDtoH_v2(to => *mut u32, address => u64, BYTES => usize));
        }
        items
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // After a failure the context may be broken, and a second panic would abort every test.
        if std::thread::panicking() {
            return;
        }
        // SAFETY: `new` made all of these, and nothing uses them any more.
        unsafe {
            driver!(self.driver, cuMemFree_v2(self.keys => u64));
            driver!(self.driver, cuMemFree_v2(self.sums => u64));
            driver!(self.driver, cuStreamDestroy_v2(self.stream => Handle));
            driver!(self.driver, cuCtxSetCurrent(null_mut() => Handle));
            driver!(self.driver, cuDevicePrimaryCtxRelease_v2(0 => i32));
        }
    }
}

fn sort_and_scan_replay_with_new_data(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, work| {
        // Neither trimming nor a longer scan on the same stream may take the graph's scratch from it.
        caller.capture_and_replay(work, || {
            device.trim()?;
            let len = 8 * LEN;
            let counted = device.repeat(1u64, len).exclusive_sum()?;
            assert!(counted.iter().equal(device.range(0..len as u64))?.get()?);
            Ok(())
        })
    })
}

fn table_and_sketch_replay_with_new_data(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, sort| {
        // SAFETY: as in `lend`. The sort has ended whenever these are read.
        let keys = unsafe { device.borrow_raw::<u32>(caller.keys, LEN)? };
        let containers = RefCell::new((HashSet::with_capacity(device, LEN)?, HyperLogLog::new(device, 14)?));
        let mut work = || {
            let (set, sketch) = &mut *containers.borrow_mut();
            sort().and_then(|()| set.clear()).and_then(|()| sketch.clear())?;
            _ = set.insert_within_capacity(&keys)?;
            _ = set.erase(keys.slice(..LEN / 2))?;
            sketch.add(&keys)
        };
        work()?;
        caller.capture_and_replay(work, || {
            let ((set, sketch), mut sorted) = (&*containers.borrow(), keys.to_vec()?);
            let last_erased = sorted[LEN / 2 - 1];
            sorted.dedup();
            assert!(sketch.estimate()?.get()?.abs_diff(sorted.len() as u64) < LEN as u64 / 20);
            sorted.retain(|&key| key > last_erased);
            let mut kept = set.keys().to_vec()?;
            kept.sort();
            assert_same(&kept, &sorted);
            Ok(())
        })
    })
}

fn merges_and_selections_replay_with_new_data(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, sort| {
        // SAFETY: as in `lend`. Everything here runs on the same stream.
        let keys = unsafe { device.borrow_raw::<u32>(caller.keys, LEN)? };
        let outputs = RefCell::new([device.zeros(LEN)?, device.zeros(LEN)?, device.zeros(100)?]);
        let mut work = || {
            let [halves, merged, least] = &mut *outputs.borrow_mut();
            keys.iter().segmented_sort_into(&device.equal_segments(2, LEN / 2), Order::Ascending, halves)?;
            halves.slice_mut(LEN / 2..)?.sort_by(Order::Ascending)?;
            halves.slice(..LEN / 2).merge_into(halves.slice(LEN / 2..), Order::Ascending, merged)?;
            keys.iter().top_k_by_key_into(op!(|key: u32| key), Order::Ascending, least)?;
            sort()
        };
        work()?;
        caller.capture_and_replay(work, || {
            let ([_, merged, least], sorted) = (&*outputs.borrow(), keys.to_vec()?);
            assert_same(&merged.to_vec()?, &sorted);
            assert_same(&least.to_vec()?, &sorted[..100]);
            Ok(())
        })
    })
}

fn segments_runs_and_counts_replay_with_new_data(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, sort| {
        // SAFETY: as in `lend`. The sort has ended whenever these are read.
        let keys = unsafe { device.borrow_raw::<u32>(caller.keys, LEN)? };
        let (bytes, bins) =
            (keys.iter().map(op!(|key: u32| key >> 24)), Bins::<f64>::even(device, 256, 0.0..=256.0)?);
        let zeros = |len| device.zeros::<u64>(len);
        let outputs =
            RefCell::new((device.zeros(256)?, zeros(257)?, zeros(256)?, zeros(256)?, device.zeros(LEN)?));
        // Each byte has one run, and three ways lead to its length.
        let mut work = || {
            let (heads, offsets, counted, summed, decoded) = &mut *outputs.borrow_mut();
            sort()?;
            bytes.histogram_into(&bins, counted)?;
            _ = bytes.run_length_encode_into(heads, &mut *offsets.slice_mut(1..)?)?;
            offsets.inclusive_scan_in_place(Add)?;
            device.repeat(1, LEN).segmented_reduce_into(
                &Segments::from_offsets(&*offsets),
                0,
                Add,
                summed,
            )?;
            heads.iter().run_length_decode_into(&*summed, decoded).map(drop)
        };
        work()?;
        caller.capture_and_replay(work, || {
            let (_, _, counted, summed, decoded) = &*outputs.borrow();
            assert_same(&summed.to_vec()?, &counted.to_vec()?);
            assert_same(&decoded.to_vec()?, &bytes.to_vec()?);
            Ok(())
        })
    })
}

fn waiting_during_capture_is_refused(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, work| {
        let mut items = device.upload(&[1u32, 2])?;
        // If a refused call left its kernel in the graph, the replays would raise this view's fault.
        let source = device.upload(&[1u32])?;
        let faulty = source.iter().gather(device.range(1..2));
        let with_waits = || {
            let waits = [
                device.synchronize(),
                items.to_vec().map(drop),
                items.copy_from_host(&[3, 4]),
                device.upload(&[5u32]).map(drop),
                faulty.to_vec().map(drop),
                faulty.clone().unique().collect().map(drop),
            ];
            for (index, result) in waits.into_iter().enumerate() {
                let Err(Error::Unsupported(message)) = result else { panic!("call {index}: {result:?}") };
                assert!(message.contains("cannot be captured"), "{message}");
            }
            work()
        };
        caller.capture_and_replay(with_waits, || device.synchronize())
    })
}

fn scatters_replay_with_new_data(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, sort| {
        // SAFETY: as in `lend`. The sort has ended whenever these are read.
        let keys = unsafe { device.borrow_raw::<u32>(caller.keys, LEN)? };
        let low_bits = |bins: usize| keys.iter().map(op!(|key: u32| key as usize % bins));
        // Integers take atomics, and floats take tables for a short output and a sort for a long one.
        let zeros = |bins| Result::Ok((device.zeros::<u32>(bins)?, device.zeros::<f32>(bins)?));
        let outputs = RefCell::new([zeros(100)?, zeros(70_000)?]);
        let mut work = || {
            sort()?;
            outputs.borrow_mut().iter_mut().try_for_each(|(counts, sums)| {
                counts.fill(0).and(sums.fill(0.0))?;
                device.repeat(1, LEN).scatter_reduce_into(low_bits(counts.len()), Add, counts)?;
                device.repeat(1.0, LEN).scatter_reduce_into(low_bits(sums.len()), Add, sums)
            })
        };
        work()?;
        caller.capture_and_replay(work, || {
            for (counts, sums) in &*outputs.borrow() {
                let mut expected = vec![0; counts.len()];
                keys.to_vec()?.into_iter().for_each(|key| expected[key as usize % counts.len()] += 1);
                assert_same(&counts.to_vec()?, &expected);
                assert_same(&sums.iter().cast::<u32>().to_vec()?, &expected);
            }
            Ok(())
        })
    })
}

fn each_replay_has_its_own_faults(_: &Device) -> Result<()> {
    let caller = Caller::new();
    caller.lend(|device, work| {
        let (values, indices) = (device.upload(&[5u32, 6])?, RefCell::new(device.upload(&[0u32, 1])?));
        let (gathered, replays) = (RefCell::new(device.zeros::<u32>(2)?), RefCell::new(0));
        let gather = || values.iter().gather(&*indices.borrow()).write_into(&mut gathered.borrow_mut());
        gather()?;
        caller.capture_and_replay(
            || work().and_then(|()| gather()),
            || {
                let was_bad = replays.replace_with(|count| *count + 1) % 2 == 1;
                if was_bad {
                    assert_fails!(device.synchronize(), Error::Fault(Fault::IndexOutOfRange { position: 1 }));
                    assert_fails!(gathered.borrow().to_vec(), Error::Fault(Fault::IndexOutOfRange { .. }));
                } else {
                    assert_eq!(gathered.borrow().to_vec()?, [5, 6]);
                }
                indices.borrow_mut().copy_from_host(&[0, if was_bad { 1 } else { 2 }])
            },
        )
    })
}
