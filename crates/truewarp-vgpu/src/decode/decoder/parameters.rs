//! The layout of the buffer that a launch passes to a kernel.

use truewarp_ptx::{Function, StateSpace};

use super::Result;

const MAX_PARAMETER_BYTES: u64 = 32_764;

pub(crate) struct KernelParameters {
    /// The offset and size of each.
    spans: Vec<(usize, usize)>,
    bytes: usize,
}

impl KernelParameters {
    pub fn lay_out(function: &Function<'_>) -> Result<Self> {
        let (mut spans, mut end) = (Vec::new(), 0u64);
        for parameter in &function.parameters {
            let (StateSpace::Parameter, Some(bytes)) = (parameter.space, parameter.bytes) else {
                return Err(format!("`{}` is not a `.param` of known size", parameter.name));
            };
            let offset = end.next_multiple_of(parameter.align.into());
            spans.push((offset as usize, bytes as usize));
            end = offset.saturating_add(bytes);
            if end > MAX_PARAMETER_BYTES {
                return Err(format!("the parameters take more than {MAX_PARAMETER_BYTES} bytes"));
            }
        }
        Ok(Self { spans, bytes: end as usize })
    }

    pub fn offset(&self, index: usize) -> usize {
        self.spans[index].0
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn into_spans(self) -> Vec<(usize, usize)> {
        self.spans
    }
}
