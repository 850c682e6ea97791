# A Deployment's only pod is evicted once a second one is ready on another node, so the workload must bear
# running twice for a moment. The controller needs to patch pods: in the chart, controller.allowReplaceFirst=true.
apiVersion: landfall.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: single-replicas
spec:
  selector:
    matchLabels: {workloads: single-replica}
  replaceFirst: true
