//! What taped and folded samples have in common, wherever a pass over them runs.

mod loss;
mod selection;
mod split;

use bytemuck::{Pod, Zeroable};
use warpline::{Data, Runtime};

pub use self::loss::{Label, Loss};
pub use self::selection::{Part, Selection, key_of};
pub use self::split::Split;
use crate::model::Key;

/// The passes that one thread makes over samples.
pub trait Samples: Send + Sync {
    /// The samples in a unit.
    fn unit(&self) -> usize;

    fn units(&self, part: Part) -> usize;

    /// Adds to `sums`.
    fn sum(&self, selection: &Selection, weights: &[f64], sums: Sums<'_>);

    /// Calls `visit` for each sample that has any weight.
    fn jacobian(&self, selection: &Selection, weights: &[f64], visit: VisitJacobian<'_>);

    /// Calls `visit` for each sample of a selection of the held-out ones: its
    /// [place](Split::holdout_index), and its loss and weight.
    fn holdout_losses(&self, selection: &Selection, weights: &[f64], visit: VisitHoldout<'_>);

    /// Marks the weights that a sample's model reads, whether or not they change its prediction.
    /// It may also mark those of samples outside the selection.
    fn mark_read(&self, selection: &Selection, weights: &[f64], is_read: &mut [bool]);
}

/// What changes from one pass to the next. It is data, so that a replay sees it.
pub struct Inputs {
    pub weights: Data<'static, f64>,
    /// The selection's key.
    pub key: Data<'static, u64>,
}

impl Inputs {
    pub fn new(rt: &Runtime, weights: &[f64], key: u64) -> Self {
        Self { weights: rt.data(weights.to_vec()), key: rt.data(vec![key]) }
    }
}

/// Gets the derivatives of a sample's prediction, and its loss's weighted curvature. A cell may
/// come more than once, and then counts with the sum.
pub type VisitJacobian<'a> = &'a mut dyn FnMut(&[JacobianEntry], f32);

pub type VisitHoldout<'a> = &'a mut dyn FnMut(usize, Totals);

/// The derivatives by the weights `2 × cell` and `2 × cell + 1`.
#[derive(Clone, Copy)]
pub struct JacobianEntry {
    pub cell: u32,
    pub by: [f32; 2],
}

impl JacobianEntry {
    #[inline]
    pub fn push(jacobian: &mut Vec<Self>, key: Key, [first, second]: [f32; 2]) {
        let cell = key.index() as u32 / 2;
        if key.index().is_multiple_of(2) {
            return jacobian.push(Self { cell, by: [first, second] });
        }
        jacobian.push(Self { cell, by: [0.0, first] });
        if key.is_pair() {
            jacobian.push(Self { cell: cell + 1, by: [second, 0.0] });
        }
    }

    /// The weights whose derivative is not zero.
    #[inline]
    pub fn each(jacobian: &[Self]) -> impl Iterator<Item = (usize, f32)> {
        let halves = |slope: &Self| [0, 1].map(|i| (2 * slope.cell as usize + i, slope.by[i]));
        jacobian.iter().flat_map(halves).filter(|&(_, by)| by != 0.0)
    }
}

/// A shard's buffer: its [`Totals`], and then its gradient. Neither is divided by the weight yet.
pub struct Sums<'a> {
    pub totals: &'a mut Totals,
    pub gradient: Option<&'a mut [f64]>,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Totals {
    pub loss: f64,
    pub weight: f64,
}

impl Totals {
    pub const LEN: usize = 2;

    #[inline]
    pub fn add(&mut self, loss: f64, weight: f64) {
        *self = Self { loss: self.loss + loss, weight: self.weight + weight };
    }
}

impl<'a> Sums<'a> {
    pub fn in_buffer(buffer: &'a mut [f64], with_gradient: bool) -> Self {
        let (totals, gradient) = buffer.split_at_mut(Totals::LEN);
        let totals = &mut bytemuck::cast_slice_mut(totals)[0];
        Self { totals, gradient: with_gradient.then_some(gradient) }
    }
}

/// The sum of the buffers, taken in their order.
pub fn sum_buffers(buffers: &[f64], weights: usize) -> (Totals, Vec<f64>) {
    let mut sum = vec![0.0; Totals::LEN + weights];
    for buffer in buffers.chunks(sum.len()) {
        sum.iter_mut().zip(buffer).for_each(|(sum, value)| *sum += value);
    }
    (Totals { loss: sum[0], weight: sum[1] }, sum.split_off(Totals::LEN))
}
