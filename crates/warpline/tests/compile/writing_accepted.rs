fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let (vector, region) = (rt.zeros::<u32>(1)?, rt.zeros_region::<u32>(1, 1)?);
    rt.task(vector.write()).cpu(|vector| vector[0] = 1).submit()?;
    rt.task(region.write()).cpu(|mut region| region[(0, 0)] = 1).submit()?;
    rt.wait()
}
