//! One session of sources against the clock, and the memory that is kept between sessions.

mod api_source;
mod discoverer;
mod gather;
mod judge;
mod schedule;
mod state;

pub use discoverer::{Discoverer, Discovery};
