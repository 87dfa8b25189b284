//! `memloom cc` as one word, for `CC=`.

fn main() -> std::process::ExitCode {
    memloom::main(Some("cc"))
}
