//! End-to-end tests on real compilers. They are one binary, since linking is the slow part.

mod plugin;
