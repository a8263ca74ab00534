import type { Assignment, Rules } from '#contracts';
import { graceOf, isCleared, resultsOf, type Attempt } from '#domain/cluster';

/** Field by field, so that what the ledger gains does not reach workers by accident. */
export function assignmentOf(attempt: Attempt, rules: Rules, nowMs: number): Assignment {
  const { placed, stopping, leader } = attempt;
  const { spec } = attempt.job;
  const startPhase = isCleared(attempt) ? 'run' : 'admit';
  return {
    attempt: attempt.id,
    job: placed.job,
    project: placed.project,
    task: placed.task,
    // A retry's tasks split their work as they did the first time.
    tasks: spec.retryOf?.originalTasks ?? spec.tasks,
    number: placed.number,
    node: placed.node,
    resources: { cpuMillis: placed.resources.cpuMillis, memoryBytes: placed.resources.memoryBytes },
    devices: placed.devices?.map(({ claim, request, driver, pool, device, gpuIndex, gpuUuid, ...terms }) => {
      const isShared = (terms.shareMillis ?? 1000) < 1000 || !!terms.consumed || terms.adminAccess;
      return { claim, request, driver, pool, device, gpuIndex, gpuUuid, shared: isShared || undefined };
    }),
    command: spec.command,
    env: spec.env,
    cwd: spec.cwd,
    workdir: spec.workdir,
    toolchain: spec.toolchain,
    environment: spec.environment,
    parameters: spec.parameters && true,
    results: resultsOf(attempt.job, placed.task),
    collect: spec.collect,
    output: spec.output,
    stdin: spec.stdin,
    pty: spec.pty && { columns: spec.pty.columns, rows: spec.pty.rows },
    port: spec.port,
    secrets: spec.secrets,
    timeoutMs: spec.timeoutMs,
    leaseMs: attempt.leaseMs,
    phase: stopping ? 'stop' : startPhase,
    // Time is sent as what is left, since the worker's clock may differ.
    graceMs: stopping ? Math.max(0, Math.round(stopping.killAtMs - nowMs)) : graceOf(rules, attempt.job),
    gang: spec.gang !== undefined,
    leader: leader && { address: leader.address, port: leader.port },
  };
}
