//! The compiled half of `warpline.tasks`.
//!
//! One rule keeps it free of deadlocks: a thread that holds the GIL never waits for the runtime, since a body
//! may need the GIL. Submitting keeps the GIL, and releases it only when the window is full.

pub mod body;
pub mod function;
pub mod graph;
pub mod interpreter;
pub mod kernel;
pub mod loan;
pub mod region;
pub mod runtime;
mod scalar;
mod submit;
mod waiting;
