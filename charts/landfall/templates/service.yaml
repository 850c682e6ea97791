apiVersion: v1
kind: Service
metadata: {{- include "landfall.metadata" (list $ "controller") | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {{- include "landfall.selector" (list $ "controller") | nindent 4 }}
  ports: [{name: http, port: 10258, targetPort: http}]
