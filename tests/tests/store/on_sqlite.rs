use crate::{conformance::conformance, model, support::*};
use interlock_common::{clock::Clock, config::StoreConfig, store::*};
use std::{fs, os::unix::fs::PermissionsExt, path::Path};
use tempfile::TempDir;

const FILE: &str = ".interlock/interlock.sqlite3";

async fn open(folder: &Path) -> Result<Subject, StoreError> {
    open_backend(&StoreConfig::default(), folder).await.map(Subject::new)
}

async fn start() -> (Subject, TempDir) {
    let folder = TempDir::new().unwrap();
    (open(folder.path()).await.unwrap(), folder)
}

conformance!(start);

#[tokio::test]
async fn it_agrees_with_memory() {
    let (store, _folder) = start().await;
    model::agrees_with_memory(&store).await;
}

#[tokio::test]
async fn a_commit_is_in_the_files_before_they_are_closed() {
    let (store, folder) = start().await;
    let batch = store.batch([claim("a")]);
    store.backend.apply(&batch).await.unwrap();

    // What kill -9 would leave.
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join(".interlock")).unwrap();
    for file in [FILE.into(), format!("{FILE}-wal")] {
        fs::copy(folder.path().join(&file), copy.path().join(&file)).unwrap();
    }
    let again = open(copy.path()).await.unwrap();
    assert_eq!(again.log("claims", 0, ALL).await, ["a"]);
    assert_eq!(again.backend.apply(&batch).await.unwrap(), [Outcome::Applied]);
}

#[tokio::test]
async fn only_its_owner_can_enter_the_folder() {
    let folder = TempDir::new().unwrap();
    let own = folder.path().join(".interlock");
    fs::create_dir(&own).unwrap();
    fs::set_permissions(&own, fs::Permissions::from_mode(0o755)).unwrap();
    open(folder.path()).await.unwrap();
    assert_eq!(fs::metadata(&own).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn several_that_open_one_new_file_share_it_safely() {
    let folder = TempDir::new().unwrap();
    let stores = futures::future::try_join_all((0..4).map(|_| open(folder.path()))).await.unwrap();
    let handles: Vec<_> = stores.iter().map(|store| Store::new(store.backend.clone(), Clock::System)).collect();
    for index in 0..10 {
        let claims = handles.iter().map(|handle| handle.commit(claim(&index.to_string())));
        let outcomes = futures::future::try_join_all(claims).await.unwrap();
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == Outcome::Applied).count(), 1);
    }
    assert_eq!(stores[3].log("claims", 0, ALL).await.len(), 10);
}

#[tokio::test]
async fn a_newer_format_and_a_foreign_file_are_refused_and_left_alone() {
    let (store, folder) = start().await;
    drop(store);
    let file = folder.path().join(FILE);
    let mut newer = fs::read(&file).unwrap();
    // The header's user version.
    assert_eq!(newer[60..64], 1_u32.to_be_bytes());
    newer[63] = 2;
    for (bytes, named) in [(newer, "its format is 2"), (b"notes".repeat(200), FILE)] {
        fs::write(&file, &bytes).unwrap();
        let error = open(folder.path()).await.err().unwrap();
        assert!(matches!(error, StoreError::Unreadable(_)), "{error}");
        assert_names(&error, &[named]);
        assert!(fs::read(&file).unwrap() == bytes);
    }
}

#[tokio::test]
async fn a_namespace_cannot_leave_the_folder() {
    let config = StoreConfig { namespace: "../other".into(), ..StoreConfig::default() };
    let error = open_backend(&config, TempDir::new().unwrap().path()).await.err().unwrap();
    assert_names(&error, &["store.namespace"]);
}
