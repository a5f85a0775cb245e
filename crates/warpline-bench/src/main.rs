//! Runs each case and its baseline in turn, warm, checks both results, and reports medians.

mod cholesky;
mod measure;
mod small_tasks;
mod solve;

use std::process::ExitCode;

use clap::Parser;
use serde_json::{Map, Value, json};
use warpline::device::Device;

use measure::{Effort, Measurement};
use small_tasks::Shape;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

struct Case {
    name: &'static str,
    baseline: &'static str,
    run: fn(Effort) -> Result<Measurement>,
}

const RAW_LAUNCHES: &str = "raw cuLaunchKernel loop";
const RESIDENT_POTRF: &str = "cuSOLVER potrf, resident";

const CASES: &[Case] = &[
    Case {
        name: "gpu/chain",
        baseline: RAW_LAUNCHES,
        run: |effort| small_tasks::run(Shape::Chains(1), effort),
    },
    Case {
        name: "gpu/chains16",
        baseline: RAW_LAUNCHES,
        run: |effort| small_tasks::run(Shape::Chains(16), effort),
    },
    Case {
        name: "gpu/stencil16",
        baseline: RAW_LAUNCHES,
        run: |effort| small_tasks::run(Shape::Stencil(16), effort),
    },
    Case {
        name: "gpu/solve-16384",
        baseline: RESIDENT_POTRF,
        run: |effort| solve::run(16_384, effort),
    },
    Case {
        name: "gpu/solve-32768",
        baseline: RESIDENT_POTRF,
        run: |effort| solve::run(32_768, effort),
    },
    Case {
        name: "cpu/cholesky",
        baseline: "faer's parallel Cholesky",
        run: |effort| cholesky::run(8192, effort),
    },
];

/// Runs Warpline's benchmarks, each beside its baseline.
#[derive(Parser)]
#[command(name = "warpline-bench", version)]
struct Arguments {
    /// Run the cases whose names start with one of these [default: all that this machine can run]
    #[arg(value_name = "CASE-PREFIX", value_parser = known_prefix)]
    prefixes: Vec<String>,

    /// Print a JSON list
    #[arg(long)]
    json: bool,

    /// Do the same work fewer times
    #[arg(long)]
    quick: bool,
}

fn known_prefix(prefix: &str) -> std::result::Result<String, String> {
    let names: Vec<_> = CASES.iter().map(|case| case.name).collect();
    let is_known = names.iter().any(|name| name.starts_with(prefix));
    if is_known { Ok(prefix.into()) } else { Err(format!("the cases are {}", names.join(", "))) }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let effort = if arguments.quick { Effort::Quick } else { Effort::Full };
    let is_wanted = |case: &&Case| {
        arguments.prefixes.is_empty()
            || arguments.prefixes.iter().any(|prefix| case.name.starts_with(prefix))
    };
    let (mut rows, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for case in CASES.iter().filter(is_wanted) {
        if let Some(Err(reason)) = case.name.starts_with("gpu/").then(|| Device::cuda(0)) {
            eprintln!("{} is skipped: {reason}", case.name);
            continue;
        }
        match (case.run)(effort) {
            Ok(measured) if arguments.json => rows.push(row(case, &measured)),
            Ok(Measurement { seconds, baseline_seconds, .. }) => {
                let (ours, theirs, ratio) =
                    (1e3 * seconds, 1e3 * baseline_seconds, seconds / baseline_seconds);
                println!(
                    "{:<16} {ours:9.1} ms  {ratio:5.2} x {theirs:9.1} ms  {}",
                    case.name, case.baseline
                );
            }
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

fn row(case: &Case, measured: &Measurement) -> Value {
    let stats: Map<_, _> =
        measured.stats.named().map(|(name, count)| (name.into(), count.into())).collect();
    json!({
        "case": case.name,
        "seconds": measured.seconds,
        "baseline": case.baseline,
        "baseline_seconds": measured.baseline_seconds,
        "stats": stats,
    })
}
