//! Runs each case and its baseline in turn, warm, checks both results, and reports medians.

mod bus;
mod cholesky;
mod cpu_tasks;
mod cusolver;
mod kernels;
mod load;
mod lu;
mod measure;
mod montgomery;
mod put;
mod small_tasks;
mod small_tiles;
mod solve;
mod tune;
mod upload;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde_json::{Map, Value, json};
use warpline::device::Device;
use warpline::{Devices, Runtime};
use warpline_chess::{Classic, Psqt};
use warpline_linalg::c64;

use cpu_tasks::{Graph, conjugate_gradient, empty, parts, sort, stencil};
use measure::{Effort, Measurement};
use small_tasks::conjugate_gradient::{self as gpu_cg, Iteration};
use small_tasks::regular::Shape::{Chains, Stencil};
use small_tasks::regular::Submission::{Replayed, Submitted, WrittenOnce};
use small_tasks::{irregular, regular, round_trip, wavefront};
use tune::engine::Example;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What the flags ask of a case.
#[derive(Clone, Copy)]
struct Settings {
    effort: Effort,
    threads: usize,
    positions: Option<&'static Path>,
}

impl Settings {
    fn gpu_runtime(self) -> Result<Runtime> {
        Ok(Runtime::builder().devices(Devices::Cuda(vec![0])).build()?)
    }
}

type Run = fn(Settings) -> Result<Measurement>;

struct Case {
    /// Those that start with `gpu/` are skipped where there is no GPU.
    name: &'static str,
    baseline: &'static str,
    run: Run,
}

impl Case {
    fn can_run(&self) -> Result<()> {
        match self.name {
            "cpu/lu" => lu::cpu::openblas().map(drop),
            name if name.starts_with("gpu/") => Ok(Device::cuda(0).map(drop)?),
            _ => Ok(()),
        }
    }
}

const fn case(name: &'static str, baseline: &'static str, run: Run) -> Case {
    Case { name, baseline, run }
}

const RAW_LAUNCHES: &str = "raw cuLaunchKernel loop";
const CUDA_BY_HAND: &str = "hand-written CUDA";
const RESIDENT_POTRF: &str = "cuSOLVER potrf, resident";
const RESIDENT_GETRF: &str = "cuSOLVER getrf, resident";
const RAYON_SPAWNS: &str = "flat loop of spawns in a rayon scope";
const OUR_CPU_PATH: &str = "our CPU path on every core";
const OUR_TAPE: &str = "our tape mode";
const SERIAL_LOOP: &str = "serial loop";

const CASES: &[Case] = &[
    case("gpu/chain", RAW_LAUNCHES, |with| regular::run(Chains(1), Submitted, with)),
    case("gpu/chains16", RAW_LAUNCHES, |with| regular::run(Chains(16), Submitted, with)),
    case("gpu/stencil16", RAW_LAUNCHES, |with| regular::run(Stencil(16), Submitted, with)),
    case("gpu/irregular", RAW_LAUNCHES, irregular::run),
    case("gpu/replay-chain", RAW_LAUNCHES, |with| regular::run(Chains(1), Replayed, with)),
    case("gpu/replay-chains16", RAW_LAUNCHES, |with| regular::run(Chains(16), Replayed, with)),
    case("gpu/cg", "plain launches by hand", |with| gpu_cg::run(Iteration::Submitted, with)),
    case("gpu/cg-replay", "a wide graph by hand", |with| gpu_cg::run(Iteration::Replayed, with)),
    case("gpu/cg-loop", "a while node by hand", |with| gpu_cg::run(Iteration::OnDevice, with)),
    case("gpu/wavefront", "one graph by hand, built beforehand", wavefront::run),
    case("gpu/round-trip", "a raw launch, copy and synchronise", round_trip::run),
    case("gpu/kernel-axpy", CUDA_BY_HAND, kernels::vectors::axpy),
    case("gpu/kernel-stencil3d", CUDA_BY_HAND, kernels::stencil::on_gpu),
    case("gpu/kernel-dot", "cuBLAS dot", kernels::vectors::dot),
    case("gpu/kernel-tiny", RAW_LAUNCHES, |with| regular::run(Stencil(16), WrittenOnce, with)),
    case("gpu/kernel-cg", "plain launches by hand", gpu_cg::written_once),
    case("gpu/cholesky-tile256", RESIDENT_POTRF, |with| small_tiles::cholesky(16_384, with)),
    case("gpu/gemm-tile256", "cuBLAS gemm, resident", |with| small_tiles::product(8192, with)),
    case("gpu/solve-16384", RESIDENT_POTRF, |with| solve::run(16_384, with)),
    case("gpu/solve-32768", RESIDENT_POTRF, |with| solve::run(32_768, with)),
    case("gpu/solve-mixed", RESIDENT_POTRF, |with| solve::mixed(32_768, with)),
    case("gpu/solve-out-of-core", RESIDENT_POTRF, |with| solve::out_of_core(49_152, 3 << 30, with)),
    case("gpu/solve-many", bus::BASELINE, |with| solve::many(8000, with)),
    case("gpu/lu-16384", RESIDENT_GETRF, |with| lu::gpu::solve::<f64>(16_384, with)),
    case("gpu/lu-32768", RESIDENT_GETRF, |with| lu::gpu::solve::<f64>(32_768, with)),
    case("gpu/lu-complex", RESIDENT_GETRF, |with| lu::gpu::solve::<c64>(16_384, with)),
    case("gpu/lu-mixed", RESIDENT_GETRF, |with| lu::gpu::mixed(32_768, with)),
    case("gpu/lu-out-of-core", RESIDENT_GETRF, |with| lu::gpu::out_of_core(49_152, 6 << 30, with)),
    case("gpu/inverse", "cuSOLVER getrf and getrs, resident", |with| {
        lu::gpu::inverse(16_384, with)
    }),
    case("gpu/upload-small", bus::BASELINE, upload::small),
    case("gpu/load-large", bus::BASELINE, load::large),
    case("gpu/load-small", bus::BASELINE, load::small),
    case("gpu/put-8b", "a raw copy and synchronise", put::run),
    case("gpu/montgomery", "a device-to-device copy", |with| montgomery::on_gpu(1 << 26, with)),
    case("gpu/tune-psqt", OUR_CPU_PATH, tune::on_gpu::<Psqt>),
    case("gpu/tune-classic", OUR_CPU_PATH, tune::on_gpu::<Classic>),
    case("gpu/tune-engine", OUR_CPU_PATH, tune::on_gpu::<Example>),
    case("cpu/independent", RAYON_SPAWNS, |with| empty::run(Graph::Independent, with)),
    case("cpu/chain", RAYON_SPAWNS, |with| empty::run(Graph::Chain, with)),
    case("cpu/stencil16", RAYON_SPAWNS, |with| empty::run(Graph::Stencil(16), with)),
    case("cpu/cholesky-graph", RAYON_SPAWNS, |with| empty::run(Graph::Cholesky(64), with)),
    case("cpu/stencil16-1us", SERIAL_LOOP, |with| stencil::run(1e-6, with)),
    case("cpu/metg", SERIAL_LOOP, stencil::metg),
    case("cpu/parts", "as many chunks", |with| parts::run(100_000, with)),
    case("cpu/sort", "the same recursion by rayon::join", |with| sort::run(1 << 25, with)),
    case("cpu/cg", "the same loops by rayon's iterators", conjugate_gradient::run),
    case("cpu/kernel-stencil3d", "a rayon loop over slices", kernels::stencil::on_cpu),
    case("cpu/cholesky", "faer's parallel Cholesky", |with| cholesky::run(8192, with.effort)),
    case("cpu/lu", "the faster of faer and OpenBLAS", |with| lu::cpu::run(8192, with.effort)),
    case("cpu/montgomery", "arkworks with rayon", |with| montgomery::on_cpu(1 << 22, with)),
    case("cpu/tune-psqt", "a plain f64 loop", tune::psqt),
    case("cpu/tune-optimum", "5,000 epochs of a plain f64 loop", tune::optimum),
    case("cpu/tune-classic", OUR_TAPE, tune::against_tape::<Classic>),
    case("cpu/tune-engine", OUR_TAPE, tune::against_tape::<Example>),
    case("cpu/tune-play", "hand-packed scores", tune::engine::play),
];

/// Runs Warpline's benchmarks, each beside its baseline.
#[derive(Parser)]
#[command(name = "warpline-bench", version)]
struct Arguments {
    /// Run the cases whose names start with one of these [default: all that this machine can run]
    #[arg(value_name = "CASE-PREFIX", value_parser = known_prefix)]
    prefixes: Vec<String>,

    /// A text file of labelled positions. The tune cases are skipped without one
    #[arg(long, value_name = "FILE")]
    positions: Option<PathBuf>,

    /// Print a JSON list
    #[arg(long)]
    json: bool,

    /// Do the same work fewer times
    #[arg(long)]
    quick: bool,

    /// The threads of the cpu/ cases and their baselines; cpu/cholesky and cpu/lu take every core
    #[arg(long, value_name = "N", default_value = "2")]
    threads: NonZero<usize>,
}

fn known_prefix(prefix: &str) -> std::result::Result<String, String> {
    let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
    let is_known = names.iter().any(|name| name.starts_with(prefix));
    if is_known { Ok(prefix.into()) } else { Err(format!("the cases are {}", names.join(", "))) }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let effort = if arguments.quick { Effort::Quick } else { Effort::Full };
    let positions = arguments.positions.map(|path| &*Box::leak(path.into_boxed_path()));
    let settings = Settings { effort, threads: arguments.threads.get(), positions };
    let is_wanted = |case: &&Case| {
        arguments.prefixes.is_empty()
            || arguments.prefixes.iter().any(|prefix| case.name.starts_with(prefix))
    };
    let (mut rows, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for case in CASES.iter().filter(is_wanted) {
        if case.name.contains("/tune-") && positions.is_none() {
            eprintln!("{} is skipped: it needs --positions", case.name);
            continue;
        }
        if let Err(reason) = case.can_run() {
            eprintln!("{} is skipped: {reason}", case.name);
            continue;
        }
        match (case.run)(settings) {
            Ok(measured) if arguments.json => rows.push(row(case, &measured)),
            Ok(measured) => println!("{}", line(case, &measured)),
            Err(error) => {
                eprintln!("error: {}: {error}", case.name);
                status = ExitCode::FAILURE;
            }
        }
    }
    if arguments.json {
        println!("{}", Value::from(rows));
    }
    status
}

fn line(case: &Case, Measurement { seconds, baseline_seconds, extra, .. }: &Measurement) -> String {
    let (ours, theirs, ratio) = (1e3 * seconds, 1e3 * baseline_seconds, seconds / baseline_seconds);
    let Case { name, baseline, .. } = case;
    let extra: String = extra.iter().map(|(key, value)| format!("; {key} {value:.2e}")).collect();
    format!("{name:<20} {ours:9.1} ms  {ratio:5.2} x {theirs:9.1} ms  {baseline}{extra}")
}

fn row(case: &Case, measured: &Measurement) -> Value {
    let stats: Map<_, _> =
        measured.stats.named().map(|(name, count)| (name.into(), count.into())).collect();
    let mut row = json!({
        "case": case.name,
        "seconds": measured.seconds,
        "baseline": case.baseline,
        "baseline_seconds": measured.baseline_seconds,
        "stats": stats,
    });
    measured.extra.iter().for_each(|&(key, value)| row[key] = value.into());
    row
}
