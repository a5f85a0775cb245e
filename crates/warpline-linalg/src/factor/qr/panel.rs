//! The tasks that factor a block column and apply its reflectors.

use warpline::{Data, Place, Runtime};

use super::householder;
use crate::kernels::cpu::{input, output};
use crate::kernels::operation::Form;
use crate::stack::batch::workspace;
use crate::stack::cusolver::{cusolver, cusolver_x, data_type};
use crate::stack::device::{DeviceStack, Queue};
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

    /// The bytes of workspace that [`apply`](Self::apply) asks for on a device, for panels of this shape.
    pub fn workspace(rt: &Runtime, place: Place, (rows, cols): (usize, usize)) -> Result<usize> {
        let panel =
            |cols| DeviceStack { count: 1, rows, cols, ..DeviceStack::default() }.at(0, rows);
        let (v, c) = (panel(cols.min(rows)), panel(cols));
        workspace::<T>(rt, place, &|queue| queue.reflect((v, 0), true, c, 0))
    }

    /// Submits `c = Q c`, or `Qᴴ c`, for another block column.
    #[inline(never)]
    pub fn apply(&self, adjoint: bool, c: &Stack<'static, T>, workspace: usize) -> Result<()> {
        let (rt, top, (rows, cols)) = (c.runtime(), self.top, c.shape());
        let (info, workspace) = (rt.zeros::<i32>(1)?, rt.zeros::<u8>(workspace)?);
        let scratch = (info.write(), workspace.write());
        let accesses = (self.panel.region.read(), self.taus.read(), c.region.update(), scratch);
        let task = rt.task(accesses).name("ormqr").place(c.home).cpu(move |(v, taus, c, _)| {
            let (v, c) = (input(v, Form::PLAIN).values, output(c, false));
            householder::apply(v.split_at_row(top).1, taus, adjoint, c.split_at_row_mut(top).1);
        });
        let task = task.gpu(move |gpu, (v, taus, c, (info, workspace))| {
            let below = |address: u64, pitch, cols| {
                let whole = DeviceStack { count: 1, rows, cols, ..DeviceStack::default() };
                whole.at(address, pitch).block::<T>(top..rows, 0..cols)
            };
            let v = (below(v.ptr() as u64, v.pitch(), taus.len()), taus.ptr() as u64);
            let c = below(c.ptr() as u64, c.pitch(), cols);
            let mut queue = Queue::<T>::new(gpu, workspace.ptr() as u64, workspace.len());
            queue.reflect(v, adjoint, c, info.ptr() as u64)
        });
        Ok(task.submit()?)
    }
}
