//! The `tether` program.

/// A host sends its whole history with each call, and reading that is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tether_cli::run()
}
