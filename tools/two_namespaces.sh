#!/usr/bin/env bash
# Trains on two "hosts", network namespaces joined only by a veth pair, and checks that the gradients
# crossed it and that the losses are those of a run over shared memory. Needs root and iproute2.
#   tools/two_namespaces.sh [TRAIN_VIT [FASHION_MNIST_FOLDER]]
set -euo pipefail

program=${1:-build/release/bin/train_vit}
data=${2:-/usr/share/datasets/fashion-mnist}/train-images-idx3-ubyte.gz
steps=50
# The namespaces have no other link, so these addresses cannot clash with a real network's.
first=10.77.0.1
second=10.77.0.2
prefix=retape-$$-

fail() {
  echo "two_namespaces.sh: $*" >&2
  exit 1
}

((EUID == 0)) || fail "making network namespaces needs root"
command -v ip >/dev/null || fail "ip is missing; install iproute2"
[[ -x $program ]] || fail "$program is missing; build train_vit first"
[[ -f $data ]] || fail "$data is missing"
program=$(realpath "$program")
data=$(realpath "$data")

namespaces=()
work=$(mktemp -d)
clean_up() {
  local namespace
  for namespace in "${namespaces[@]}"; do
    ip netns pids "$namespace" | xargs --no-run-if-empty kill || true
    ip netns delete "$namespace"
  done
  rm -rf "$work"
}
trap clean_up EXIT

make_hosts() {
  local host
  for host in $first $second; do
    ip netns add "$prefix$host"
    namespaces+=("$prefix$host")
  done
  ip -n "$prefix$first" link add veth0 type veth peer name veth0 netns "$prefix$second"
  for host in $first $second; do
    ip -n "$prefix$host" address add "$host/24" dev veth0
    ip -n "$prefix$host" link set veth0 up
    ip -n "$prefix$host" link set lo up
  done

  # mpirun's stand-in for ssh. MPI tells machines apart by name, so each gets a name of its own.
  cat >"$work/on_host" <<SCRIPT
#!/bin/sh
host=\$1
shift
exec ip netns exec "$prefix\$host" unshare --uts sh -c "hostname \$host; \$*"
SCRIPT
  chmod +x "$work/on_host"
}

# train NAME MPIRUN_FLAG...
train() {
  local command=(mpirun --allow-run-as-root --timeout 300 --bind-to none -n 2 "${@:2}"
    "$program" --model vit-mnist --train-data "$data" --max-steps "$steps" --batch-size 32
    --threads 1 --output "$work/$1")
  "$work/on_host" $first "${command[*]@Q}" </dev/null | tee "$work/$1.log"
}

bytes_sent_by() { ip netns exec "$prefix$1" cat /sys/class/net/veth0/statistics/tx_bytes; }

losses() { grep -o '"loss": *[^,}]*' "$work/$1/metrics.jsonl"; }

make_hosts
echo "== over shared memory"
train shared --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo
declare -A before=([$first]=$(bytes_sent_by $first) [$second]=$(bytes_sent_by $second))

echo "== over TCP, from $first to $second"
train tcp --host "$first,$second" --mca plm_rsh_agent "$work/on_host" --mca pml ob1 \
  --mca btl self,tcp --mca btl_tcp_if_include veth0 --mca oob_tcp_if_include veth0

# Whatever the algorithm, each of two ranks must send as many numbers per step as it has gradients.
parameters=$(awk '$1 == "parameters" { print $2 }' "$work/tcp.log")
gradient_bytes=$((steps * parameters * 4))
((gradient_bytes > 0)) || fail "train_vit did not print its number of parameters"
echo "== $steps steps have $gradient_bytes bytes of gradients"
for host in $first $second; do
  sent=$(($(bytes_sent_by "$host") - ${before[$host]}))
  echo "$host sent $sent bytes over the pair, and ${before[$host]} before that run"
  ((sent >= gradient_bytes)) || fail "the gradients took another way"
done

# A sum of two has no order to differ in, so even the last bits must agree.
(($(losses tcp | wc -l) == steps)) || fail "metrics.jsonl does not have $steps losses"
diff <(losses shared) <(losses tcp) || fail "the losses differ"
echo "all $steps losses equal those over shared memory, bit for bit"
