//! A store that an earlier build wrote still works. See `tests/fixtures/README.md`.

use crate::support::invoice;
use interlock_common::{config::StoreConfig, store::open_backend};
use interlock_proto::Task;
use interlock_tests::{redis::Port, *};
use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");
const STORE: &str = "interlock.sqlite3";

struct Project {
    world: World,
    folder: TempDir,
    port: Port,
}

impl Project {
    async fn new(store: Option<Vec<u8>>) -> Self {
        let project = Self { world: World::start().await, folder: TempDir::new().unwrap(), port: Port::reserve() };
        fs::copy(format!("{FIXTURE}/interlock.toml"), project.folder.path().join("interlock.toml")).unwrap();
        fs::create_dir(project.store().parent().unwrap()).unwrap();
        store.into_iter().for_each(|bytes| fs::write(project.store(), bytes).unwrap());
        for (input, amount) in [("paid", 5), ("lost", 5), ("parked", 500)] {
            project.world.script(input, [call("send_payment", json!({"invoice_id": input, "amount": amount}))]);
        }
        project
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join(".interlock").join(STORE)
    }

    fn spawn(&self) -> Process {
        let mut command = Command::new(binary());
        command.current_dir(&self.folder).args(["dev", "--listen", &format!("127.0.0.1:{}", self.port.number())]);
        command.env("WORLD", self.world.url()).env("ADMIN_TOKEN", secret("admin"));
        Process::spawn("dev", command)
    }

    async fn start(&self) -> (Process, Api) {
        let (process, api) =
            (self.spawn(), Api::new(&format!("http://127.0.0.1:{}", self.port.number()), &secret("admin")));
        eventually("it to be ready", async || api.anonymous(reqwest::Method::GET, "/readyz").send().await.is_ok())
            .await;
        (process, api)
    }
}

fn fixture() -> Vec<u8> {
    fs::read(format!("{FIXTURE}/{STORE}")).unwrap()
}

async fn goes_on(store: Vec<u8>) {
    let project = Project::new(Some(store)).await;
    let (_process, api) = project.start().await;
    let tasks = api.list::<Task>("/v1/tasks").await;
    let id = |input: &str| tasks.iter().find(|task| task.input == input).unwrap().id.as_str();
    assert_task(&api.task(id("paid")).await, "completed", &["succeeded"]);
    let events = ["task_submitted", "auto_approved", "call_attempted", "call_succeeded", "task_completed"];
    assert_eq!(api.events(id("paid")).await, events);
    assert_task(&api.run("billing", "paid").await, "completed", &["deduplicated"]);

    let doubt = api.doubt(id("lost")).await;
    assert_eq!(parsed(&doubt.arguments), invoice("lost"));
    api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    api.approve(id("parked")).await;
    for input in ["lost", "parked"] {
        assert_task(&api.ended(id(input)).await, "completed", &["succeeded"]);
    }
    assert_eq!(project.world.bank().effects(), [json!({"invoice_id": "parked", "amount": 500})]);
}

#[tokio::test]
async fn work_in_a_store_of_format_1_goes_on() {
    goes_on(fixture()).await;
}

#[tokio::test]
async fn work_in_a_store_of_this_build_goes_on() {
    let project = Project::new(None).await;
    let (mut process, api) = project.start().await;
    project.world.bank().next([Act::succeed(), Act::hang_up().with_effect()]);
    for input in ["paid", "lost", "parked"] {
        api.run("billing", input).await;
    }
    process.terminate();
    process.exited().await;
    // The last to close it folds its log into the one file.
    drop(open_backend(&StoreConfig::default(), project.folder.path()).await.unwrap());
    if let Some(path) = std::env::var_os("INTERLOCK_SAVE_STORE") {
        fs::copy(project.store(), path).unwrap();
    }
    goes_on(fs::read(project.store()).unwrap()).await;
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name_and_left_alone() {
    let mut newer = fixture();
    // The last byte of the user version in SQLite's header.
    newer[63] += 1;
    let project = Project::new(Some(newer.clone())).await;
    let mut process = project.spawn();
    assert!(!process.exited().await.success());
    assert!(process.log().contains("its format is 2, and this version reads format 1; upgrade"), "{}", process.log());
    assert!(fs::read(project.store()).unwrap() == newer);
}
