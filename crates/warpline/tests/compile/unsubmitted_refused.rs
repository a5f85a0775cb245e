#[deny(unused_must_use)]
fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    rt.task(()).cpu(|()| ());
    rt.wait()
}
