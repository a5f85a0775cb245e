use warpline::kernel;
use warpline::kernel::Portable;

#[kernel]
fn no_index(a: f32, y: &mut f32) {}

#[kernel]
fn four_axes(at: [usize; 4], y: &mut f32) {}

#[kernel]
fn scatter(i: usize, y: &mut [f32]) {}

#[kernel]
fn scatter_in_array(at: [usize; 2], y: &mut View<f32, 2>) {}

#[kernel]
fn borrowed(i: usize, a: &f32, y: &mut f32) {}

#[kernel]
fn running_total(i: usize, sum: &Sum<f32>) {}

#[kernel]
fn returning(i: usize) -> f32 {
    0.0
}

#[kernel]
fn generic<T>(i: usize, y: &mut T) {}

#[kernel]
fn assigned_total(i: usize, sum: &mut Sum<f32>) {
    *sum += 1.0;
}

#[derive(Clone, Copy, Portable)]
enum Side {
    Left,
}

fn main() {}
