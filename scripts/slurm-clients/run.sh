#!/bin/bash
# Runs unmodified Slurm clients against a local cluster of its own. It is not part of the tests, since the clients
# take gigabytes and a time limit takes a minute. The argument is an environment from conda-forge that has them:
#
#   micromamba create -p /opt/clients -c conda-forge python=3.12 submitit dask-jobqueue pytorch-cpu lightning
#   scripts/slurm-clients/run.sh /opt/clients
set -euo pipefail
clients=$(cd "${1:?give the folder of a conda environment}" && pwd)
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
chmod 755 "$work"
unset BERTH_URL BERTH_TOKEN
export BERTH_DIR=$work/cluster
berth=$here/../../bin/berth
trap '"$berth" down >/dev/null; rm -rf "$work"' EXIT

"$berth" up --detach --workers 2 --cpu 2 --memory 4Gi >/dev/null
"$berth" slurm install "$work/bin" >/dev/null
export PATH=$work/bin:$clients/bin:$(dirname "$(command -v node)"):$PATH
cd "$work"

python "$here/with_submitit.py"
python "$here/with_dask.py"

sbatch --wait --output torchrun.out "$here/../../examples/slurm/torchrun.sbatch" "$here/../../examples/torchrun/train.py" ||
  { cat torchrun.out; exit 1; }
grep '^rank' torchrun.out | sort
[[ $(grep -c '^rank [01] of 2 on local-[12]: y = 3.000x + 2.000$' torchrun.out) == 2 ]]

python "$here/with_lightning.py"
"$berth" audit verify
