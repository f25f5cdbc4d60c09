# Kubeflow Pipelines runs the steps, and k8s/base has the servers. kubernetes.yaml shows more keys.
name: kubeflow
orchestrator: kubeflow
image: inkproof:latest
kubeflow:
  address: http://127.0.0.1:8888
  address_in_cluster: http://ml-pipeline.kubeflow.svc:8888
  namespace: kubeflow
training:
  cpus: 4
  memory: 16Gi
  gpus: 1
  shared_memory: 2Gi
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
