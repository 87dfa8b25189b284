fn main() -> std::process::ExitCode {
    memloom::main(None)
}
