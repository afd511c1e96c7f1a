//! Compiles a spec to a plan, or refuses it.

mod places;

pub use places::Places;
