# Pods for the simulated nodes, which are tainted in a cluster that has real ones.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 12
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      tolerations: [{key: landfall.dev/simulated, operator: Exists}]
      nodeSelector: {topology.kubernetes.io/zone: simulated}
      containers:
        - name: shop
          image: localhost/pause:1
          resources:
            requests: {cpu: 400m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 2
  selector:
    matchLabels: {app: shop}
