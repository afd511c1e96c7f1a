//! MapReduce for Kubernetes. This crate is the `kmr` program, and offers nothing else.

mod api;
mod appmaster;
mod cli;
mod engine;
mod hadoop;
mod model;
mod operator;
mod pods;
mod scheduler;
mod signals;
#[cfg(test)]
mod simulation;
mod store;
mod worker;

pub use cli::main;

#[allow(deprecated, reason = "the other provider takes minutes longer to build")]
fn install_tls_provider() {
    // It fails only if one is installed already.
    _ = rustls::crypto::ring::default_provider().install_default();
}
