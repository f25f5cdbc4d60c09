apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nothing-but-dns-and-this-namespace
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector: {}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
        # NodeLocal DNS is on the node's own network, where no selector matches it. It answers at a
        # link-local address, and at that of the DNS Service, which lies in one of these ranges.
        - ipBlock: {cidr: 169.254.0.0/16}
        - ipBlock: {cidr: 10.0.0.0/8}
        - ipBlock: {cidr: 100.64.0.0/10}
        - ipBlock: {cidr: 172.16.0.0/12}
        - ipBlock: {cidr: 192.168.0.0/16}
        - ipBlock: {cidr: 34.118.224.0/20} # GKE's Services.
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pipelines-reach-the-servers
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [mlflow, zenml, s3]}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: inkproof/role, operator: Exists}
        - namespaceSelector: # Kubeflow's.
            matchLabels: {inkproof/pipelines: "true"}
      ports:
        - {port: 5000}
        - {port: 8237}
        - {port: 8333}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow-reaches-its-stores
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [postgres, s3]}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: mlflow}
      ports:
        - {port: 5432}
        - {port: 8333}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: the-service-reaches-its-stores
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [postgres, mlflow]}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: verifier}
      ports:
        - {port: 5432}
        - {port: 5000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: schedules-reach-the-signers
spec:
  podSelector:
    matchLabels: {app: postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {inkproof/reads-signers: "true"}
        - namespaceSelector: # Kubeflow's.
            matchLabels: {inkproof/pipelines: "true"}
          podSelector:
            matchLabels: {inkproof/reads-signers: "true"}
      ports:
        - {port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: callers-reach-the-service
spec:
  podSelector:
    matchLabels: {app: verifier}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {inkproof/callers: "true"}
      ports:
        - {port: 8000}
---
# The Kubernetes API has no label to select it by. Webhooks use the first port too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: runners-reach-the-api
spec:
  podSelector:
    matchLabels: {inkproof/role: runner}
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 443}
        - {port: 6443}
        - {port: 8443} # minikube
        - {port: 16443} # MicroK8s
