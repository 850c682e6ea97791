//! The allocator. glibc's would keep what a rollout has taken for as long as the process lives.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns the pages that are free to the system.
pub fn give_back() {
    mimalloc::collect(true);
}
