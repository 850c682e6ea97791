# The chart puts the labels that select one release in the place of $release.
# In the place of $held it puts the waits that are deliberate, or have an alert of their own.
# Each expression drops the pod's labels, so that an alert stays the same one under a new leader.

LandfallRolloutStalled:
  expr: |
    max by (pool) (landfall_rollout_active{$release} == 1 or landfall_waiting{$release, reason="ClassMissing"})
    unless on (pool) landfall_waiting{$release, reason=~"$held"}
    unless on (pool) changes(landfall_rollout_progress_ratio{$release}[5m]) > 0
  summary: A rollout makes no progress.
  description: Pool {{ $labels.pool }} is not held and replaces no machine. `kubectl landfall status` says why.

LandfallRolloutHalted:
  expr: max by (pool) (landfall_waiting{$release, reason="Halted"})
  summary: A rollout has halted, because its new machines are bad.
  description: Pool {{ $labels.pool }} retires no more machines. `kubectl landfall status` names the pods, nodes or machines at fault.

LandfallUpdatesFailed:
  expr: max by (pool) (landfall_waiting{$release, reason="UpdatesFailed"})
  summary: Nodes have failed their update in place, and stay cordoned.
  description: Pool {{ $labels.pool }} has failed nodes. `kubectl landfall status` names them.

LandfallAutomaticRollback:
  expr: sum by (pool) (increase(landfall_rollbacks_total{$release, result="automatic"}[1h])) > 0
  summary: A rollout failed and was rolled back.
  description: Pool {{ $labels.pool }} was put back on its last good template. Its RolloutHalted event says why.

LandfallInvalidPolicy:
  expr: max by (pool) (landfall_waiting{$release, reason="InvalidPolicy"})
  summary: A bad policy holds a rollout.
  description: Pool {{ $labels.pool }} does not roll until its policy is mended. `kubectl landfall status` names the field.

LandfallDrainBlocked:
  expr: max by (pool) (landfall_waiting{$release, reason="DrainBlocked"})
  summary: A pod blocks the drain of a machine.
  description: A drain in pool {{ $labels.pool }} will not end by itself. `kubectl landfall status` names the pod.

LandfallPodsLandingOnOldNodes:
  expr: |
    (sum by (pool) (increase(landfall_replacement_pods_total{$release, node="outdated"}[30m])) >= 5)
    / sum by (pool) (increase(landfall_replacement_pods_total{$release}[30m])) > 0.05
  summary: Evicted pods land on old nodes and will move again.
  description: In pool {{ $labels.pool }}, {{ $value | humanizePercentage }} of the replacement pods land on old nodes.

LandfallMarksLeftAtRest:
  expr: |
    max by (pool, mark) (landfall_marked_nodes{$release}) > 0
    unless on (pool) landfall_rollout_active{$release} == 1
    unless on (pool) landfall_waiting{$release, reason=~"$held"}
  summary: Nodes keep a mark of landfall's with no rollout under way.
  description: In pool {{ $labels.pool }}, {{ $value }} nodes still have the mark {{ $labels.mark }}.

LandfallNoLeader:
  expr: absent(landfall_leader{$release} == 1)
  summary: No replica of landfall leads.
  description: Pools are neither rolled, scaled nor healed, or Prometheus cannot scrape the leader.

LandfallLeaderNotReady:
  expr: max(landfall_leader{$release} == 1 and landfall_ready{$release} == 0)
  summary: The leader cannot watch what it needs.
  description: Rollouts wait, and the other alerts may be silent. The leader's log has the cause.
