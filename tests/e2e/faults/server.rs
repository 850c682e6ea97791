//! A second API server on the rig's etcd. It can be killed while the test goes on watching through the first.

use std::fs;

use crate::rig::*;

pub struct Server {
    pub port: u16,
    process: Process,
}

impl Server {
    pub fn start(rig: &Rig) -> Self {
        let port = free_port();
        Self { port, process: Self::run(rig, port) }
    }

    /// Stops it with a signal, and starts it again.
    pub fn restart(&mut self, rig: &Rig, signal: &str) {
        self.process.end_by(signal);
        self.process = Self::run(rig, self.port);
    }

    fn run(rig: &Rig, port: u16) -> Process {
        let script = format!("{}/api-server", rig.control.folder.display());
        // Otherwise a clean shutdown waits a minute for the watches, and then cuts them off.
        let ends_watches = "--shutdown-watch-termination-grace-period=1s";
        let process = rig.spawn("api-server", &["sh", &script, &port.to_string(), ends_watches], "", None);
        let api = Api::connect(kubeconfig(rig, "admin", port).as_ref());
        rig.until("the second API server is up", |_| api.list(MACHINE).is_ok());
        process
    }
}

/// Writes a kubeconfig for `user` that leads to another port.
pub fn kubeconfig(rig: &Rig, user: &str, port: u16) -> String {
    let mut config: Value =
        serde_saphyr::from_str(&fs::read_to_string(rig.control.kubeconfig(user)).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
    let path = rig.control.kubeconfig(&format!("{user}-{port}"));
    fs::write(&path, config.to_string()).unwrap();
    path
}
