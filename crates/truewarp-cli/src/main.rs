//! The `truewarp` command.

fn main() -> std::process::ExitCode {
    truewarp_cli::run(std::env::args_os()).into()
}
