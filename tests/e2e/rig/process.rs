//! A controller or a provider, which ends with the test however the test ends.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use super::{PATIENCE, poll};

/// Runs its arguments, and kills their process group when standard input closes.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@""#;

#[must_use = "dropping it kills the process"]
pub struct Process {
    child: Child,
    tether: Option<ChildStdin>,
    log: PathBuf,
    port: Option<u16>,
}

impl Process {
    pub(super) fn start(words: &[&str], kubeconfig: &str, log: PathBuf, port: Option<u16>) -> Self {
        let output = File::create(&log).unwrap();
        let mut child = Command::new("sh")
            .args(["-c", TETHER, "sh"])
            .args(words)
            .env("KUBECONFIG", kubeconfig)
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy")
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .process_group(0)
            .spawn()
            .unwrap();
        Self { tether: child.stdin.take(), child, log, port }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn port(&self) -> u16 {
        self.port.expect("it serves no HTTP")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// `name` is `TERM`, `STOP` or the like.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn until_exit(&mut self) -> ExitStatus {
        poll(PATIENCE, || self.child.try_wait().unwrap()).expect("the process does not exit")
    }

    /// Sends a signal that ends it, and waits until it has.
    pub fn end_by(&mut self, signal: &str) -> ExitStatus {
        self.signal(signal);
        self.until_exit()
    }

    /// Asks for a clean shutdown, and expects one.
    pub fn stop(mut self) {
        assert!(self.end_by("TERM").success());
    }

    /// A crash: the process gets no chance to tidy up.
    pub fn kill(self) {}

    /// The status and body of the answer from its HTTP port, once that is open.
    pub fn get(&self, path: &str) -> (u16, String) {
        let fetch = || {
            let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()))?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            let mut answer = String::new();
            stream.read_to_string(&mut answer)?;
            io::Result::Ok(answer)
        };
        let answer = poll(PATIENCE, || fetch().ok()).expect("the port does not answer");
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    /// The sum of the metric's series that have all these labels, each written as `key="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let (_, text) = self.get("/metrics");
        text.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tether = None;
        self.child.wait().unwrap();
    }
}

/// A port that neither the kernel, a control plane nor another test of this run will pick meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id() % 100 * 100;
    std::iter::repeat_with(|| (10_000 + (start + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .unwrap()
}
