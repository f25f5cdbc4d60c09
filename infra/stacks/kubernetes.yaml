# Each step is a Job beside the servers of k8s/base. Change any key with --set KEY=VALUE.
name: kubernetes
orchestrator: kubernetes
namespace: inkproof
image: inkproof:latest
image_pull_secrets: []
# As this machine reaches the servers: here through `kubectl port-forward`.
addresses:
  mlflow: http://127.0.0.1:5000
  zenml: http://127.0.0.1:8237
  s3: http://127.0.0.1:8333
steps:
  cpus: 2
  memory: 6Gi
# The steps that train or generate. With no GPUs, the default preset is cpu.
training:
  cpus: 4
  memory: 16Gi
  gpus: 1
  shared_memory: 2Gi
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
