#!/usr/bin/env bash
# Usage: unshare --map-root-user --net --uts two_hosts.sh COMMAND...
# Joins this network namespace, 10.0.0.1, to a second one, 10.0.0.2, and runs
# the command here. ./second_host then stands in for ssh.
set -euo pipefail
unshare --net --uts bash -c 'hostname second; touch ready; exec sleep 600' >/dev/null 2>&1 &
second=$!
trap 'kill $second' EXIT
until [[ -e ready ]]; do sleep 0.05; done
rm ready
there=(nsenter --target "$second" --net --uts --preserve-credentials)
ip link add wire type veth peer name wire netns "$second"
up='ip address add 10.0.0.$0/24 dev wire && ip link set wire up && ip link set lo up'
bash -c "$up" 1
"${there[@]}" bash -c "$up" 2
printf '#!/usr/bin/env bash\nshift\nexec %s bash -c "$*"\n' "${there[*]}" >second_host
chmod +x second_host
"$@"
