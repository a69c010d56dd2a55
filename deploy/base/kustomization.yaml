# Apply an overlay, and set the image named "rightsizer" to your own: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
labels:
  - pairs:
      app.kubernetes.io/name: rightsizer
resources:
  - rbac.yaml
  - deployment.yaml
