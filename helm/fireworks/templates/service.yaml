# Lists every invoker, ready or not, for Prometheus and `helm test`. Activations arrive through Kafka.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fireworks.name" . }}-invoker
  labels: {{- include "fireworks.labels" (list . "invoker") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "fireworks.selector" (list . "invoker") | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
