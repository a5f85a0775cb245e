//! The direction of a pass.

/// The form that a pass converts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetForm {
    Montgomery,
    Canonical,
}
