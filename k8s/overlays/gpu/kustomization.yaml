apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: inkproof
resources:
  - ../../base
  - quota.yaml
images:
  - name: inkproof
    newName: inkproof # Where you pushed infra/Dockerfile.
    newTag: latest
  - name: inkproof-service
    newName: inkproof-service # Where you pushed infra/service.Dockerfile.
    newTag: latest
