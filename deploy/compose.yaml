# One node on SQLite. It reads threadsmith.toml and .env at the repository's top.
#   docker compose --file deploy/compose.yaml --env-file .env up --build --detach
name: threadsmith

services:
  threadsmith:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        PACKAGES: ${PACKAGES:-}
        EXTRAS: ${EXTRAS:-}
    image: threadsmith
    pull_policy: build
    restart: unless-stopped
    env_file: ../.env
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - type: bind
        source: ../threadsmith.toml
        target: /etc/threadsmith/threadsmith.toml
        read_only: true
        bind:
          create_host_path: false
      - data:/var/lib/threadsmith
    # Longer than server.drain.
    stop_grace_period: 90s
    read_only: true
    tmpfs:
      - /tmp
    pids_limit: 8192
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges=true
      # Docker's own filter refuses new namespaces, mount and pivot_root.
      - seccomp=./seccomp.json
      # Docker's own profile refuses mount. On Ubuntu 24.04, load apparmor/threadsmith and name it here.
      - apparmor=${APPARMOR_PROFILE:-unconfined}
      # The kernel mounts a new /proc only where none of the present one is masked.
      - systempaths=unconfined

volumes:
  data:
