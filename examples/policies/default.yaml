# With no selector, a policy is the default for every pool of its namespace. A deployment's own maxSurge and
# maxUnavailable win where it sets them.
apiVersion: landfall.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: default
spec:
  maxSurge: 10%
  maxUnavailable: 0
  gateTimeout: 15m
