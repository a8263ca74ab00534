# Becomes a batch script or one task of a step, given as the arguments. It does what only the node can: it picks the
# task's GPUs, and opens its files.

# These were the submitter's, and hold only where they can be used.
for _name in HOME TMPDIR XDG_RUNTIME_DIR; do
  _given=SLURM_BRIDGE_$_name
  [[ -d ${!_given} && -w ${!_given} ]] && export "$_name=${!_given}"
  unset "$_given"
done

[[ $PATH == "$BERTH_PROGRAMS/slurm/bin:"* ]] || export PATH=$BERTH_PROGRAMS/slurm/bin:${PATH:-/usr/bin:/bin}
export SLURM_TASK_PID=$$

if [[ -v SLURM_BRIDGE_GPUS ]]; then
  _all=(${CUDA_VISIBLE_DEVICES//,/ }) _own=
  for _place in $SLURM_BRIDGE_GPUS; do _own+=,${_all[_place]}; done
  export CUDA_VISIBLE_DEVICES=${_own#,}
fi
[[ ! $_is_script && $CUDA_VISIBLE_DEVICES ]] && export SLURM_STEP_GPUS=$CUDA_VISIBLE_DEVICES

_prepare() {
  [[ $1 != ?*/* || -d ${1%/*} ]] || command -p mkdir -p -- "${1%/*}" || exit
  if [[ $SLURM_BRIDGE_OPEN_MODE == append ]]; then : >>"$1"; else : >"$1"; fi || exit
}

# A script's output also goes on to "berth logs". The copier outlasts any signal, and is no child of the script's.
_copy() {
  trap '' HUP INT QUIT ABRT USR1 USR2 ALRM TERM XCPU
  (exec tee -a -- "$1") <&0 &
}

_in=$SLURM_BRIDGE_STDIN _out=$SLURM_BRIDGE_STDOUT _err=$SLURM_BRIDGE_STDERR
[[ $_in ]] && { exec <"$_in" || exit; }
[[ $_out ]] && _prepare "$_out"
[[ $_err ]] && _prepare "$_err"
if [[ $_is_script && -f $_out ]]; then exec > >(_copy "$_out"); elif [[ $_out ]]; then exec >>"$_out"; fi
if [[ $_err && $_err -ef $_out ]]; then
  exec 2>&1
elif [[ $_is_script && -f $_err ]]; then
  exec 2> >(_copy "$_err" >&2)
elif [[ $_err ]]; then
  exec 2>>"$_err"
fi

unset SLURM_BRIDGE_{STDIN,STDOUT,STDERR,OPEN_MODE,GPUS}
# Slurm also looks for a program in the working folder.
[[ $1 != */* && -f $1 && -x $1 ]] && ! type -P -- "$1" >/dev/null && set -- "./$1" "${@:2}"
exec -- "$@"
