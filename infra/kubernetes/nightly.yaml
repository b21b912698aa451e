# Serves the schedule, and is the driver of each build.
apiVersion: apps/v1
kind: Deployment
metadata: {name: nightly}
spec:
  strategy: {type: Recreate}  # the old pod pauses the schedule as it stops, so it must stop first
  selector: {matchLabels: {app: nightly}}
  template:
    metadata: {labels: {app: nightly}}
    spec:
      serviceAccountName: builder
      containers:
        - name: main
          args: [lsa, schedule, /config/space.yaml, --cron, "0 2 * * *", --name, nightly, --scheduler, "tcp://scheduler:8786", --update, --gc]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: s3, optional: true}
            - secretRef: {name: nightly, optional: true}  # LSA_WEBHOOK_URL, LSA_SYNC and LSA_SYNC_URL
          env:
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: prefect-login, key: login}}
            # For the probes: Prefect's /health fails when this process stops polling for runs.
            - {name: PREFECT_RUNNER_SERVER_ENABLE, value: "true"}
            - {name: PREFECT_RUNNER_SERVER_HOST, value: 0.0.0.0}
            - {name: PREFECT_RUNNER_SERVER_PORT, value: "8080"}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          readinessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 10, periodSeconds: 30, failureThreshold: 10}
          volumeMounts: [{name: space, mountPath: /config, readOnly: true}]
      volumes: [{name: space, configMap: {name: space}}]
