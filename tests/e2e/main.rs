//! End-to-end tests on real compilers. They are one binary, since linking is the slow part.

mod attaching;
mod build_tools;
mod by_hand;
mod cargo;
mod cases;
mod clients;
mod distributed;
mod lto;
mod plugin;
mod resuming;
mod shortcuts;
mod search;
mod support;
mod trouble;
