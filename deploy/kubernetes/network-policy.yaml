# The service opens no connection of its own, so it is allowed none.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: faceparts
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: faceparts
  policyTypes: [Egress]
