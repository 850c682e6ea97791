# For one MachineDeployment in each zone, all labelled group=web. They are tainted and surge together, and
# drain one after another.
apiVersion: landfall.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: zones
spec:
  selector:
    matchLabels: {group: web}
  maxPoolsDraining: 1
