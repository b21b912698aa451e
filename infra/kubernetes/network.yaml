# Whoever reaches Dask's ports can run code there. These policies need a network plugin that enforces them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed-by-default}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dask}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [scheduler, worker]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [scheduler, worker, nightly]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prefect}
spec:
  podSelector:
    matchLabels: {app: prefect}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: nightly}}}]
      ports: [{port: 4200}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector:
    matchLabels: {app: web}
  policyTypes: [Ingress]
  ingress:
    # Label the namespaces of the ingress controller, of Prometheus and of any other client.
    - from: [{namespaceSelector: {matchLabels: {lsa-client: "true"}}}]
      ports: [{port: 8000}]
