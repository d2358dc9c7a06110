# Private PostgreSQL and MariaDB servers for the SQL tests. Source this file from Bash.
# They listen on Unix sockets only, in a directory that only its owner can enter.

database_pids=()

# Start both servers under the existing directory $1, and export their sockets' locations.
start_databases() {
    local postgresql=$1/postgresql mariadb=$1/mariadb as_server_user=() binaries
    binaries=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
    mkdir -m 700 "$postgresql" "$mariadb"
    if ((EUID == 0)); then # Neither server runs as root.
        chmod o+x "$1"
        chown nobody "$postgresql" "$mariadb"
        as_server_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    fi

    "${as_server_user[@]}" env -C "$postgresql" "$binaries/initdb" -D data -U postgres -A trust \
        -E UTF8 --no-locale --no-sync >"$postgresql.log"
    "${as_server_user[@]}" env -C "$postgresql" "$binaries/postgres" -D data -k "$postgresql" \
        -p 5432 -c listen_addresses= -c fsync=off >>"$postgresql.log" 2>&1 &
    database_pids+=($!)

    "${as_server_user[@]}" env -C "$mariadb" mariadb-install-db --no-defaults \
        --datadir="$mariadb/data" --auth-root-authentication-method=normal >"$mariadb.log" 2>&1 ||
        { cat "$mariadb.log"; return 1; }
    "${as_server_user[@]}" env -C "$mariadb" /usr/sbin/mariadbd --no-defaults --skip-networking \
        --datadir="$mariadb/data" --socket="$mariadb/socket" >>"$mariadb.log" 2>&1 &
    database_pids+=($!)

    wait_for_server "$postgresql.log" "$binaries/pg_isready" -h "$postgresql" -p 5432 -U postgres
    wait_for_server "$mariadb.log" mariadb-admin --no-defaults -S "$mariadb/socket" -u root ping
    export SYMFIT_TEST_POSTGRESQL_DIRECTORY=$postgresql SYMFIT_TEST_MYSQL_SOCKET=$mariadb/socket
}

# Retry the command "${@:2}" for 60 seconds, then print the log file $1 and fail.
wait_for_server() {
    for _ in {1..300}; do
        "${@:2}" >/dev/null 2>&1 && return
        sleep 0.2
    done
    cat "$1"
    return 1
}

stop_databases() {
    ((${#database_pids[@]})) || return 0
    kill -QUIT "${database_pids[@]}" 2>/dev/null || true # Both shut down with clients connected.
    wait "${database_pids[@]}" || true
    database_pids=()
}
