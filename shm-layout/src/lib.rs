//! The format of the region and its lock-free structures.
