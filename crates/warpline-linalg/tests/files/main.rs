//! Matrix files, through the public interface.

mod complex;
mod dealt;
mod limits;
mod market;
mod mutation;
mod npy;
mod reading;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod samples;
mod spellings;
mod stored;
mod text;
mod writing;
