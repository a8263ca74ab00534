import type { Assignment, Rules } from '#contracts';
import { type Attempt, graceOf, isCleared, queueKeyOf, resultsOf } from '#domain/cluster';
import { jobTokenOf } from '#runtime';
import { peerGpusOf } from './peer-gpus.js';

/** Field by field, so that what the ledger gains does not reach workers by accident. */
export function assignmentOf(
  attempt: Attempt,
  rules: Rules,
  nowMs: number,
  serviceToken: string,
): Assignment {
  const { placed, stopping, leader } = attempt;
  const { spec } = attempt.job;
  // Time is sent as what is left, since the worker's clock may differ.
  const leftUntil = (atMs: number): number => Math.max(0, Math.round(atMs - nowMs));
  const startPhase = isCleared(attempt) ? 'run' : 'admit';
  return {
    attempt: attempt.id,
    job: placed.job,
    project: placed.project,
    account: attempt.unixAccount,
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
    peerGpus: peerGpusOf(attempt),
    command: spec.command,
    image: spec.image,
    env: spec.env,
    cwd: spec.cwd,
    workdir: spec.workdir,
    toolchain: spec.toolchain,
    environment: spec.environment,
    parameters: spec.parameters && true,
    results: resultsOf(attempt.job, placed.task),
    collect: spec.collect,
    output: spec.output,
    stdin: spec.stdin && true,
    pty: spec.pty && { columns: spec.pty.columns, rows: spec.pty.rows },
    port: spec.port,
    jobToken: spec.jobToken && jobTokenOf(serviceToken, attempt.id),
    secrets: spec.secrets,
    timeoutMs: spec.timeoutMs,
    warning: spec.warning && {
      signal: spec.warning.signal,
      beforeMs: spec.warning.beforeMs,
      to: spec.warning.to,
    },
    // A ledger that is restored from a backup uses positions again.
    signals: attempt.signals?.map(({ position, atMs, signal, to, isWarning }) => {
      return { id: `${position}-${atMs}`, signal, to, isWarning };
    }),
    leaseMs: attempt.leaseMs,
    phase: stopping ? 'stop' : startPhase,
    graceMs: stopping ? leftUntil(stopping.killAtMs) : graceOf(rules, attempt.job),
    termInMs: stopping?.termAtMs && leftUntil(stopping.termAtMs),
    gang: spec.gang !== undefined,
    queue: attempt.node.offer.queuesAhead && spec.tasks > 1 && !spec.gang ? queueKeyOf(attempt) : undefined,
    queuedAhead: attempt.queuedAhead,
    recalled: attempt.recalled,
    leader: leader && { address: leader.address, port: leader.port },
  };
}
