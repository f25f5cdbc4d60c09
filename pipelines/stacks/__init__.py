"""Where a pipeline runs: in this process, or in pods on Kubernetes or Kubeflow."""
