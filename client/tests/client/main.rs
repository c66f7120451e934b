//! Tests of the region and the client, through their public interfaces.

mod api;
mod header;
mod support;
