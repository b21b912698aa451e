# kubectl apply -k infra. The secrets are created apart: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lsa
resources:
  - kubernetes/namespace.yaml
  - kubernetes/accounts.yaml
  - kubernetes/network.yaml
  - kubernetes/prefect.yaml
  - kubernetes/dask.yaml
  - kubernetes/nightly.yaml
  - kubernetes/web.yaml
patches:
  - path: kubernetes/every-pod.yaml
    target: {kind: Deployment}
images:
  - {name: lsa-pipeline, newName: lsa-pipeline, newTag: local}  # set these to where you pushed the image
configMapGenerator:
  - {name: settings, envs: [settings.env]}
  - {name: space, files: [space.yaml]}
