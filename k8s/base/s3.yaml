# SeaweedFS. Only its S3 gateway, which needs a key, listens beyond the pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: s3
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: main
          image: chrislusf/seaweedfs:4.18
          command:
            - weed
            - -logtostderr
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
            - -s3.config=/accounts/s3.json
          env:
            - name: WEED_JWT_FILER_SIGNING_KEY
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: s3-signing}
          startupProbe:
            httpGet: {path: /healthz, port: 8333}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: 8333}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8333}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: accounts, mountPath: /accounts, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: s3}
        - name: accounts
          secret:
            secretName: inkproof-servers
            items:
              - {key: s3.json, path: s3.json}
---
apiVersion: v1
kind: Service
metadata:
  name: s3
spec:
  selector: {app: s3}
  ports:
    - {port: 8333}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: s3
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
