# Sourced by start and stop, which take the services' folder as their one argument.
[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
[ "$(id -u)" -eq 0 ] || { echo "$0 must run as root, on Debian 12" >&2; exit 2; }

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
dir=$(realpath -m "$1")
cache=${EVALLEDGER_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/evalledger-test}

die() { echo "error: $*" >&2; exit 1; }

# announce NAME VALUE: start prints these, and nothing else, once every service is up.
exports=()
announce() { exports+=("$(printf 'export %s=%q' "$1" "$2")"); }

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# A cache key that changes with the recipe on standard input.
recipe_key() { sha256sum | cut -c1-12; }

# The pid in a file, if that process is still one of ours: its command line names our folder.
our_pid() {
  local pid
  pid=$(head -n1 "$1" 2>/dev/null) && grep -qsaF -- "$dir/" "/proc/$pid/cmdline" && echo "$pid"
}

# launch NAME COMMAND...: run a server in a session of its own, with NAME.log and NAME.pid.
launch() {
  local name=$1
  shift
  setsid "$@" >"$dir/$name.log" 2>&1 </dev/null &
  echo $! >"$dir/$name.pid"
}

# await NAME CHECK...: wait until the check passes; show the log if the server dies or never answers.
await() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    if ! kill -0 "$(<"$dir/$name.pid")" 2>/dev/null || ((SECONDS > deadline)); then
      tail -n20 "$dir/$name.log"
      die "$name did not start"
    fi
    sleep 0.2
  done
}

# halt NAME SIGNAL: end a launched server by its pid, and wait until it has gone.
halt() {
  local pid deadline=$((SECONDS + 60))
  if pid=$(our_pid "$dir/$1.pid"); then
    kill "-$2" "$pid"
    while our_pid "$dir/$1.pid" >/dev/null; do
      ((SECONDS < deadline)) || die "$1 (pid $pid) did not stop"
      sleep 0.2
    done
  fi
  rm -f "$dir/$1.pid"
}

. "$here/docker.sh"
. "$here/model.sh"
. "$here/postgres.sh"
