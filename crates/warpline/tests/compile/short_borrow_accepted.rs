fn main() -> warpline::Result<()> {
    let mut memory = [1u32];
    warpline::Runtime::new()?.scope(|scope| {
        let x = scope.borrow_mut(&mut memory);
        scope.task(x.update()).cpu(|x| x[0] += 1).submit()
    })
}
