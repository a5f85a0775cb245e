//! The `warpline` command: arguments and output. A Rust engine gets a tuner of its own from
//! [`tune()`].

#![forbid(unsafe_code)]

mod completions;
mod decompose;
mod devices;
mod failure;
mod interrupt;
mod load;
mod matmul;
mod matrices;
mod options;
mod outputs;
mod progress;
mod ranks;
mod report;
mod solve;
mod trace;
mod tune;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use warpline_chess::LinkedEngine;
use warpline_eval::Engine;

use self::failure::Result;
use self::ranks::Distribution;

/// Dense linear algebra, model loading and chess tuning on CPUs and NVIDIA GPUs.
#[derive(Parser)]
#[command(name = "warpline", version)]
enum Command {
    Devices(devices::Devices),
    Solve(solve::Solve),
    Inv(solve::Inv),
    Matmul(matmul::Matmul),
    Lstsq(decompose::Lstsq),
    Eigh(decompose::Eigh),
    Svd(decompose::Svd),
    Load(load::Load),
    #[command(subcommand)]
    Tune(tune::Tune),
    Completions(completions::Completions),
}

/// Tune this engine's evaluation.
#[derive(Parser)]
#[command(name = "tune", version)]
struct Tuner {
    #[command(subcommand)]
    command: tune::Tune,
}

/// Runs `warpline` on the arguments of this process.
pub fn main() -> ExitCode {
    let command = ranks::parse();
    let is_distributed = match &command {
        Command::Solve(_) | Command::Inv(_) | Command::Matmul(_) => true,
        Command::Tune(command) => command.is_distributed(),
        Command::Lstsq(_) | Command::Eigh(_) | Command::Svd(_) => false,
        Command::Devices(_) | Command::Load(_) | Command::Completions(_) => false,
    };
    ranks::run(Distribution { is_distributed, engine: None }, || match command {
        Command::Devices(command) => command.run(),
        Command::Solve(command) => command.run(),
        Command::Inv(command) => command.run(),
        Command::Matmul(command) => command.run(),
        Command::Lstsq(command) => command.run(),
        Command::Eigh(command) => command.run(),
        Command::Svd(command) => command.run(),
        Command::Load(command) => command.run(),
        Command::Tune(command) => command.run(None),
        Command::Completions(command) => command.run(Command::command()),
    })
}

/// Runs `warpline tune` on the arguments of this process, with this engine as the evaluation of
/// `fit` and `check`.
///
/// ```no_run
/// # use warpline_eval::{Engine, Number, View, weights};
/// # weights! { static WEIGHTS: Weights { tempo: i32 = 10; } }
/// # struct MyEngine;
/// # impl Engine for MyEngine {
/// #     const NAME: &str = "mine";
/// #     const VIEW: View = View::Mover;
/// #     type Weights = Weights;
/// #     type Board = ();
/// #     type Error = String;
/// #     fn board(_: &str) -> Result<(), String> { Ok(()) }
/// #     fn evaluate<N: Number>(weights: &Weights<N>, _: &()) -> N { weights.tempo }
/// # }
/// fn main() -> std::process::ExitCode {
///     warpline_cli::tune::<MyEngine>()
/// }
/// ```
pub fn tune<E: Engine>() -> ExitCode {
    tune_linked(LinkedEngine::new::<E>())
}

/// Not generic, unlike [`tune()`], so that an engine's crate compiles next to nothing.
fn tune_linked(linked: Result<LinkedEngine, warpline_chess::EngineError>) -> ExitCode {
    let Tuner { command } = ranks::parse();
    let distribution = Distribution {
        is_distributed: command.is_distributed(),
        engine: std::env::current_exe().ok(),
    };
    ranks::run(distribution, || command.run(Some(linked?)))
}
