//! Turns memory accesses into encoded accesses, on any target.
