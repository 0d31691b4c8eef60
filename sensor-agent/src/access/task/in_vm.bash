#!/bin/bash
# Runs one task in a VM. The last three arguments are lines for the guest's shell.
set -e -o pipefail
key=$1 hosts=$2 login=$3 start=$4 collect=$5 clear=$6

vm() {
    ssh -F none -i "$key" -o IdentitiesOnly=yes -o BatchMode=yes -o ConnectTimeout=5 \
        -o UserKnownHostsFile="$hosts" -o HostKeyAlias=vm -o StrictHostKeyChecking=yes \
        -o ServerAliveInterval=30 "$login" "$1"
}

# A guest has its address before it has its keys. After ten minutes the cause is shown.
until vm true 2>/dev/null; do
    [ $SECONDS -lt 600 ] || vm true
    sleep 1
done
tar -cf - . | vm "$start"
[ -z "$collect" ] || vm "$collect" | tar -xf -
vm "$clear" || true
