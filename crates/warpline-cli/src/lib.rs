//! The `warpline` command: arguments and output.

#![forbid(unsafe_code)]

mod devices;
mod failure;
mod files;
mod load;
mod matmul;
mod options;
mod progress;
mod report;
mod solve;
mod target;
mod trace;
mod tune;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Dense solves, products, model loading and chess tuning on CPUs and NVIDIA GPUs.
#[derive(Parser)]
#[command(name = "warpline", version)]
enum Command {
    Devices(devices::Devices),
    Solve(solve::Solve),
    Matmul(matmul::Matmul),
    Load(load::Load),
    #[command(subcommand)]
    Tune(tune::Tune),
}

/// Runs `warpline` on the arguments of this process.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Devices(command) => command.run(),
        Command::Solve(command) => command.run(),
        Command::Matmul(command) => command.run(),
        Command::Load(command) => command.run(),
        Command::Tune(command) => command.run(),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    // With no stderr to write to, the exit status still tells.
    let _ = writeln!(std::io::stderr(), "error: {failure}");
    failure.exit_code()
}
