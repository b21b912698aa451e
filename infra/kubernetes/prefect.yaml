apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: prefect}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect}
spec:
  strategy: {type: Recreate}  # one SQLite database
  selector: {matchLabels: {app: prefect}}
  template:
    metadata: {labels: {app: prefect}}
    spec:
      containers:
        - name: main
          args: [prefect, server, start, --host, 0.0.0.0]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: PREFECT_HOME, value: /state}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect-login, key: login}}
          ports: [{containerPort: 4200}]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          startupProbe: {httpGet: {path: /api/health, port: 4200}, failureThreshold: 30}
          readinessProbe: {httpGet: {path: /api/ready, port: 4200}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /api/health, port: 4200}, timeoutSeconds: 5}
          volumeMounts: [{name: state, mountPath: /state}]
      volumes: [{name: state, persistentVolumeClaim: {claimName: prefect}}]
---
apiVersion: v1
kind: Service
metadata: {name: prefect}
spec:
  selector: {app: prefect}
  ports: [{port: 4200}]
