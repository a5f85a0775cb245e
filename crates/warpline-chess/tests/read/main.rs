//! Reading position files, which the tests write themselves.

mod binary;
mod damage;
mod encode;
mod files;
mod forms;
mod large;
#[path = "../../../warpline/tests/ranks/launch.rs"]
mod launch;
#[path = "../../../warpline/tests/runtime/patience.rs"]
mod patience;
mod ranks;
mod refusals;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod rows;
mod saving;
mod several;
mod viewpoint;
