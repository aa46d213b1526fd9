# A private Docker engine that changes no host networking, and an image that needs no registry.

docker_cgroup=evalledger-test-$(recipe_key <<<"$dir")

private_docker() { docker -H "unix://$dir/docker/docker.sock" "$@"; }

start_docker() {
  local home=$dir/docker rootfs
  rootfs=$cache/rootfs-$(recipe_key <"$here/build_rootfs").tar
  if [ ! -f "$rootfs" ]; then
    "$here/build_rootfs" "$rootfs.$$"
    mv "$rootfs.$$" "$rootfs"
  fi

  mkdir -p "$home"
  # Without this setting, Docker 20.10 writes a key into /etc/docker.
  echo "{\"deprecated-key-path\": \"$home/key.json\"}" >"$home/daemon.json"
  launch docker dockerd --config-file "$home/daemon.json" -H "unix://$home/docker.sock" \
    --pidfile "$home/dockerd.pid" --data-root "$home/data" --exec-root "$home/exec" \
    --cgroup-parent "/$docker_cgroup" \
    --bridge=none --iptables=false --ip-masq=false --ip-forward=false
  await docker private_docker version
  private_docker import -c 'ENV PATH=/usr/bin:/bin' "$rootfs" evalledger-test:latest
  announce DOCKER_HOST "unix://$home/docker.sock"
}

stop_docker() {
  local container
  if our_pid "$dir/docker.pid" >/dev/null; then
    for container in $(private_docker ps -aq); do
      private_docker rm -fv "$container" >/dev/null || true
    done
  fi
  halt docker TERM
  # The engine leaves its mounts and its cgroups behind.
  awk -v home="$dir/docker/" 'index($5, home) == 1 {print $5}' /proc/self/mountinfo |
    sort -r | xargs -r -n1 umount
  rmdir "/sys/fs/cgroup/$docker_cgroup" /sys/fs/cgroup/*/"$docker_cgroup" 2>/dev/null || true
  rm -rf --one-file-system "$dir/docker"
}
