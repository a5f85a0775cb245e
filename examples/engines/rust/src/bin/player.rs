//! Prints the evaluation of each FEN on standard input.

use std::error::Error;
use std::io::{self, Write};

use example_engine::{WEIGHTS, evaluate};

fn main() -> Result<(), Box<dyn Error>> {
    let mut output = io::stdout().lock();
    for fen in io::stdin().lines() {
        writeln!(output, "{}", evaluate(&WEIGHTS, &fen?.parse()?))?;
    }
    Ok(())
}
