//! Tests of the region and the client, through their public interfaces.

mod api;
mod attach;
mod damage;
mod header;
mod place;
mod processes;
mod support;
