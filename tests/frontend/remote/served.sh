#!/bin/bash
# served.sh SINTER COMMAND...: runs a command with SERVED set to the device of a new `sinter serve`,
# which must answer a health check before, and end cleanly on SIGTERM after.
set -euo pipefail
unset SINTER_TOKEN
coproc SERVER { exec "$1" serve --listen 127.0.0.1:0; }
server=$SERVER_PID
trap 'kill -KILL $server 2>/dev/null || true' EXIT
read -r -t 60 _ _ _ address <&"${SERVER[0]}"
read -r -t 60 token <&"${SERVER[0]}"
export "${token?}" SERVED=remote:$address

health=$(head -c 5 /dev/zero | curl --silent --noproxy '*' --http2-prior-knowledge --data-binary @- \
  -H 'content-type: application/grpc' -H 'te: trailers' "http://$address/grpc.health.v1.Health/Check" | od -An -tx1)
[[ $health == *'02 08 01' ]] || { echo "the health check gave: $health"; exit 1; }

shift
"$@"
kill -TERM "$server"
wait "$server"
