//! `kmr` under the name by which `kubectl mr` finds it.

fn main() -> std::process::ExitCode {
    kmr::main()
}
