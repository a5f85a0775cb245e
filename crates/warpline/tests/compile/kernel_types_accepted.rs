use warpline::{function, kernel};

#[function]
fn twice(x: f32) -> f32 {
    2.0 * x
}

#[derive(Clone, Copy, kernel::Portable)]
struct Line {
    slope: f32,
}

#[kernel]
fn mended(_: usize, a: [u8; 2], y: &mut f32) {
    if a[0] == 0 && a[1] == 0 {
        *y = twice(*y) * Line { slope: 3.0 }.slope;
    }
}

fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let y = rt.data(vec![1.0]);
    rt.for_each(mended([0, 0], &y))?;
    assert_eq!(y.to_vec()?, [6.0]);
    Ok(())
}
