fn main() -> warpline::Result<()> {
    let (rt, memory) = (warpline::Runtime::new()?, [1u32]);
    let x = rt.scope(|scope| Ok::<_, warpline::Error>(rt.data(scope.borrow(&memory).to_vec()?)))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}
