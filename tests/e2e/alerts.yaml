# For `promtool test rules`. An entry with no exp_alerts expects none.
rule_files: [rules.yaml]
tests:
  - name: A rollout is stalled unless it moves or is paused
    interval: 1m
    input_series:
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="stuck"}
        values: 1x60
      - series: landfall_rollout_progress_ratio{namespace="default", job="landfall", pool="stuck"}
        values: 0.5x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="slow"}
        values: 1x60
      - series: landfall_rollout_progress_ratio{namespace="default", job="landfall", pool="slow"}
        values: 0x19 0.1x19 0.2x20
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="paused"}
        values: 1x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="paused", reason="Paused"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="idle"}
        values: 0x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="typo", reason="ClassMissing"}
        values: 1x60
    alert_rule_test:
      - {alertname: LandfallRolloutStalled, eval_time: 29m}
      - alertname: LandfallRolloutStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: stuck}
            exp_annotations:
              summary: A rollout makes no progress.
              description: Pool stuck is not held and replaces no machine. `kubectl landfall status` says why.
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: typo}
            exp_annotations:
              summary: A rollout makes no progress.
              description: Pool typo is not held and replaces no machine. `kubectl landfall status` says why.

  - name: A pool that is held on purpose is not stalled, and may keep its marks
    interval: 1m
    input_series:
      - series: landfall_waiting{namespace="default", job="landfall", pool="off", reason="Outdated"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="off"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="off", mark="soft_taint"}
        values: 3x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="closed", reason="OutsideWindow"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="closed"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="closed", mark="soft_taint"}
        values: 3x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="queued", reason="Queued"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="queued"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="queued", mark="soft_taint"}
        values: 3x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="soaking", reason="Soaking"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="soaking"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="soaking", mark="soft_taint"}
        values: 3x60
    alert_rule_test:
      - {alertname: LandfallRolloutStalled, eval_time: 39m}
      - {alertname: LandfallMarksLeftAtRest, eval_time: 59m}

  - name: A halt and a bad policy each fire their own alert, and no other
    interval: 1m
    input_series:
      - series: landfall_waiting{namespace="default", job="landfall", pool="web", reason="Halted"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="web"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="web", mark="soft_taint"}
        values: 3x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="db", reason="InvalidPolicy"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="db"}
        values: 1x39 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="db", mark="soft_taint"}
        values: 3x60
    alert_rule_test:
      - alertname: LandfallRolloutHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: web}
            exp_annotations:
              summary: A rollout has halted, because its new machines are bad.
              description: Pool web retires no more machines. `kubectl landfall status` names the pods, nodes or machines at fault.
      - {alertname: LandfallInvalidPolicy, eval_time: 4m}
      - alertname: LandfallInvalidPolicy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: db}
            exp_annotations:
              summary: A bad policy holds a rollout.
              description: Pool db does not roll until its policy is mended. `kubectl landfall status` names the field.
      - {alertname: LandfallRolloutStalled, eval_time: 39m}
      - {alertname: LandfallMarksLeftAtRest, eval_time: 59m}

  - name: Failed updates fire their own alert, and waiting for an operator fires none
    interval: 1m
    input_series:
      - series: landfall_waiting{namespace="default", job="landfall", pool="web", reason="UpdatesFailed"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="web"}
        values: 1x60
      - series: landfall_waiting{namespace="default", job="landfall", pool="db", reason="AwaitingSelection"}
        values: 1x60
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="db"}
        values: 1x60
    alert_rule_test:
      - alertname: LandfallUpdatesFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: web}
            exp_annotations:
              summary: Nodes have failed their update in place, and stay cordoned.
              description: Pool web has failed nodes. `kubectl landfall status` names them.
      - {alertname: LandfallRolloutStalled, eval_time: 59m}

  - name: An automatic rollback is reported for an hour, and the short halt before it is not
    interval: 1m
    input_series:
      - series: landfall_waiting{namespace="default", job="landfall", pool="web", reason="Halted"}
        values: _x9 1 stale
      - series: landfall_rollbacks_total{namespace="default", job="landfall", pool="web", result="automatic"}
        values: 0x9 1x70
      - series: landfall_rollbacks_total{namespace="default", job="landfall", pool="db", result="accepted"}
        values: 0x9 1x70
    alert_rule_test:
      - {alertname: LandfallRolloutHalted, eval_time: 9m}
      - {alertname: LandfallRolloutHalted, eval_time: 10m}
      - {alertname: LandfallAutomaticRollback, eval_time: 9m}
      - alertname: LandfallAutomaticRollback
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: web}
            exp_annotations:
              summary: A rollout failed and was rolled back.
              description: Pool web was put back on its last good template. Its RolloutHalted event says why.
      - {alertname: LandfallAutomaticRollback, eval_time: 71m}

  - name: A blocked drain stays one alert under a new leader
    interval: 1m
    input_series:
      - series: landfall_waiting{namespace="default", job="landfall", pool="web", reason="DrainBlocked", pod="a"}
        values: 1x9 stale
      - series: landfall_waiting{namespace="default", job="landfall", pool="web", reason="DrainBlocked", pod="b"}
        values: _x10 1x10 stale
      - series: landfall_waiting{namespace="default", job="landfall", pool="busy", reason="Draining"}
        values: 1x30
    alert_rule_test:
      - {alertname: LandfallDrainBlocked, eval_time: 14m}
      - alertname: LandfallDrainBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: web}
            exp_annotations:
              summary: A pod blocks the drain of a machine.
              description: A drain in pool web will not end by itself. `kubectl landfall status` names the pod.
      - {alertname: LandfallDrainBlocked, eval_time: 22m}

  - name: Landings on old nodes count when they are many and not a tiny share
    interval: 1m
    input_series:
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="web", node="outdated"}
        values: 0+1x40
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="web", node="current"}
        values: 0+3x40
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="large", node="outdated"}
        values: 0+1x40
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="large", node="current"}
        values: 0+99x40
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="small", node="outdated"}
        values: 0x20 2x20
      - series: landfall_replacement_pods_total{namespace="default", job="landfall", pool="small", node="current"}
        values: 0x20 2x20
    alert_rule_test:
      - {alertname: LandfallPodsLandingOnOldNodes, eval_time: 8m}
      - alertname: LandfallPodsLandingOnOldNodes
        eval_time: 35m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: info, pool: web}
            exp_annotations:
              summary: Evicted pods land on old nodes and will move again.
              description: In pool web, 25% of the replacement pods land on old nodes.

  - name: Marks may stay while a pool rolls or is paused
    interval: 1m
    input_series:
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="web", mark="fence"}
        values: 3x40
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="web", mark="soft_taint"}
        values: 0x40
      - series: landfall_rollout_active{namespace="default", job="landfall", pool="web"}
        values: 1x19 0x20
      - series: landfall_marked_nodes{namespace="default", job="landfall", pool="paused", mark="soft_taint"}
        values: 3x40
      - series: landfall_waiting{namespace="default", job="landfall", pool="paused", reason="Paused"}
        values: 1x40
    alert_rule_test:
      - {alertname: LandfallMarksLeftAtRest, eval_time: 34m}
      - alertname: LandfallMarksLeftAtRest
        eval_time: 36m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: warning, pool: web, mark: fence}
            exp_annotations:
              summary: Nodes keep a mark of landfall's with no rollout under way.
              description: In pool web, 3 nodes still have the mark fence.

  - name: Neither a standby nor another release's leader counts as a leader
    interval: 1m
    input_series:
      - series: landfall_leader{namespace="default", job="landfall", pod="a"}
        values: 1x9 stale
      - series: landfall_leader{namespace="default", job="landfall", pod="b"}
        values: 0x19 1x10
      - series: landfall_leader{namespace="other", job="landfall", pod="c"}
        values: 1x30
    alert_rule_test:
      - {alertname: LandfallNoLeader, eval_time: 14m}
      - alertname: LandfallNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: critical}
            exp_annotations:
              summary: No replica of landfall leads.
              description: Pools are neither rolled, scaled nor healed, or Prometheus cannot scrape the leader.
      - {alertname: LandfallNoLeader, eval_time: 21m}

  - name: Only the leader's readiness matters
    interval: 1m
    input_series:
      - series: landfall_leader{namespace="default", job="landfall", pod="a"}
        values: 1x20
      - series: landfall_ready{namespace="default", job="landfall", pod="a"}
        values: 1x9 0x10
      - series: landfall_leader{namespace="default", job="landfall", pod="b"}
        values: 0x20
      - series: landfall_ready{namespace="default", job="landfall", pod="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: LandfallLeaderNotReady, eval_time: 14m}
      - alertname: LandfallLeaderNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: default, job: landfall, severity: critical}
            exp_annotations:
              summary: The leader cannot watch what it needs.
              description: Rollouts wait, and the other alerts may be silent. The leader's log has the cause.
