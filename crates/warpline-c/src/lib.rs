//! `libwarpline`, the C library. `include/warpline.h` is generated from this crate, with its comments.
//!
//! Each function runs under [`status::guard`], looks its handles up in a [`handle::Table`], and reads its
//! pointers through [`argument`].
//!
//! # Safety
//!
//! All `unsafe` functions have one contract. A pointer is null, or valid for what the header says is done with
//! it. A callback returns, and does not unwind.

#![allow(non_camel_case_types, reason = "the names are those of the header")]
#![allow(clippy::missing_safety_doc, reason = "the contract is the crate's")]

mod argument;
mod handle;
mod status;

mod runtime;

mod bulk;
mod data;

mod access;
mod body;
mod graph;
mod kernel;
mod lease;
mod reduction;
mod task;

mod device;
mod endpoint;

mod field;
mod solver;
