import type { Assignment, Rules } from '#contracts';
import { graceOf, isCleared, type Attempt } from '#domain/cluster';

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
    tasks: spec.tasks,
    number: placed.number,
    node: placed.node,
    resources: { cpuMillis: placed.resources.cpuMillis, memoryBytes: placed.resources.memoryBytes },
    devices: placed.devices?.map(({ claim, request, driver, pool, device, gpuIndex, gpuUuid }) => {
      return { claim, request, driver, pool, device, gpuIndex, gpuUuid };
    }),
    command: spec.command,
    env: spec.env,
    cwd: spec.cwd,
    workdir: spec.workdir,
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

/** A worker of protocol 1 refuses the fields that it does not know. */
export function forProtocol1(assignment: Assignment): Assignment {
  const devices = assignment.devices?.map((device) => ({ ...device, gpuUuid: undefined }));
  return { ...assignment, devices, leaseMs: undefined };
}
