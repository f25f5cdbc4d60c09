# ZenML's server knows only SQLite and MySQL, so it keeps a file on a volume of its own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zenml
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: zenml}
  template:
    metadata:
      labels: {app: zenml}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: main
          image: zenmldocker/zenml-server:0.98.0
          command:
            - uvicorn
            - zenml.zen_server.zen_server_api:app
            - --host=0.0.0.0
            - --port=8237
            - --no-access-log
          env:
            - {name: HOME, value: /tmp}
            - {name: ZENML_CONFIG_PATH, value: /data}
            - {name: ZENML_ANALYTICS_OPT_IN, value: "false"}
            - {name: ZENML_SERVER, value: "true"}
            - {name: ZENML_SERVER_AUTH_SCHEME, value: OAUTH2_PASSWORD_BEARER}
            - {name: ZENML_SERVER_AUTO_ACTIVATE, value: "true"}
            - {name: ZENML_DEFAULT_USER_NAME, value: admin}
            - name: ZENML_DEFAULT_USER_PASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: zenml-admin}
            - name: ZENML_SERVER_JWT_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: zenml-jwt}
          startupProbe:
            httpGet: {path: /health, port: 8237}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: 8237}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: 8237}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: zenml}
---
apiVersion: v1
kind: Service
metadata:
  name: zenml
spec:
  selector: {app: zenml}
  ports:
    - {port: 8237}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zenml
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
