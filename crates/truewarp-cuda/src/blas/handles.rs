//! Handles and their settings.

use super::codes::pointer_mode;
use super::prelude::*;
use crate::runtime::devices::card;
use crate::runtime::scheduler::waits;
use crate::runtime::work::routines::Workspace;

/// Major, minor and patch.
const VERSION: [i32; 3] = [13, 0, 0];
const VERSION_NUMBER: i32 = VERSION[0] * 10_000 + VERSION[1] * 100 + VERSION[2];
const WORKSPACE_ALIGNMENT: u64 = 256;

/// Only the first changes what is computed.
#[derive(Clone, Copy)]
enum Setting {
    PointerMode,
    AtomicsMode,
    MathMode,
    MultiprocessorTarget,
    EmulationStrategy,
}

/// cuBLASLt takes the handles of either library.
#[derive(Clone, Copy, Default)]
pub struct BlasContext {
    pub stream: Handle,
    pub workspace: Workspace,
    settings: [i32; 5],
}

impl Object for BlasContext {
    const NOUN: &str = "cuBLAS handle";
    const INVALID: Status = Status::NotInitialized;
}

impl BlasContext {
    pub fn has_factors_on_device(&self) -> bool {
        self.settings[Setting::PointerMode as usize] == pointer_mode::DEVICE as i32
    }
}

macro_rules! versions {
    ($($name:ident $version:expr),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            $version as usize
        }
    )*};
}

versions!(cublasLtGetVersion VERSION_NUMBER, cublasGetCudartVersion card::VERSION, cublasLtGetCudartVersion card::VERSION);

exports!(
    #[export(cublasCreate_v2, cublasLtCreate)]
    fn create(call: &mut Call, handle: Out<Handle>) -> Result {
        handle.check().and(call.context())?;
        handle.set(Blas::of(call).handles.add(BlasContext::default()))
    }

    /// It waits for the device, as is documented for both.
    #[export(cublasDestroy_v2, cublasLtDestroy)]
    fn destroy(call: &mut Call, handle: Handle) -> Result {
        Blas::of(call).handles.remove(handle)?;
        let context = call.context()?;
        waits::for_context(call, context)
    }

    #[export(cublasGetVersion_v2)]
    fn version(_: &mut Call, _handle: Handle, version: Out<i32>) -> Result {
        version.set(VERSION_NUMBER)
    }

    #[export(cublasGetProperty, cublasLtGetProperty)]
    fn property(_: &mut Call, which: u32, value: Out<i32>) -> Result {
        value.set(
            *VERSION
                .get(which as usize)
                .ok_or_else(|| Status::InvalidValue.because("the property is unknown"))?,
        )
    }

    /// It also gives up the program's workspace.
    #[export(cublasSetStream_v2)]
    fn set_stream(call: &mut Call, handle: Handle, stream: Handle) -> Result {
        let context = Blas::of(call).handles.get(handle)?;
        (context.stream, context.workspace) = (stream, (0, 0));
        Ok(())
    }

    #[export(cublasGetStream_v2)]
    fn stream(call: &mut Call, handle: Handle, stream: Out<Handle>) -> Result {
        stream.set(Blas::of(call).handles.get(handle)?.stream)
    }

    #[export(cublasSetWorkspace_v2)]
    fn set_workspace(call: &mut Call, handle: Handle, address: u64, bytes: u64) -> Result {
        let context = Blas::of(call).handles.get(handle)?;
        require(address.is_multiple_of(WORKSPACE_ALIGNMENT), "the workspace is not aligned to 256 bytes")?;
        context.workspace = (address, bytes);
        Ok(())
    }

    #[export(
        cublasSetPointerMode_v2 = Setting::PointerMode,
        cublasSetAtomicsMode = Setting::AtomicsMode,
        cublasSetMathMode = Setting::MathMode,
        cublasSetSmCountTarget = Setting::MultiprocessorTarget,
        cublasSetEmulationStrategy = Setting::EmulationStrategy
    )]
    fn set(call: &mut Call, setting: Setting, handle: Handle, value: i32) -> Result {
        let context = Blas::of(call).handles.get(handle)?;
        let most = match setting {
            Setting::PointerMode | Setting::AtomicsMode => 1,
            Setting::MathMode => 31,
            Setting::MultiprocessorTarget => i32::MAX,
            Setting::EmulationStrategy => 2,
        };
        require((0..=most).contains(&value), "the setting has no such value")?;
        context.settings[setting as usize] = value;
        Ok(())
    }

    #[export(
        cublasGetPointerMode_v2 = Setting::PointerMode,
        cublasGetAtomicsMode = Setting::AtomicsMode,
        cublasGetMathMode = Setting::MathMode,
        cublasGetSmCountTarget = Setting::MultiprocessorTarget,
        cublasGetEmulationStrategy = Setting::EmulationStrategy
    )]
    fn get(call: &mut Call, setting: Setting, handle: Handle, value: Out<i32>) -> Result {
        value.set(Blas::of(call).handles.get(handle)?.settings[setting as usize])
    }
);
