apiVersion: apps/v1
kind: Deployment
metadata: {name: scheduler}
spec:
  strategy: {type: Recreate}  # two schedulers would split the workers
  selector: {matchLabels: {app: scheduler}}
  template:
    metadata: {labels: {app: scheduler}}
    spec:
      containers:
        - name: main
          args: [dask, scheduler, --port, "8786", --no-dashboard, --dashboard-address, ":8787"]
          envFrom: [{configMapRef: {name: settings}}]
          ports: [{containerPort: 8786}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          readinessProbe: {httpGet: {path: /health, port: 8787}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /health, port: 8787}, timeoutSeconds: 10, failureThreshold: 12}
---
apiVersion: v1
kind: Service
metadata: {name: scheduler}
spec:
  selector: {app: scheduler}
  ports: [{port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      serviceAccountName: builder
      containers:
        - name: main
          args: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GB, --no-dashboard, --dashboard-address, ":8787"]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: s3, optional: true}}]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          readinessProbe: {httpGet: {path: /health, port: 8787}, timeoutSeconds: 5}
          # A busy worker answers late, so only a long silence counts.
          livenessProbe: {httpGet: {path: /health, port: 8787}, timeoutSeconds: 10, periodSeconds: 30, failureThreshold: 10}
