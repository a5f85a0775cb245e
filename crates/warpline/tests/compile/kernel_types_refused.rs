use warpline::kernel;

fn twice(x: f32) -> f32 {
    2.0 * x
}

#[kernel]
fn unmarked(_: usize, y: &mut f32) {
    *y = twice(*y);
}

#[kernel]
fn compared(_: usize, a: [u8; 2], y: &mut u8) {
    *y = (a == [0, 0]) as u8;
}

#[derive(Clone, Copy)]
struct Line {
    slope: f32,
}

#[kernel]
fn underived(_: usize, y: &mut f32) {
    *y *= Line { slope: 2.0 }.slope;
}

#[kernel]
fn writes_input(i: usize, x: &[f32], y: &mut f32) {
    x[i + 1] = *y;
}

const N: usize = 1;

#[kernel]
fn shadowed(_: usize, a: [u8; N], y: &mut u8) {
    const N: usize = 9;
    *y = a[0];
}

fn main() {}
