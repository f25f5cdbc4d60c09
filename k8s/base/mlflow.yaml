apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: main
          image: inkproof
          command:
            - mlflow
            - server
            - --app-name=basic-auth
            - --host=0.0.0.0
            - --workers=1
            - --allowed-hosts=mlflow.inkproof.svc:5000,127.0.0.1:*,localhost:*
            - --backend-store-uri=postgresql+psycopg:///mlflow
            - --artifacts-destination=s3://mlflow
          env:
            - {name: MLFLOW_AUTH_CONFIG_PATH, value: /settings/auth.ini}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
            - {name: MLFLOW_MODEL_CATALOG_URI, value: ""}
            - {name: PGHOST, value: postgres.inkproof.svc}
            - {name: PGUSER, value: mlflow}
            - {name: AWS_ENDPOINT_URL, value: "http://s3.inkproof.svc:8333"}
            - {name: AWS_DEFAULT_REGION, value: us-east-1}
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
            - {name: AWS_ACCESS_KEY_ID, value: mlflow}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: s3-mlflow}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: postgres-mlflow}
            - name: MLFLOW_AUTH_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: mlflow-admin}
            - name: MLFLOW_FLASK_SERVER_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: mlflow-session}
          startupProbe:
            httpGet: {path: /health, port: 5000}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: settings, mountPath: /settings, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: mlflow}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports:
    - {port: 5000}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mlflow
data:
  auth.ini: |
    [mlflow]
    database_uri = postgresql+psycopg:///mlflow
    admin_username = admin
    default_permission = READ
    auth_cache_ttl_seconds = 60
