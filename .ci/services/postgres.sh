# A throwaway PostgreSQL cluster on 127.0.0.1, without passwords.

start_postgres() {
  local home=$dir/postgres bin port
  local as_postgres=(env -C / setpriv --reuid=postgres --regid=postgres --init-groups)
  bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n1)
  port=$(free_port)

  install -d -o postgres -g postgres -m 700 "$home"
  "${as_postgres[@]}" "$bin/initdb" -D "$home" --auth=trust --encoding=UTF8 --no-locale \
    --no-sync >/dev/null
  launch postgres "${as_postgres[@]}" "$bin/postgres" -D "$home" -h 127.0.0.1 -p "$port" -k ''
  await postgres "$bin/pg_isready" -h 127.0.0.1 -p "$port" -U postgres
  announce EVALLEDGER_TEST_POSTGRES "postgresql://postgres@127.0.0.1:$port/postgres"
}

stop_postgres() {
  halt postgres INT # On TERM it would wait for every client to leave.
  rm -rf --one-file-system "$dir/postgres"
}
