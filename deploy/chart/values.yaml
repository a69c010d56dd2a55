# Required. No image is published: docs/install.md says how to build and push one.
image:
  repository: ""
  tag: "" # a packaged chart defaults to its own version
  digest: "" # sha256:..., in place of the tag or with it
  pullPolicy: IfNotPresent
imagePullSecrets: []

# It serves the VPAs whose spec.recommenders has this name. As "default" it also
# serves those that name none, so stop the upstream recommender first.
# Empty means "rightsizer", or "default" with upstream.enabled.
recommenderName: ""
# Serve one namespace, with no right to the pods or VPAs of others. Empty serves all.
watchNamespace: ""

# One leads, the rest stand by.
replicas: 2
podDisruptionBudget:
  enabled: true

# The rest of the VPA, for a cluster that has none of it. In a clone, run `make chart` first.
upstream:
  enabled: false
  # They outlive the release, since deleting them deletes every VPA and its history.
  crds: true
  image:
    registry: registry.k8s.io/autoscaling # holds vpa-updater and vpa-admission-controller
    tag: "" # default: the release that the CRDs are from
  # Mode InPlace, and a VPA's own OOM bump and memory window, which the webhook would otherwise refuse.
  featureGates: {InPlace: true, PerVPAConfig: true}
  updater:
    replicas: 1
    # docs/install.md gives the reason for each.
    inPlaceSkipDisruptionBudget: true
    interval: 30s
    evictionTolerance: 0.25
    extraArgs: []
    resources:
      requests: {cpu: 50m, memory: 512Mi}
      limits: {memory: 512Mi}
  admissionController:
    replicas: 2
    port: 10250 # of the pod and its Service; firewalls let a control plane reach the kubelets' port
    # For a control plane that cannot reach pods, as on EKS with a CNI of your own. Port 10250 then becomes 10260.
    hostNetwork: false
    # helm makes one for ten years and keeps it across upgrades. Under Argo CD each sync makes a new one and replaces
    # the pods, which cert-manager avoids.
    certificate: helm
    extraArgs: []
    resources:
      requests: {cpu: 50m, memory: 256Mi}
      limits: {memory: 256Mi}

# After helm uninstall, a Job deletes the created VPAs and clears the recommendations of the others that
# this release served, so that new pods get their template's size. Running pods get their declared limits back.
# Turn it off to hand over to a successor.
cleanup:
  enabled: true

# Live usage: api (metrics-server), prometheus, or external (the external metrics
# API; name its two metrics in extraArgs).
metricsSource: api
prometheus:
  # Turns on backfill. For a token or a password use extraArgs, extraEnv and extraVolumes.
  address: ""
  selector: ""
  # A managed store's sign-in: aws, azure or google. Give the pod its identity with serviceAccount.annotations,
  # or its keys with extraEnvFrom: see docs/prometheus.md.
  auth: ""
  aws:
    region: "" # default: the one in the address
    roleARN: "" # a role to assume

# Defaults for every workload, by their names in docs/settings.md. Annotations override them. For example:
#   hpa-policy: fit
#   max-shrink-per-day: 0.25
#   shrink-window: "0 2 * * 1-5 for 3h in Europe/Berlin"
settings: {}
# Labels by which pods without a common controller are one workload, beside the well-known ones: see docs/sizing.md.
groupPodsBy: []
# Keep a pod's total within the largest node that it may run on.
fitNodes: true
# Keep a VPA for every workload that has none, in mode Off unless the label rightsizer/mode says otherwise.
createVPAs:
  enabled: false
  namespaceSelector: ""
# Serve the HTML report on the pod's loopback port 8080, for kubectl port-forward.
report:
  enabled: false

# Permissions follow the features above. Without one of these,
# the recommender says so and goes on.
rbac:
  create: true
  horizontalPodAutoscalers: true # the HPAConflict check
  scaledObjects: true            # the same for KEDA
  namespaces: true               # settings and pins on a namespace; createVPAs needs it too
  resourceQuotas: true           # targets that fit a quota
  customTargets: true            # get on */scale, Rollouts and ScaledJobs, for workloads of a custom kind
  resizes: true                  # giving a failing pod its limits back in place
  evictions: true                # replacing a crash-looping or slowed pod that no resize cures
serviceAccount:
  create: true
  name: "" # default: the Deployment's name
  annotations: {}

monitoring:
  # Series for each container. The OOM loop alert and the dashboard's last row need them.
  perContainerMetrics: true
  # These two need the Prometheus Operator. Give the labels that your Prometheus selects.
  podMonitor:
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  grafanaDashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Any flag of docs/flags.md. These come last, and the last of a repeated flag wins.
extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

# docs/operations.md gives the sizes for larger clusters.
resources:
  requests: {cpu: 50m, memory: 512Mi}
  limits: {memory: 512Mi}

# These two, priorityClassName, nodeSelector, tolerations and affinity apply to all the chart's pods.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes where it can.
topologySpreadConstraints: []
