//! Matrix files, through the public interface.

mod market;
mod mutation;
mod npy;
mod reading;
mod samples;
mod writing;
