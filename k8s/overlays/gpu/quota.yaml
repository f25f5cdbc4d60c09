# Enough for the generator and two arms side by side. Further pods wait.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: inkproof
spec:
  hard:
    requests.cpu: "32"
    requests.memory: 128Gi
    requests.nvidia.com/gpu: "4"
