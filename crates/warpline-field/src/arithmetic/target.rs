//! The direction of a pass.

/// The form that a pass converts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toward {
    Montgomery,
    Canonical,
}
