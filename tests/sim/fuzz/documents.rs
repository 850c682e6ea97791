use jiff::Timestamp;
use landfall::api::keys;
use landfall::cli::manifest::{self, Manifest};
use landfall::model::{Deployment, Fields, Record, Seen};
use serde_json::{Value, json};

use super::{Input, damage, for_each_case, pick};
use crate::model::deployment;

pub const POLICIES: [&str; 3] = [
    "maxSurge: 25%\nsteering: Off\norder: 3\nmaxPoolsDraining: 1\ngateTimeout: 10m\nforceAfter: 1h30m\n",
    r#"{"canarySize": 1, "soakTime": "30s", "failureBudget": "10%", "onFailure": "Rollback"}"#,
    "windows: [{schedule: '0 22 * * FRI', duration: 4h, timeZone: Europe/Berlin}]\n\
     nodeConditions: [{type: Tested, status: 'True'}]\ndrainTimeout: 2h",
];

fn policy(text: &str) -> Fields {
    let pool = json!({"metadata": {"annotations": {keys::POLICY: text}}}).to_string();
    serde_json::from_str::<Seen<Deployment>>(&pool).unwrap().object.policy.unwrap()
}

#[test]
fn policies() {
    for_each_case(2000, |rng| {
        let good = pick(rng, &POLICIES);
        assert_eq!(policy(&format!("\u{feff}{}", good.replace('\n', "\r\n"))), Ok(policy(good).unwrap()));

        let text = damage(rng, good);
        let _input = Input(&text);
        match policy(&text) {
            Ok(fields) => assert_eq!(policy(&json!(fields).to_string()), Ok(fields)),
            Err(cause) => assert!(!cause.is_empty()),
        }
    });
}

pub const RECORD: &str = r#"{"revision":2,"started":"2030-01-01T00:01:00Z","evictions":3,"landedOnCurrent":2,
    "fenceDownUntil":1,"soakingSince":"2030-01-01T00:01:00Z","doubtedSince":"2030-01-01T00:01:00Z","waived":["Workloads"],
    "failed":["b9"],"forgiven":1,"lastFailure":"2030-01-01T00:01:00Z","brokenSince":{"a":"2030-01-01T00:01:00Z"},
    "halt":{"cause":"Machines","since":"2030-01-01T00:01:00Z","detail":"b9","serving":0},"hasReleased":true}"#;

#[test]
fn records() {
    let full: Record = serde_json::from_str(RECORD).unwrap();
    for_each_case(2000, |rng| {
        let started = Timestamp::from_millisecond(rng.i64(0..1 << 42)).unwrap();
        let good =
            Record { revision: rng.u64(..), started, forced: [damage(rng, "web")].into(), ..full.clone() };
        let text = damage(rng, RECORD);
        let _input = Input(&text);
        for record in [Some(good), serde_json::from_str(&text).ok()].into_iter().flatten() {
            assert_eq!(serde_json::from_str::<Record>(&record.to_string()).unwrap(), record);
        }
    });
}

#[test]
fn manifests() {
    let web = |bytes: &[u8]| Manifest::parse(bytes).and_then(|file| file.pool("web", None).cloned());
    for_each_case(1000, |rng| {
        let mut pool = deployment("web", rng.usize(..100), rng.usize(..3), rng.usize(..3));
        json_patch::merge(
            &mut pool,
            &json!({"apiVersion": landfall::api::API_VERSION, "kind": "MachineDeployment"}),
        );
        let secret = json!({"kind": "Secret", "stringData": {"password": "hunter2"}});
        let yaml = |object: &Value| serde_saphyr::to_string(object).unwrap();
        let text = match rng.bool() {
            true => format!("{}---\n{}", yaml(&secret), yaml(&pool)),
            false => format!("{:#}", json!({"kind": "List", "items": [secret, pool]})),
        };
        let saved = match rng.u8(..3) {
            0 => text.clone().into_bytes(),
            1 => format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        assert_eq!(web(&saved).unwrap(), pool);
        _ = web(&saved[..rng.usize(..saved.len())]);

        let text = damage(rng, &text);
        let _input = Input(&text);
        match web(text.as_bytes()) {
            Ok(given) => {
                let last = damage(rng, &pool.to_string());
                pool["metadata"]["annotations"] = json!({keys::LAST_APPLIED: last});
                manifest::apply(&mut pool, &given);
                manifest::unknown_fields(&given);
                assert_eq!(pool["metadata"]["name"], "web");
            }
            Err(error) => assert!(!format!("{error:#}").contains("hunter2"), "{error:#}"),
        }
    });
}
