apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
images:
  - name: faceparts
    newName: registry.example.com/faceparts # where you have pushed the image
    newTag: 0.11.0
