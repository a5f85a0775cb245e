//! From `f32` to `f64`.

use warpline::Runtime;

use crate::{Dense, DenseRef, Error, Result};

/// The elements that one task converts.
const ELEMENTS_PER_TASK: usize = 1 << 18;

impl DenseRef<'_, f32> {
    /// A copy in `f64` with the same layout, made on all of the runtime's cores.
    ///
    /// ```
    /// use warpline_linalg::{DenseRef, Layout};
    ///
    /// let a = DenseRef::new(&[0.5f32, 2.0], 1, 2, Layout::RowMajor)?;
    /// assert_eq!(a.widen(&warpline::Runtime::new()?)?.as_slice(), [0.5, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn widen(self, rt: &Runtime) -> Result<Dense<f64>> {
        let mut wide = Dense::zeros(self.rows, self.cols, self.layout)?;
        let len = self.layout.major_minor(self.rows, self.cols).1.max(1);
        let lines = ELEMENTS_PER_TASK.div_ceil(len);
        rt.scope(|scope| {
            let from = self.values.chunks(lines * self.pitch.max(1));
            for (from, to) in from.zip(wide.values.chunks_mut(lines * len)) {
                let task = scope.task(()).name("widen").cpu(move |()| {
                    for (from, to) in from.chunks(self.pitch).zip(to.chunks_mut(len)) {
                        to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
                    }
                });
                task.submit()?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(wide)
    }
}
