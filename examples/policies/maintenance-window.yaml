# Production rolls from Monday to Thursday, at night. A tenth of the machines go first and serve for an hour.
# If the new machines fail, the pool returns to its last good template.
apiVersion: landfall.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: production
spec:
  selector:
    matchLabels: {tier: production}
  windows:
    - {schedule: "0 22 * * MON-THU", duration: 6h, timeZone: Europe/Berlin}
  canarySize: 10%
  soakTime: 1h
  onFailure: Rollback
