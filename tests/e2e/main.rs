//! End-to-end tests on real compilers. They are one binary, since linking is the slow part.

mod attaching;
mod build_tools;
mod by_hand;
mod cargo;
mod cases;
mod clients;
mod commands;
mod distributed;
mod list;
mod lto;
mod manual;
mod plans;
mod plugin;
mod processes;
mod reports;
mod resuming;
mod search;
mod shortcuts;
mod support;
mod trouble;
