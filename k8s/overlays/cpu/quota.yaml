# Register the stack with --set training.gpus=0.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: inkproof
spec:
  hard:
    requests.cpu: "32"
    requests.memory: 96Gi
    requests.nvidia.com/gpu: "0"
