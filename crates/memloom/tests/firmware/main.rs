//! What firmware relies on: interrupts, a real kernel, and each codec's claims.

mod border;
mod claims;
mod freertos;
mod interrupts;
mod machine;
mod program;

/// A test for each line, which calls the function with that line's arguments.
macro_rules! tests {
    ($function:ident: $($name:ident($($argument:expr),*);)*) => {
        $(#[test]
        fn $name() -> anyhow::Result<()> {
            $function($($argument),*)
        })*
    };
}
use tests;
