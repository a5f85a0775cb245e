//! The `warpline` binary.

fn main() -> std::process::ExitCode {
    warpline_cli::main()
}
