//! The tasks that factor a block column and apply its reflectors.

use warpline::{Data, Place};

use super::householder;
use crate::kernels::cpu::{input, output};
use crate::kernels::operation::Form;
use crate::stack::device::{Queue, cusolver, cusolver_x, data_type, letter};
use crate::{Result, Scalar, Stack};

/// A block column that is factored from row `top` down.
pub(super) struct Reflectors<T: 'static> {
    panel: Stack<'static, T>,
    pub top: usize,
    taus: Data<'static, T>,
}

impl<T: Scalar> Reflectors<T> {
    /// Submits the factorisation.
    #[inline(never)]
    pub fn new(panel: &Stack<'static, T>, top: usize) -> Result<Self> {
        let (rt, (rows, cols)) = (panel.runtime(), panel.shape());
        let (taus, info) = (rt.zeros::<T>(cols.min(rows - top))?, rt.zeros::<i32>(1)?);
        let task = rt.task((panel.region.update(), taus.write(), info.write())).name("geqrf");
        let task = task.place(panel.home).priority((panel.home == Place::Cpu).into());
        let task = task.cpu(move |(a, taus, _)| {
            householder::factor(output(a, false).split_at_row_mut(top).1, taus);
        });
        let task = task.gpu(move |gpu, (a, taus, info)| {
            let (mut queue, kind) = (Queue::<T>::new(gpu, 0, 0), data_type::<T>());
            let (m, n, pitch) = ((rows - top) as i64, cols as i64, a.pitch() as i64);
            let a = a.ptr().wrapping_add(top);
            cusolver_x!(queue, "geqrf"(m, n, kind, a, pitch, kind, taus.ptr(), kind), info.ptr());
            Ok(())
        });
        task.submit()?;
        Ok(Self { panel: panel.clone(), top, taus })
    }

    /// Submits `c = Q c`, or `Qᴴ c`, for another block column.
    #[inline(never)]
    pub fn apply(&self, adjoint: bool, c: &Stack<'static, T>) -> Result<()> {
        let (rt, top, (rows, cols)) = (c.runtime(), self.top, c.shape());
        let info = rt.zeros::<i32>(1)?;
        let accesses =
            (self.panel.region.read(), self.taus.read(), c.region.update(), info.write());
        let task = rt.task(accesses).name("ormqr").place(c.home).cpu(move |(v, taus, c, _)| {
            let (v, c) = (input(v, Form::PLAIN).values, output(c, false));
            householder::apply(v.split_at_row(top).1, taus, adjoint, c.split_at_row_mut(top).1);
        });
        let task = task.gpu(move |gpu, (v, taus, c, info)| {
            const LEFT: i32 = 0;
            let (queue, int) = (Queue::<T>::new(gpu, 0, 0), i32::try_from);
            let prefix = &format!("{}{}", letter::<T>(), if T::IS_COMPLEX { "un" } else { "or" });
            let op = i32::from(adjoint) * (1 + i32::from(T::IS_COMPLEX));
            let (m, n, k) = (int(rows - top)?, int(cols)?, int(taus.len())?);
            let (ldv, ldc, mut len) = (int(v.pitch())?, int(c.pitch())?, 0i32);
            let (v, tau, c) = (v.ptr().wrapping_add(top), taus.ptr(), c.ptr().wrapping_add(top));
            cusolver!(
                queue,
                prefix,
                "mqr_bufferSize",
                LEFT,
                op,
                m,
                n,
                k,
                v,
                ldv,
                tau,
                c,
                ldc,
                &raw mut len
            );
            let work = queue.gpu.workspace(usize::try_from(len)? * size_of::<T>())?;
            cusolver!(
                queue,
                prefix,
                "mqr",
                LEFT,
                op,
                m,
                n,
                k,
                v,
                ldv,
                tau,
                c,
                ldc,
                work,
                len,
                info.ptr()
            );
            Ok(())
        });
        Ok(task.submit()?)
    }
}
