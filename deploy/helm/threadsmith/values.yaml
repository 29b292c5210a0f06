# Required: the image that you built from deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# Required: the text of threadsmith.toml. Give it with --set-file config=threadsmith.toml.
config: ""

# Required: a Secret whose keys become the service's environment variables.
existingSecret: ""

# More than one needs database.url and artifacts.bucket in the config.
replicas: 1

# Sets server.drain. A pod gets 30 seconds more to stop.
drainSeconds: 60

storage:
  size: 50Gi
  # Its file system must support idmapped mounts, as ext4, XFS and Btrfs do.
  className: ""

resources:
  requests:
    cpu: "1"
    memory: 2Gi
  limits:
    memory: 12Gi

# The runtime's default profiles refuse what bubblewrap does. With deploy/seccomp.json or
# deploy/apparmor/threadsmith on every node, use `type: Localhost` and `localhostProfile`.
seccompProfile:
  type: Unconfined
appArmorProfile:
  type: Unconfined

nodeSelector: {}
tolerations: []
affinity: {}
