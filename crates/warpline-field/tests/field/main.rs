//! Conversions, as tasks and directly, on every kind of device.

#[macro_use]
#[path = "../../../warpline/tests/runtime/target.rs"]
#[allow(dead_code, reason = "the runtime's tests use the rest")]
mod target;

mod direct;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
mod points;
mod range;
mod reference;
mod tasks;
mod values;
mod ways;
