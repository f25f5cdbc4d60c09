# Servers and steps never call the Kubernetes API, so they get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: inkproof-server
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: inkproof-step
automountServiceAccountToken: false
---
# ZenML's orchestrator and the schedules' pods, which start Jobs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: inkproof-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: inkproof-runner
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # Each run's ZenML token is a Secret with a name of its own.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: inkproof-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: inkproof-runner}
subjects:
  - {kind: ServiceAccount, name: inkproof-runner}
