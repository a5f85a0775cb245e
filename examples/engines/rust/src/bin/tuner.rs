//! `warpline tune` for this engine's evaluation.

fn main() -> std::process::ExitCode {
    warpline_cli::tune::<example_engine::Example>()
}
