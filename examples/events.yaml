# intentd submit examples/events.yaml --wait
- id: seen-1
  type: intentd.v1.ClusterObserved
  data: {cluster: prod-1, activeVersions: [4.20.15]}
- id: seen-2
  type: intentd.v1.NodePoolObserved
  data: {cluster: prod-1, nodePool: workers, activeVersions: [4.20.8]}
- id: plan-1
  type: intentd.v1.ApplyRecoveryPlan
  data:
    cluster: gpu-east
    name: arc-b580
    deviceId: 0xe20b
    defaultResetType: slot
    timeouts: {resetSeconds: 120}
    drain: {enable: true}
