import {
  didYouMean,
  formatDuration,
  MAX_DURATION_MS,
  type Checked,
  type Drain,
  type DrainReason,
  type Maintenance,
} from '#contracts';
import type { Cluster } from '../cluster.js';
import { reject, type Context, type Decision } from '../decision.js';
import { isEmpty, keepsResults, type Attempt, type Node } from '../entities.js';
import { liftQuarantines } from '../failures/quarantine.js';
import { groupsOn, moveOffDraining } from '../groups/reschedule.js';
import { giveUp } from '../jobs/leases.js';
import { enforceEviction } from '../jobs/signals.js';
import { runMsOf } from '../queue/pending.js';
import { recall } from '../queue/queue-ahead.js';

const DEFAULT_GRACE_MS = 30_000;
/** A command may be slow to arrive, or its sender's clock behind. A time that has just passed means now. */
const JUST_PASSED_MS = 60_000;

export function nodeNamed({ nodes }: Cluster, name: string): Node {
  return (
    nodes.get(name) ?? reject('unknown-node', `no node is named ${name}${didYouMean(name, nodes.keys())}`)
  );
}

/** Whether it may still run when its node's maintenance begins. What was placed with that in view does not. */
export function outlastsWindow(
  cluster: Cluster,
  { job, node, placedAtMs, released, stopping }: Attempt,
): boolean {
  const goneByMs = Math.min(placedAtMs + runMsOf(cluster, job), stopping?.killAtMs ?? Infinity);
  return !released && goneByMs > (node.maintenance?.atMs ?? Infinity);
}

/** A warning or a grace period that is longer than the deadline begins before the drain does. */
function* prepareForMaintenance(context: Context, node: Node): Decision {
  if (node.maintenance?.deadlineAtMs === undefined || node.life !== 'alive') return;
  const { deadlineAtMs: killAtMs, graceMs, position: causePosition } = node.maintenance;
  const staying = [...node.attempts].filter((attempt) => outlastsWindow(context.cluster, attempt));
  yield* enforceEviction(context, staying, { reason: 'DRAINED', causePosition, killAtMs, graceMs });
}

/** Does what the node's drain and its maintenance call for by now. */
export function* enforceDrain(context: Context, node: Node): Decision {
  yield* recall(node.queuedAhead, 'drain');
  if (node.maintenance && context.nowMs >= node.maintenance.atMs)
    return yield* beginMaintenance(context, node, node.maintenance);
  yield* prepareForMaintenance(context, node);
  if (!node.drain || node.life !== 'alive') return;
  const { deadlineAtMs: killAtMs = Infinity, graceMs, position: causePosition } = node.drain;
  yield* enforceEviction(context, node.attempts, { reason: 'DRAINED', causePosition, killAtMs, graceMs });
  for (const group of groupsOn(node)) yield* moveOffDraining(context, group, node);
}

/** Without what only the ledger's state needs. */
export function describeDrain({ reason, deadlineAtMs, graceMs }: Drain): Drain {
  return { reason, deadlineAtMs, graceMs };
}

function hasTerms(drain: Drain, { deadlineAtMs, graceMs }: Omit<Drain, 'reason'>): boolean {
  return drain.deadlineAtMs === deadlineAtMs && drain.graceMs === graceMs;
}

function* setDrain(context: Context, node: Node, drain: Drain): Decision {
  if (node.drain?.reason === drain.reason && hasTerms(node.drain, drain)) return;
  yield { type: 'node.draining', data: { node: node.name, ...drain } };
  yield* enforceDrain(context, node);
}

function* beginMaintenance(context: Context, node: Node, { deadlineAtMs, graceMs }: Maintenance): Decision {
  const reason = node.drain?.reason === 'preemption' ? 'preemption' : 'maintenance';
  yield {
    type: 'node.draining',
    data: { node: node.name, reason, ...sooner(node, { deadlineAtMs, graceMs }) },
  };
  yield* enforceDrain(context, node);
}

/** Without a grace period of its own, work gets the last half of a short deadline. */
function termsOf(
  { nowMs }: Pick<Context, 'nowMs'>,
  deadlineMs: number | undefined,
  graceMs?: number,
): Omit<Drain, 'reason'> {
  if (deadlineMs === undefined) return { graceMs: graceMs ?? DEFAULT_GRACE_MS };
  return {
    deadlineAtMs: nowMs + deadlineMs,
    graceMs: graceMs ?? Math.min(DEFAULT_GRACE_MS, Math.ceil(deadlineMs / 2)),
  };
}

/** The terms that end sooner. */
function sooner(node: Node, terms: Omit<Drain, 'reason'>): Omit<Drain, 'reason'> {
  if (!node.drain || (terms.deadlineAtMs ?? Infinity) < (node.drain.deadlineAtMs ?? Infinity)) return terms;
  return { deadlineAtMs: node.drain.deadlineAtMs, graceMs: node.drain.graceMs };
}

function refuseIfKeeping({ nowMs }: Context, node: Node): void {
  if (!keepsResults(node, nowMs)) return;
  const until = new Date(node.keepsResultsUntilMs ?? nowMs).toISOString();
  reject('node-busy', `${node.name} keeps results that could not be stored, until ${until}`);
}

/** It replaces the maintenance that was ahead, and leaves a drain that has begun as it is. */
function* setMaintenance(
  context: Context,
  node: Node,
  askedMs: number,
  { deadline, grace }: Checked<'node.drain'>,
): Decision {
  const aheadMs = askedMs - context.nowMs;
  if (aheadMs < -JUST_PASSED_MS) reject('invalid', `atMs: ${new Date(askedMs).toISOString()} is in the past`);
  if (aheadMs > MAX_DURATION_MS)
    reject('invalid', `atMs: must be at most ${formatDuration(MAX_DURATION_MS)} ahead`);
  const atMs = Math.max(askedMs, context.nowMs);
  const terms = termsOf({ nowMs: atMs }, deadline, grace);
  if (node.maintenance?.atMs === atMs && hasTerms(node.maintenance, terms)) return;
  yield { type: 'node.maintenance', data: { node: node.name, reason: 'maintenance', atMs, ...terms } };
  yield* enforceDrain(context, node);
}

export function* drainNode(context: Context, command: Checked<'node.drain'>): Decision {
  const node = nodeNamed(context.cluster, command.node);
  if (node.life === 'retired') reject('node-retired', `${node.name} is retired`);
  if (command.reason === 'idle') {
    if (!isEmpty(node)) reject('node-busy', `${node.name} holds work`);
    refuseIfKeeping(context, node);
    if (node.drain && node.drain.reason !== 'idle')
      reject('node-draining', `${node.name} is already draining for ${node.drain.reason}`);
  }
  if (command.atMs !== undefined) return yield* setMaintenance(context, node, command.atMs, command);
  const terms = termsOf(context, command.deadline, command.grace);
  // A new deadline replaces the old one, but nobody can put off a preemption.
  const preempted = node.drain?.reason === 'preemption';
  const keep = preempted || command.deadline === undefined;
  yield* setDrain(context, node, {
    reason: preempted ? 'preemption' : command.reason,
    ...(keep ? sooner(node, terms) : terms),
  });
}

/** A shutdown never replaces an operator's reason, or the worker's return would lift that drain. */
export function* drainSelf(
  context: Context,
  node: Node,
  asked: 'shutdown' | 'preemption',
  deadlineMs?: number,
): Decision {
  const reason = asked === 'shutdown' ? (node.drain?.reason ?? asked) : asked;
  yield* setDrain(context, node, { reason, ...sooner(node, termsOf(context, deadlineMs)) });
}

export function* undrainNode(context: Context, name: string, only?: DrainReason): Decision {
  const node = nodeNamed(context.cluster, name);
  if (node.life === 'retired') reject('node-retired', `${node.name} is retired, which cannot be undone`);
  const lifts = (drain: Drain | undefined): boolean => !!drain && (only ?? drain.reason) === drain.reason;
  const { drain, maintenance } = node;
  if (lifts(drain) || lifts(maintenance)) {
    const keepsMaintenance = (maintenance && !lifts(maintenance)) || undefined;
    yield { type: 'node.undrained', data: { node: name, keepsMaintenance } };
    // Only the maintenance was to be called off. Nothing is placed in between.
    if (drain && !lifts(drain)) yield* setDrain(context, node, describeDrain(drain));
  }
  if (!only) yield* liftQuarantines(node);
}

/**
 * Whoever retires a dead node vouches that nothing runs there, and gives up the results that it keeps, unless they
 * do so only `ifEmpty`. Its tokens go with it, so that it stays out after its name is forgotten.
 */
export function* retireNode(context: Context, name: string, ifEmpty = false): Decision {
  const { cluster } = context;
  const node = nodeNamed(cluster, name);
  if (node.life === 'retired') return;
  if (node.life === 'alive' && !node.drain) reject('node-busy', `${name} takes work; drain it first`);
  if (!isEmpty(node) && node.life === 'alive') reject('node-busy', `${name} still holds work`);
  if (!isEmpty(node) && ifEmpty) reject('node-busy', `${name} is dead, but its tasks may still run`);
  if (ifEmpty) refuseIfKeeping(context, node);
  for (const attempt of node.attempts)
    yield* giveUp(context, [attempt], 'retired', attempt.lost?.position ?? 0);
  yield { type: 'node.retired', data: { node: name } };
  for (const { id, grant } of cluster.tokens.byId.values()) {
    if (grant.node === name) yield { type: 'token.revoked', data: { token: id } };
  }
}
