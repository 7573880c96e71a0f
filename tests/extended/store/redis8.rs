#[path = "../../tests/store/on_redis/mod.rs"]
mod on_redis;

fn program() -> std::path::PathBuf {
    crate::program_in("INTERLOCK_TEST_REDIS8")
}
