apiVersion: apps/v1
kind: Deployment
metadata:
  name: postgres
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: main
          image: postgres:18
          command:
            - bash
            - -euc
            - |
              if [ ! -d "$PGDATA" ]; then
                rm -rf "$PGDATA.new"
                initdb "$PGDATA.new" --username postgres --encoding UTF8 \
                  --auth scram-sha-256 --pwfile <(echo "$PGPASSWORD")
                echo "host all all all scram-sha-256" >> "$PGDATA.new/pg_hba.conf"
                postgres --single -D "$PGDATA.new" postgres > /dev/null <<SQL
              CREATE ROLE mlflow LOGIN PASSWORD '$MLFLOW_PASSWORD'
              CREATE ROLE signers LOGIN PASSWORD '$SIGNERS_PASSWORD'
              CREATE DATABASE mlflow OWNER mlflow
              CREATE DATABASE signers OWNER signers
              REVOKE ALL ON DATABASE mlflow, signers FROM PUBLIC
              SQL
                mv "$PGDATA.new" "$PGDATA"
              fi
              chmod 700 "$PGDATA"
              exec postgres -h 0.0.0.0 -k "$PGHOST"
          env:
            - {name: PGDATA, value: /data/cluster}
            - {name: PGHOST, value: /tmp}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: postgres}
            - name: MLFLOW_PASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: postgres-mlflow}
            - name: SIGNERS_PASSWORD
              valueFrom:
                secretKeyRef: {name: inkproof-servers, key: postgres-signers}
          startupProbe:
            exec: {command: [pg_isready, --username, postgres]}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            exec: {command: [pg_isready, --username, postgres]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [pg_isready, --username, postgres]}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: postgres}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app: postgres}
  ports:
    - {port: 5432}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: postgres
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
