# Identities for workload identity: annotate each with a cloud role. They have no rights in Kubernetes.
# builder: reads the sources, and writes the store and its cache. reader: reads the store only.
apiVersion: v1
kind: ServiceAccount
metadata: {name: builder}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader}
automountServiceAccountToken: false
