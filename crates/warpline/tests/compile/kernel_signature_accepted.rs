use warpline::kernel;
use warpline::kernel::Sum;

#[kernel]
fn mended(i: usize, a: f32, y: &mut f32, sum: &mut Sum<f32>) {
    *y = a * i as f32;
    sum.add(*y);
}

fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let sum = rt.zeros(1)?;
    rt.for_each(mended(2.0, &rt.zeros(3)?, &sum))?;
    assert_eq!(sum.to_vec()?, [6.0]);
    Ok(())
}
