//! An empty PostgreSQL, from Debian's package.

use interlock_tests::{Process, redis::Port};
use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Process,
    port: Port,
    _folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL; run scripts/test-extended");
        let programs = versions.map(|version| version.unwrap().path().join("bin"));
        let programs = programs.filter(|bin| bin.join("initdb").exists()).max().expect("a PostgreSQL server");
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
        let command = |program: &str, args: &str| {
            let mut command = Command::new(programs.join(program));
            command.current_dir(&folder).env_clear().args(args.split(' '));
            // It refuses to run as root.
            if rustix::process::geteuid().is_root() {
                chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let mut initdb = Process::spawn("initdb", command("initdb", "-D data --auth=trust --username=shop --no-sync"));
        assert!(initdb.exited().await.success());
        let settings = format!("-D data -h 127.0.0.1 -p {} -c unix_socket_directories=", port.number());
        let mut server = Process::spawn("postgres", command("postgres", &settings));
        server.logged("ready to accept connections").await;
        Self { server, port, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("postgresql://shop@127.0.0.1:{}/postgres", self.port.number())
    }

    /// A killed one leaves shared memory behind.
    pub async fn stop(mut self) {
        self.server.terminate();
        self.server.exited().await;
    }
}
