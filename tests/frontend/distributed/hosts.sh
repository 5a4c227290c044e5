#!/bin/bash
# hosts.sh RATE COMMAND...: runs a command as four ranks on two hosts, which are network namespaces
# joined by a link of that rate. The link is cut once a file named `cut` is in the working folder.
set -eu
if [[ $1 == --on ]]; then
  # mpirun calls this in place of ssh.
  shift 2
  exec nsenter --target "$SECOND_HOST" --net --uts sh -c "$*"
elif [[ -z ${IN_NAMESPACES-} ]]; then
  IN_NAMESPACES=1 exec unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi

unshare --net --uts sleep infinity &
export SECOND_HOST=$!
while [[ $(readlink "/proc/$SECOND_HOST/ns/net") == $(readlink /proc/self/ns/net) ]]; do sleep 0.01; done
ip link add wire type veth peer name wire netns "$SECOND_HOST"
for number in 1 2; do
  nsenter --target $((number == 1 ? $$ : SECOND_HOST)) --net --uts sh -ec "
    hostname host$number
    ip link set lo up
    ip address add 10.0.0.$number/24 dev wire
    ip link set wire up
    [ $1 = any ] || tc qdisc add dev wire root tbf rate $1 burst 256kb latency 50ms"
done
shift
(
  until [[ -e cut ]]; do sleep 0.05; done
  ip link set wire down
) &
timeout 600 mpirun -n 4 --host 10.0.0.1:2,10.0.0.2:2 --allow-run-as-root --oversubscribe --bind-to none \
  --mca plm_rsh_agent "$0 --on" --mca pml ob1 --mca btl self,vader,tcp --mca mpi_yield_when_idle 1 \
  --mca oob_tcp_keepalive_time 2 --mca oob_tcp_keepalive_intvl 1 --mca oob_tcp_keepalive_probes 4 \
  --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire -x LSAN_OPTIONS=detect_leaks=0 "$@"
