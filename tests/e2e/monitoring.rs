//! The metrics, alerts and dashboard, as Prometheus sees them.

use std::fs::{self, File};
use std::path::Path;

use crate::chart::{CHART, render};
use crate::rig::*;
use crate::stage::*;

const MANUAL: &str = include_str!("../../docs/monitoring.md");
const RULES: &str = "monitoring.prometheusRule.enabled=true";

/// JSON is YAML too.
fn write_rules(folder: &Path, settings: &[&str]) {
    fs::write(folder.join("rules.yaml"), render("PrometheusRule", settings)[0]["spec"].to_string()).unwrap();
}

struct Prometheus(Process);

impl Prometheus {
    /// It labels the controller's series as it would for the chart's ServiceMonitor.
    fn start(stage: &Stage) -> Self {
        let folder = &stage.control.folder;
        write_rules(folder, &[RULES, "monitoring.prometheusRule.alerts.LandfallDrainBlocked.for=1s"]);
        let service = &render("Service", &[])[0];
        let monitor = &render("ServiceMonitor", &["monitoring.serviceMonitor.enabled=true"])[0];
        let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
        assert!(selector.iter().all(|(key, value)| service.label(key) == value.as_str()));
        assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{
                "job_name": service.name(),
                "metrics_path": monitor["spec"]["endpoints"][0]["path"],
                "static_configs": [{
                    "targets": [format!("127.0.0.1:{}", stage.controller.port())],
                    "labels": {"namespace": service["metadata"]["namespace"]},
                }],
            }],
        });
        fs::write(folder.join("prometheus.yaml"), config.to_string()).unwrap();
        let port = free_port();
        let flags = [
            format!("--config.file={}/prometheus.yaml", folder.display()),
            format!("--storage.tsdb.path={}/tsdb", folder.display()),
            format!("--web.listen-address=127.0.0.1:{port}"),
        ];
        let words = [&tool_words("prometheus")[..], &flags.each_ref().map(String::as_str)].concat();
        let prometheus = Self(stage.spawn("prometheus", &words, "", Some(port)));
        stage.until("Prometheus is ready", |_| prometheus.0.get("/-/ready").0 == 200);
        prometheus
    }

    /// The series that have a number now.
    fn query(&self, expression: &str) -> Vec<Value> {
        let escaped: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let (status, answer) = self.0.get(&format!("/api/v1/query?query={escaped}"));
        assert_eq!(status, 200, "{expression}: {answer}");
        let answer = Object::from(serde_json::from_str::<Value>(&answer).unwrap());
        answer.items("/data/result").iter().filter(|series| series["value"][1] != "NaN").cloned().collect()
    }

    fn firing(&self) -> Vec<String> {
        let alerts = self.query(r#"ALERTS{alertstate="firing"}"#).into_iter().map(Object::from);
        alerts.map(|it| format!("{} {}", it.text("/metric/alertname"), it.text("/metric/pool"))).collect()
    }
}

fn dashboard_queries() -> Vec<String> {
    let config_map = &render("ConfigMap", &["monitoring.dashboard.enabled=true"])[0];
    let dashboard =
        Object::from(serde_json::from_str::<Value>(config_map.text("/data/landfall.json")).unwrap());
    let targets = dashboard.items("/panels").iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let of_panels = targets.map(|target| target["expr"].as_str().unwrap().to_owned());
    let of_variables = dashboard.items("/templating/list").iter().filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?;
        let (series, label) = arguments.rsplit_once(", ")?;
        // This drops the series that lack the label.
        Some(format!("{series} unless on ({label}) vector(1)"))
    });
    let values = [("$namespace", "default"), ("$pool", ".*"), ("$__rate_interval", "5m"), ("$__range", "1h")];
    let fill = |query| values.iter().fold(query, |query: String, (name, value)| query.replace(name, value));
    of_panels.chain(of_variables).map(fill).collect()
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("alerts");
    let tests = include_str!("alerts.yaml");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("tests.yaml"), tests).unwrap();
    write_rules(&folder, &[RULES]);

    output_of(tool("promtool").args(["test", "rules", "tests.yaml"]).current_dir(&folder));

    let alerts = fs::read_to_string(format!("{CHART}/files/alerts.yaml")).unwrap();
    for name in serde_saphyr::from_str::<Value>(&alerts).unwrap().as_object().unwrap().keys() {
        assert!(tests.contains(&format!("alertname: {name}")), "{name} has no unit test");
        assert!(MANUAL.contains(&format!("### {name}\n")), "{name} has no runbook entry");
    }
}

#[test]
fn prometheus_follows_a_rollout_and_a_blocked_drain_fires_its_alert() {
    let stage = Stage::with_web_and_shop(&[]);
    let prometheus = Prometheus::start(&stage);
    let until_found = |query: &str| drop(stage.until(query, |_| !prometheus.query(query).is_empty()));
    stage.bring_up(workload("db", 1));
    stage.bring_up(budget("db", "minAvailable", 1));
    until_found("landfall_rollout_progress_ratio == 1 and landfall_rollout_active == 0");
    assert_eq!(prometheus.firing(), [""; 0]);

    stage.roll("web", "b");

    stage.until("the alert fires", |_| prometheus.firing() == ["LandfallDrainBlocked web"]);
    until_found("landfall_rollout_progress_ratio == 4 / 5");
    until_found("time() - landfall_rollout_start_time_seconds > 0 < 600");
    // A conflict would give the panel of errors some data, but none is certain to happen.
    stage.kubectl(&["delete", "clusterrolebinding", "landfall"]);
    stage.until("a write is refused", |_| {
        stage.annotate(POOL, "web", "example.com/note", fastrand::u64(..).to_string());
        !prometheus.query(r#"landfall_api_requests_total{verb="PATCH", code="403"}"#).is_empty()
    });
    stage.kubectl(&[
        "create",
        "clusterrolebinding",
        "landfall",
        "--clusterrole=cluster-admin",
        "--group=landfall",
    ]);
    dashboard_queries().iter().for_each(|query| until_found(query));

    let (file, metrics) = (stage.control.folder.join("metrics"), stage.controller.get("/metrics").1);
    // The names of Gardener's metrics are not ours to choose.
    fs::write(&file, String::from_iter(metrics.split_inclusive('\n').filter(|line| !line.contains("mcm_"))))
        .unwrap();
    output_of(tool("promtool").args(["check", "metrics"]).stdin(File::open(file).unwrap()));
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE landfall_")?.split(' ').next()) {
        assert!(MANUAL.contains(&format!("`landfall_{name}`")), "landfall_{name} is not documented");
    }

    stage.delete(BUDGET, "db");
    until_found(r#"landfall_rollouts_total{event="completed"} == 1"#);
    stage.until("the alert ends", |_| prometheus.firing().is_empty());
    stage.delete(POOL, "web");
    until_found(r#"absent({pool="web", __name__=~"landfall_.*"})"#);
}
