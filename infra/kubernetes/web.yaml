# The web application and the HTTP API. The container restarts until a version has been published.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  strategy: {type: Recreate}  # learners' responses are in one SQLite database
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: reader
      containers:
        - name: main
          args: [lsa, serve, "s3://$(LSA_BUCKET)/spaces/documents", --host, 0.0.0.0, --state, /state/lsa]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: s3-reader, optional: true}}]
          env:
            - name: LSA_PASSWORD
              valueFrom: {secretKeyRef: {name: web-login, key: LSA_PASSWORD}}
            - name: LSA_TOKEN
              valueFrom: {secretKeyRef: {name: web-login, key: LSA_TOKEN}}
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          # The port opens once the version has been downloaded and loaded.
          startupProbe: {httpGet: {path: /health, port: 8000}, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /health, port: 8000}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /health, port: 8000}, timeoutSeconds: 10, failureThreshold: 6}
          volumeMounts: [{name: state, mountPath: /state}]
      volumes: [{name: state, persistentVolumeClaim: {claimName: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 8000}]
