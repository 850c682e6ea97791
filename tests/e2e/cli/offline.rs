//! What needs no cluster.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;

use super::*;

fn user_with(folder: &tempfile::TempDir, config: &str) -> User {
    let path = folder.path().join("config");
    fs::write(&path, config).unwrap();
    User { kubeconfig: path.display().to_string() }
}

#[test]
fn a_broken_kubeconfig_keeps_its_tokens_to_itself() {
    let folder = tempfile::tempdir().unwrap();
    for broken in ["users:\n- name: a\n  user:\n    token: hunter2\n   oops: [\n", "users: hunter2\n"] {
        let user = user_with(&folder, broken);
        let named = format!("controller --target-kubeconfig={}", user.kubeconfig);
        for line in ["status", "release", "controller", "provider simulated", &named] {
            let outcome = user.run(line).fails(&["the kubeconfig does not parse at line"]);
            assert!(!outcome.err.contains("hunter2"), "{outcome:?}");
        }
    }
}

#[test]
fn a_credential_plugin_that_fails_is_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let expired = json!({"status": {"token": "a", "expirationTimestamp": "2001-01-01T00:00:00Z"}});
    let second_time = format!(
        "[ -e {0}/used ] && echo hunter2 && exit 7; touch {0}/used; echo '{expired}'",
        folder.path().display()
    );
    for (script, phrase) in [
        ("echo hunter2; exit 7", "exit status: 7"),
        ("echo 'status: [hunter2'", "no usable credential"),
        (&second_time, "exit status: 7"),
    ] {
        let exec =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
        let config = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}],
            "users": [{"name": "a", "user": {"exec": exec}}],
        });
        let outcome =
            user_with(&folder, &config.to_string()).run("status").fails(&["credential plugin", phrase]);
        assert!(!outcome.err.contains("hunter2"), "{outcome:?}");
    }
}

#[test]
fn a_cluster_that_cannot_be_found_or_reached_gets_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
    });
    let user = user_with(&folder, &config.to_string());
    user.run("status --request-timeout=200ms").fails(&["cannot reach", &server, "no answer", "--context"]);
    user.run("status --context=b").fails(&["no context \"b\"", "get-contexts"]);
    user.run(&format!("status --kubeconfig={}.gone", user.kubeconfig)).fails(&["cannot read", "config.gone"]);
    user.pipe(&" ".repeat(9 << 20), "plan web -f -").fails(&["larger than 8 MiB"]);
    user.run("pause web/status").prints(2, &[]);
    fs::remove_file(&user.kubeconfig).unwrap();
    user.run("status").fails(&["no cluster found"]);
}

#[test]
fn it_answers_to_the_names_that_kubectl_looks_for() {
    let user = User { kubeconfig: String::new() };
    let called = |name, line| Outcome::from(user.command(line).arg0(name).output().unwrap());
    called("/bin/kubectl-landfall", "undo --help").prints(0, &["Usage: kubectl landfall undo"]);
    assert_eq!(called("kubectl_complete-landfall", "res").out, "resume\nrestart\n:0\n");
    assert_eq!(called("kubectl_complete-landfall", "undo web --to").out, "--to-revision\n:0\n");
    user.run("completion bash").prints(0, &["--to-revision"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for line in ["completion zsh", "crds"] {
        // Another test's fork could keep the far end of a plain pipe open.
        let (writer, _reader) = std::os::unix::net::UnixStream::pair().unwrap();
        writer.shutdown(std::net::Shutdown::Write).unwrap();
        let mut command = User { kubeconfig: String::new() }.command(line);
        let outcome = Outcome::from(command.stdout(std::os::fd::OwnedFd::from(writer)).output().unwrap());
        assert_eq!((outcome.code, outcome.err.as_str()), (141, ""));
    }
}
