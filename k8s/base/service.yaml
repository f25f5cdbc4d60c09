# `inkproof serve`. It can start once `inkproof stack register` has made its MLflow account.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifier
spec:
  replicas: 2
  selector:
    matchLabels: {app: verifier}
  template:
    metadata:
      labels: {app: verifier}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: main
          image: inkproof-service
          command: [inkproof, serve, --host=0.0.0.0, --port=8000]
          env:
            - {name: INKPROOF_DATABASE_URL, value: "postgresql://signers@postgres.inkproof.svc/signers"}
            - {name: INKPROOF_REGISTRY_URL, value: "http://mlflow.inkproof.svc:5000"}
            - {name: INKPROOF_REGISTRY_USERNAME, value: reader}
            - name: INKPROOF_REGISTRY_PASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: mlflow-reader}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: postgres-signers}
            - name: INKPROOF_VERIFY_TOKEN
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: verify-token}
            - name: INKPROOF_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: admin-token}
          startupProbe:
            httpGet: {path: /healthz, port: 8000}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 8000}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8000}
            timeoutSeconds: 5
          lifecycle:
            preStop: # Until the Service has stopped sending requests here.
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: verifier
spec:
  selector: {app: verifier}
  ports:
    - {port: 8000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: verifier
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: verifier}
