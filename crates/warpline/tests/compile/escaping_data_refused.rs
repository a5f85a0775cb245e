fn main() -> warpline::Result<()> {
    let (rt, memory) = (warpline::Runtime::new()?, [1u32]);
    let x = rt.scope(|scope| Ok::<_, warpline::Error>(scope.borrow(&memory)))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}
