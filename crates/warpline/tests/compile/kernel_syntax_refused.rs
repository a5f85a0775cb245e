use warpline::kernel;

#[kernel]
fn closure(i: usize, y: &mut usize) {
    let twice = |n| 2 * n;
}

#[kernel]
fn iterator(_: usize, x: &[u32], y: &mut u32) {
    for value in x {}
}

#[kernel]
fn method(_: usize, x: &[u32], y: &mut u32) {
    *y = x.iter().sum();
}

#[kernel]
fn conversion(i: usize, x: &[u8], y: &mut u32) {
    *y = x[i].into();
}

#[kernel]
fn allocation(_: usize, y: &mut u32) {
    let scratch = vec![0; 4];
}

#[kernel]
fn printing(i: usize, y: &mut usize) {
    println!("{i}");
}

#[kernel]
fn formatting(i: usize, y: &mut usize) {
    assert!(i < 9, "{i} is too large");
}

#[kernel]
fn unchecked(i: usize, x: &[u32], y: &mut u32) {
    *y = unsafe { *x.get_unchecked(i) };
}

#[kernel]
fn reference(i: usize, x: &[u32], y: &mut u32) {
    let own = &x[i];
}

#[kernel]
fn subslice(i: usize, x: &[u32], y: &mut u32) {
    *y = x[i..][0];
}

#[kernel]
fn option(i: usize, y: &mut usize) {
    let found = Some(i);
}

#[kernel]
fn condition(i: usize, y: &mut usize) {
    if let 0 = i {}
}

#[kernel]
fn alternatives(i: usize, x: &[u32], y: &mut u32) {
    let (J | J) = i;
}

#[kernel]
fn configured(i: usize, y: &mut usize) {
    #[cfg(test)]
    let i = 0;
}

#[warpline::function]
fn factorial(n: u64) -> u64 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

fn main() {}
