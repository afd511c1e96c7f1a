mod api;
mod engine;
mod model;
mod store;
