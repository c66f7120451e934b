//! End-to-end tests on real compilers. They are one binary, since linking is the slow part.

mod attaching;
mod build_tools;
mod built_tree;
mod by_hand;
mod cargo;
mod cases;
mod clients;
mod commands;
mod distributed;
mod formats;
mod list;
mod lto;
mod manual;
mod plans;
mod plugin;
mod processes;
mod reports;
mod restoring;
mod resuming;
mod search;
mod shortcuts;
mod stale;
mod support;
mod trouble;
mod unsearched;
