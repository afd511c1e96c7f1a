fn main() -> std::process::ExitCode {
    kmr::main()
}
