//! The allocator. glibc's would keep what a rollout has taken for as long as the process lives.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns the pages that are free to the system.
pub fn give_back() {
    mimalloc::collect(true);
}

/// Each thread allocates from pages of its own, so what `make` returns lies close together.
pub fn on_fresh_pages<T: Send>(make: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(make).join().expect("a panic ends the process"))
}
