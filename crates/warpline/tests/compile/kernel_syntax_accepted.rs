use warpline::{function, kernel};

#[function]
fn factorial(n: u64) -> u64 {
    let mut product = 1;
    for factor in 2..=n {
        product *= factor;
    }
    product
}

#[kernel]
fn mended(i: usize, x: &[u8], y: &mut u64) {
    assert!(i < 9, "the index is too large");
    let mut scratch = [0; 4];
    for j in 0..x.len() {
        scratch[i] += x[j] as u64;
    }
    *y = factorial(scratch[i]);
}

fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let y = rt.zeros(1)?;
    rt.for_each(mended(&rt.data(vec![1, 3]), &y))?;
    assert_eq!(y.to_vec()?, [24]);
    Ok(())
}
