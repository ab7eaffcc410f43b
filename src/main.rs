fn main() -> std::process::ExitCode {
    nodemeta::cli::main()
}
