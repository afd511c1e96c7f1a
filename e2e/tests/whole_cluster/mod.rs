//! Tests that run alone, because they disturb every job or take all the processor.

mod install;
mod large;
mod nodes;
mod operator;
