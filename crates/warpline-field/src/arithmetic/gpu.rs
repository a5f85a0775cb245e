//! The pass on a GPU: a field's kernel, and its launch.

use warpline::device::{DeviceError, DeviceMut, DeviceRef, Extent, Stream};
use warpline::{CudaKernel, Launch};

use super::constants::{negated_inverse, scale};
use super::{Pass, TargetForm};

/// The threads of a block, as in `montgomery.cu`.
const THREADS: usize = 256;
/// The blocks of an undo: enough to fill a GPU, and few enough to cost nothing when there is
/// nothing to undo.
const UNDO_BLOCKS: usize = 1024;
const MAX_BLOCKS: usize = 1 << 30;
/// Values of up to this many limbs are bound by memory, and are fastest with a thread each. Longer
/// ones are bound by arithmetic, and gain from fewer blocks.
const MAX_SHORT_LIMBS: usize = 12;
const LONG_VALUES_PER_THREAD: usize = 8;

const REPORT: Extent = Extent { width: size_of::<u64>(), runs: 1 };

impl Pass {
    /// Queues the pass, which sets `report`. The first value has the position `first`.
    ///
    /// # Safety
    ///
    /// The views are valid, and nothing else uses their memory until the pass has run.
    pub unsafe fn launch<T>(
        self,
        stream: &Stream,
        elements: &DeviceMut<'_, T>,
        first: usize,
        report: &DeviceMut<'_, u64>,
    ) -> Result<(), DeviceError> {
        let count = self.values_in(elements);
        let each =
            if self.field.modulus.len() > MAX_SHORT_LIMBS { LONG_VALUES_PER_THREAD } else { 1 };
        let arguments = (elements, count, first, report, 0u64);
        // SAFETY: the caller's promise. The kernel stays within `count` values of this field.
        unsafe {
            stream.zero(REPORT.packed_at(report.ptr() as u64), REPORT)?;
            stream.launch(self.kernel(), shape(count.div_ceil(each), MAX_BLOCKS), arguments)
        }
    }

    /// Queues the pass, which does nothing unless `report` names a bad value by then.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_if<T>(
        self,
        stream: &Stream,
        elements: &DeviceMut<'_, T>,
        report: DeviceRef<'_, u64>,
    ) -> Result<(), DeviceError> {
        let count = self.values_in(elements);
        let arguments = (elements, count, 0u64, 0u64, report);
        // SAFETY: the caller's promise. The kernel stays within `count` values of this field.
        unsafe { stream.launch(self.kernel(), shape(count, UNDO_BLOCKS), arguments) }
    }

    fn values_in<T>(self, elements: &DeviceMut<'_, T>) -> usize {
        elements.len() * (size_of::<T>() / size_of_val(self.field.modulus))
    }

    pub fn kernel(self) -> &'static CudaKernel {
        self.field.kernels[self.target as usize]
            .get_or_init(|| CudaKernel::from_owned_source("montgomery", self.source()))
    }

    /// The generic kernel, and an entry that gives it this pass's constants.
    fn source(self) -> String {
        let (modulus, limbs) = (self.field.modulus, self.field.modulus.len());
        let log_r = 32 * limbs as isize;
        let log_factor = if self.target == TargetForm::Montgomery { log_r } else { -log_r };
        let list = |limbs: &[u32]| limbs.iter().map(|limb| format!("{limb:#x}u,")).collect();

        let (mut power, mut rows) = (vec![0; limbs], Vec::<String>::new());
        power[0] = 1;
        scale(&mut power, log_factor + 64, modulus);
        for _ in 0..limbs {
            rows.push(list(&power));
            scale(&mut power, 32, modulus);
        }
        format!(
            "{generic}\nENTRY({limbs}, {{{modulus}}}, {inverse:#x}u, {{{{{rows}}}}})\n",
            generic = include_str!("montgomery.cu"),
            inverse = negated_inverse(modulus) as u32,
            modulus = list(modulus),
            rows = rows.join("},\n{"),
        )
    }
}

fn shape(threads: usize, max_blocks: usize) -> Launch {
    Launch::new([threads.div_ceil(THREADS).min(max_blocks), 1, 1], [THREADS as u32, 1, 1])
}
