#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    landfall::cli::main().await
}
