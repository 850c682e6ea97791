image:
  # Required: where you pushed the image that `hack/image` built.
  # repository: registry.example.com/landfall
  # Empty means the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The namespace of the machine objects. Empty means the release's.
machineNamespace: ""

# Neither switching these off nor uninstalling deletes a CRD, since its machines would go with it.
crds:
  enabled: true
  # The four of machine.sapcloud.io. Switch them off in a cluster that has Gardener's.
  gardener: true

rbac:
  create: true

controller:
  # The defaults for pools whose policy does not say. Steering is prefer, fence or off.
  steering: prefer
  moveAhead: true
  # Lets the controller patch every pod, which a policy with `replaceFirst` needs.
  allowReplaceFirst: false
  logFormat: json
  # 4 or more also logs each write.
  verbosity: 0

  # The provider's settings below have the same meaning as these.
  replicas: 2
  # For nodes in another cluster: a Secret in the release's namespace, with the key `kubeconfig`.
  targetKubeconfigSecret: ""
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {kubernetes.io/os: linux}
  # Added to those for landfall's own taints.
  tolerations: []
  # Empty means that replicas prefer different nodes.
  affinity: {}
  topologySpreadConstraints: []

# Each provider has a Deployment and a service account of its own, so the controller never holds its rights.
providers:
  # Nodes with no VM behind them, for trying landfall out.
  simulated:
    enabled: false
    replicas: 1
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {memory: 512Mi}
  # Upgrades nodes that already exist, each by a Job on it. Whoever may write a MachineClass is then root on them.
  hosts:
    enabled: false
    # Where the Jobs run, in the target cluster. It must exist, and admit privileged pods.
    jobNamespace: kube-system
    replicas: 2
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {memory: 512Mi}
  # The sidecar that one of Gardener's machine-controller-manager providers ships.
  sidecar:
    enabled: false
    # A whole reference, with its tag or digest.
    image: ""
    # Empty means the image's entry point.
    command: []
    replicas: 2
    resources:
      requests: {cpu: 20m, memory: 64Mi}
    # Rights that it needs besides, in the namespace of the machines and in the target cluster.
    extraControlRules: []
    extraTargetRules: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Lets one replica of each Deployment go at a time.
podDisruptionBudget:
  enabled: true

# Runs `landfall release` after an uninstall, to take landfall's marks off the nodes.
releaseOnUninstall:
  enabled: true
  timeoutSeconds: 240

monitoring:
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # Needs the Prometheus Operator.
  prometheusRule:
    enabled: false
    labels: {}
    # The address of docs/monitoring.md. Each alert then links to its entry there.
    runbookUrl: ""
    alerts:
      LandfallRolloutStalled: {enabled: true, for: 30m, severity: warning}
      LandfallRolloutHalted: {enabled: true, for: 1m, severity: warning}
      LandfallUpdatesFailed: {enabled: true, for: 1m, severity: warning}
      LandfallAutomaticRollback: {enabled: true, for: 0s, severity: warning}
      LandfallInvalidPolicy: {enabled: true, for: 5m, severity: warning}
      LandfallDrainBlocked: {enabled: true, for: 15m, severity: warning}
      LandfallPodsLandingOnOldNodes: {enabled: true, for: 5m, severity: info}
      LandfallMarksLeftAtRest: {enabled: true, for: 15m, severity: warning}
      LandfallNoLeader: {enabled: true, for: 5m, severity: critical}
      LandfallLeaderNotReady: {enabled: true, for: 5m, severity: critical}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
