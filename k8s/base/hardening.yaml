# For every server: no privileges, no token for the Kubernetes API, and a read-only root.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-server
spec:
  template:
    spec:
      serviceAccountName: inkproof-server
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
