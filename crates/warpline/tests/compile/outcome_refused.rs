fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let _task = rt.task(()).cpu(|()| "42".parse::<u32>());
    rt.wait()
}
