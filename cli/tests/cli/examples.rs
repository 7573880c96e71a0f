//! The folders in `examples/`, and the configurations in the manual.

use crate::{project::Project, terminal::Terminal};
use interlock_tests::{
    World, call,
    example::{Example, code_blocks, repository},
    json,
    redis::Port,
    say,
};
use std::{fs, path::PathBuf};

fn within(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

#[tokio::test]
async fn the_first_agent_pays_once_when_its_readme_is_followed() {
    let (mut example, world, port) = (Example::open("first-agent", &[]), World::start().await, Port::reserve());
    example.replace(":7421", &format!(":{}", port.number()));
    for input in ["Pay invoice INV-7, 250 dollars", "Pay INV-7 again, 250 dollars"] {
        world.script(input, [call("pay_invoice", json!({"invoice": "INV-7", "amount": 250})), say("Paid.")]);
    }
    example.run("interlock init", 0).await;
    example.use_model(&world);
    let (mut bank, mut dev) = (example.start("--serve-tools"), example.start("interlock dev"));
    bank.logged(&port.number().to_string()).await;
    dev.logged("is ready at").await;

    let step = example.step("interlock run");
    let mut command = example.shell(r#"exec script -qec "$STEP" /dev/null"#);
    command.env("STEP", step.script);
    let mut terminal = Terminal::of(command);
    let (question, card) = step.shown.split_last().unwrap();
    for line in card {
        terminal.sees(line).await;
    }
    terminal.answers(question, "y\n").await;
    terminal.exits(0).await;

    example.run("again", 0).await;
    assert_eq!(example.run("curl", 0).await, r#"[{"invoice":"INV-7","amount":250}]"#);
}

#[tokio::test]
async fn every_examples_configuration_passes_check_with_no_remark_but_its_variables() {
    let configs = within("examples").map(|folder| folder.join("interlock.toml"));
    let configs: Vec<_> = configs.filter(|config| config.exists()).collect();
    assert!(configs.len() >= 2);
    for config in configs {
        let report = Project::empty().json(&["check", "--config", config.to_str().unwrap()]).await;
        let is_about_a_variable = |note: &serde_json::Value| note.as_str().unwrap().contains("is not set here");
        assert!(report["notes"].as_array().unwrap().iter().all(is_about_a_variable), "{config:?}: {report}");
    }
}

#[tokio::test]
async fn every_configuration_in_the_manual_loads_alone_or_with_the_rest_of_its_page() {
    let check = async |config: &str| Project::with(config).run(&["check"]).await;
    let mut loaded = 0;
    for page in within("").chain(within("docs")).filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let configs: Vec<_> = code_blocks(&text).filter(|block| block.0 == "toml").map(|block| block.1).collect();
        for config in &configs {
            let alone = check(config).await;
            let loads = alone.code == 0 || check(&configs.concat()).await.code == 0;
            assert!(loads, "{page:?}:\n{config}\n{}", alone.err);
            loaded += 1;
        }
    }
    assert!(loaded >= 7);
}
