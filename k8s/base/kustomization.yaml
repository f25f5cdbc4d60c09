apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: inkproof
resources:
  - namespace.yaml
  - accounts.yaml
  - network.yaml
  - postgres.yaml
  - s3.yaml
  - mlflow.yaml
  - zenml.yaml
  - service.yaml
patches:
  - path: hardening.yaml
    target:
      kind: Deployment
