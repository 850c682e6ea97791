//! Every label, annotation, taint and finalizer key.

/// The controller keeps it on deployments and sets, the provider on machines.
pub const FINALIZER: &str = "machine.sapcloud.io/machine-controller-manager";
/// Kubernetes adds it for `--cascade=orphan`: the children must outlive their owner.
pub const ORPHAN_FINALIZER: &str = "orphan";

// Labels of sets and machines.
pub const TEMPLATE_HASH: &str = "machine-template-hash";
/// Also on their deployment.
pub const FREEZE: &str = "freeze";
pub const NODE_NAME: &str = "node";
pub const FORCE_DELETION: &str = "force-deletion";

// Annotations of deployments and sets.
pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
pub const ROLLBACK_TO: &str = "landfall.dev/rollback-to";
pub const ROLLOUT: &str = "landfall.dev/rollout";
/// In a template, where any change starts a rollout.
pub const RESTARTED_AT: &str = "landfall.dev/restarted-at";
pub const POLICY: &str = "landfall.dev/policy";
/// On one that is being deleted: its children are to stay.
pub const ORPHANING: &str = "landfall.dev/orphaning";
pub const RESUME: &str = "landfall.dev/resume";
pub const ROLLED_BACK: &str = "landfall.dev/rolled-back";
pub const UNFREEZE: &str = "safety.machine.sapcloud.io/unfreeze";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// On a machine: its pool's settings for the built-in providers' drain.
pub const DRAIN_RULES: &str = "landfall.dev/drain-rules";

// Annotations of a machine. The first may be on its node instead.
pub const PRESERVE: &str = "node.machine.sapcloud.io/preserve";
pub const PRESERVE_FROM_NODE: &str = "node.machine.sapcloud.io/last-applied-node-preserve-value";

// Labels of a pod that has been released from its ReplicaSet.
pub const RELEASED_HASH: &str = "landfall.dev/released-hash";
pub const RELEASED_AT: &str = "landfall.dev/released-at";

// The cluster autoscaler's side of the protocol.
pub const TRIGGER_DELETION: &str = "node.machine.sapcloud.io/trigger-deletion-by-mcm";
pub const SCALER_TIME: &str = "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time";
pub const PRIORITY: &str = "machinepriority.machine.sapcloud.io";
pub const MARKED_FOR_DELETION: &str = "machine.sapcloud.io/marked-for-deletion-time";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The soft taint on the nodes of an old set, and the annotation on that set which records it.
pub const PREFER_NO_SCHEDULE: &str = "deployment.machine.sapcloud.io/prefer-no-schedule";
/// The prefix keeps this taint out of the autoscaler's node templates.
pub const FENCE: &str = "status-taint.cluster-autoscaler.kubernetes.io/landfall-fence";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// Says that a rollout, not a user, set [`SCALE_DOWN_DISABLED`].
pub const SCALE_DOWN_DISABLED_BY_US: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm";

// Updates in place: Gardener's handshake, on nodes unless said.
pub const CANDIDATE_FOR_UPDATE: &str = "node.machine.sapcloud.io/candidate-for-update";
pub const SELECTED_FOR_UPDATE: &str = "node.machine.sapcloud.io/selected-for-update";
/// Also on a machine that has changed sets, until the size of its new set counts it.
pub const UPDATE_RESULT: &str = "node.machine.sapcloud.io/update-result";
pub const UPDATE_FAILED_REASON: &str = "node.machine.sapcloud.io/update-failed-reason";
pub const IN_PLACE_CONDITION: &str = "InPlaceUpdate";
/// On an old set.
pub const SCALE_UP_DISABLED: &str = "node.machine.sapcloud.io/scale-up-disabled";
/// Every node under Gardener has this label.
pub const GARDENER_POOL: &str = "worker.gardener.cloud/pool";
/// On a selected node: what it is updated to.
pub const UPDATE: &str = "landfall.dev/update";
/// On a node that was let go of in a failed or unfinished update: whether it was cordoned before that.
pub const HALF_UPDATED: &str = "landfall.dev/half-updated";
/// On a deployment. Each new value tries the failed nodes again.
pub const RETRY: &str = "landfall.dev/retry";

// The hosts provider's.
/// On a deployment: the label selector of its nodes.
pub const HOSTS: &str = "landfall.dev/hosts";
/// On every host's machine: the class that its node is at, or nothing if it is at none.
pub const RUNS_CLASS: &str = "landfall.dev/runs-class";
/// On a node: the machine that stands for it, as `namespace/name`.
pub const HOST_OF: &str = "landfall.dev/host-of";

// The simulated provider's.
pub const SIMULATED_CLASS: &str = "landfall.dev/simulated-class";
/// The taint that keeps real workloads off simulated nodes.
pub const SIMULATED: &str = "landfall.dev/simulated";
/// A pod with this label runs on a simulated node and does not become ready.
pub const SIMULATED_UNREADY: &str = "landfall.dev/simulated-unready";
/// What a node got from its Machine's nodeTemplate, so that only that is ever removed.
pub const APPLIED_TEMPLATE: &str = "landfall.dev/applied-node-template";
/// Gardener's taint on a node that has joined and is not yet fit for workloads.
pub const CRITICAL_COMPONENTS_NOT_READY: &str = "node.gardener.cloud/critical-components-not-ready";

// Kubernetes's own.
pub const CONTROL_PLANE_ROLES: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
pub const STATEFUL_POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// The taints that follow a node's conditions and its cordon.
pub const NODE_CONDITION_TAINTS: &str = "node.kubernetes.io/";
pub const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";
pub const DAEMON_POD_GENERATION: &str = "pod-template-generation";

/// Whether an annotation travels between a deployment and its current set.
pub fn is_copied(annotation: &str) -> bool {
    const KEPT_APART: [&str; 8] = [
        REVISION,
        REVISION_HISTORY,
        DESIRED_REPLICAS,
        MAX_REPLICAS,
        PREFER_NO_SCHEDULE,
        UNFREEZE,
        TRIGGER_DELETION,
        LAST_APPLIED,
    ];
    !annotation.starts_with("landfall.dev/") && !KEPT_APART.contains(&annotation)
}
