//! Tests that run alone, because they disturb every job or take all the processor.

mod large;
mod nodes;
mod operator;
