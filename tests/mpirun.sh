#!/usr/bin/env bash
# OpenMPI's mpirun for tests: all ranks stay on this machine, however few its cores.
as_root=()
if ((EUID == 0)); then as_root=(--allow-run-as-root); fi
exec mpirun "${as_root[@]}" --mca btl self,vader --mca oob_tcp_if_include lo --oversubscribe \
  --stdin none "$@"
