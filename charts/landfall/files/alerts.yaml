# The chart puts the labels that select one release in the place of $release.
# Each expression drops the pod's labels, so that an alert stays the same one under a new leader.

LandfallRolloutStalled:
  expr: |
    max by (pool) (landfall_rollout_active{$release} == 1 or landfall_waiting{$release, reason="ClassMissing"})
    unless on (pool) landfall_waiting{$release, reason="Paused"}
    unless on (pool) changes(landfall_rollout_progress_ratio{$release}[5m]) > 0
  summary: A rollout makes no progress.
  description: Pool {{ $labels.pool }} is not paused and replaces no machine. `kubectl landfall status` says why.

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
    unless on (pool) landfall_waiting{$release, reason="Paused"}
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
