//! Data and accesses whose element type, mode and number are chosen at run time, as interpreters and bindings
//! to other languages need them.
//!
//! [`region`] has the handle, [`access`] its accesses, and [`view`] what a body gets. [`memory`] describes other
//! code's memory, and [`loan`] makes data of it, with no scope.

mod access;
mod loan;
mod memory;
mod region;
mod view;

pub use access::{AnyAccess, Mode, Views};
pub(crate) use loan::Loan;
pub use memory::Memory;
pub use region::AnyRegion;
pub(crate) use region::element_of;
pub use view::AnyView;
