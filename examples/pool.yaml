# Six simulated machines, and a second class to roll them to:
#
#   kubectl patch mcd web --type=merge --patch='{"spec": {"template": {"spec": {"class": {"name": "v2"}}}}}'
#   kubectl annotate mcd web landfall.dev/rollback-to=previous
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: v1
provider: simulated
providerSpec: {cpu: "4", memory: 16Gi, bootTime: 2s}
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineClass
metadata:
  name: v2
provider: simulated
providerSpec: {cpu: "4", memory: 16Gi, bootTime: 2s}
---
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: web
spec:
  replicas: 6
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {name: web}
  template:
    metadata:
      labels: {name: web}
    spec:
      class: {kind: MachineClass, name: v1}
