//! Loom models of the region.
