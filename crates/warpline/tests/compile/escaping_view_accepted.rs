fn main() -> warpline::Result<()> {
    let rt = warpline::Runtime::new()?;
    let x = rt.data(vec![1u32]);
    let (sender, receiver) = std::sync::mpsc::channel();
    rt.task(x.read()).cpu(move |x| sender.send(x.to_vec()).unwrap()).submit()?;
    assert_eq!(receiver.recv().unwrap()[0], 1);
    Ok(())
}
