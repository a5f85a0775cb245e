fn main() -> warpline::Result<()> {
    warpline::Runtime::new()?.scope(|scope| {
        let mut memory = [1u32];
        let x = scope.borrow_mut(&mut memory);
        scope.task(x.update()).cpu(|x| x[0] += 1).submit()
    })
}
