//! End-to-end tests on real compilers. They are one binary, since linking is the slow part.

mod attaching;
mod by_hand;
mod cargo;
mod cases;
mod clients;
mod lto;
mod plugin;
mod resuming;
mod support;
mod trouble;
