# The command of every job that sbatch, salloc and srun submit, on each of its nodes.
#
# On the first node of a batch job it becomes the script, so that signals and the exit code are the script's own.
# Everywhere else it only holds the node, for steps to run beside it.

if [[ ${BERTH_RANK:-0} == 0 && $SLURM_BRIDGE_SCRIPT_0 ]]; then
  _prolog=$("$BERTH_NODEJS" "$BERTH_PROGRAMS/slurm.js" prolog) || exit
  eval "$_prolog"
  _is_script=1
  . "$BERTH_PROGRAMS/slurm/task.bash"
fi

# A signal for the script also comes here, and must end nothing. The SIGTERM of a stop reaches the subshell too.
trap : HUP INT QUIT ABRT USR1 USR2 ALRM TERM XCPU
# salloc and srun end their job by writing its exit code to this.
_end=$TMPDIR/slurm-end-$BERTH_JOB_ID-$BERTH_TASK_INDEX
command -p mkfifo -m 600 "$_end" || exit
_code=$(read -r _line <>"$_end" && echo "$_line")
command -p rm -f "$_end"
exit "${_code:-143}"
