import type { EventData, Evidence, NodeReport, WorkerView } from '#contracts';
import { afterKeepalive, type WorkerState } from '../../admission/index.js';
import type { Cluster } from '../cluster.js';
import type { Context, Decision } from '../decision.js';
import { runningOn, type Node } from '../entities.js';
import { takeHealth } from '../failures/quarantine.js';
import { groupsOn, moveOffDead } from '../groups/reschedule.js';
import { loseAttempts } from '../jobs/leases.js';
import { takeAttemptReport, takeSilence } from '../jobs/reports.js';
import { drainSelf } from './drain.js';

/** The living node that belongs to this connection. What any other connection says is stale. */
export function nodeOn({ nodes }: Cluster, from: { node: string; connection: string }): Node | undefined {
  const node = nodes.get(from.node);
  return node?.life === 'alive' && node.registration.connection === from.connection ? node : undefined;
}

/** The death, the fate of its attempts and the rescheduling of its groups are one decision, so one commit. */
export function* loseNode(
  context: Context,
  node: Node,
  reason: EventData<'node.died'>['reason'],
  evidence?: Evidence,
): Decision {
  yield { type: 'node.died', data: { node: node.name, reason } };
  const causePosition = context.cluster.position;
  // Those that were lost already ran under an earlier worker, for which this one cannot speak.
  const attempts = [...node.attempts].filter(({ lost }) => !lost);
  yield* loseAttempts(context, attempts, evidence, causePosition);
  for (const group of groupsOn(node)) yield* moveOffDead(context, group, node);
}

export function workerStateOf(node: Node): WorkerState {
  const { offer, pause, withheldBytes } = node;
  return { admitsWhenIdle: offer.admitsWhenIdle === true, idle: runningOn(node) === 0, pause, withheldBytes };
}

function* takeKeepalive(node: Node, view: WorkerView): Decision {
  const resumption = afterKeepalive(workerStateOf(node), node.registration.connection, view);
  if (resumption)
    yield { type: 'node.resumed', data: { node: node.name, freeBytes: view.freeBytes, ...resumption } };
}

/** Reports from an old connection, or about an attempt that has ended or is another node's, change nothing. */
export function* takeNodeReport(context: Context, said: NodeReport): Decision {
  const node = nodeOn(context.cluster, said);
  if (!node) return;
  if (said.kind === 'keepalive') return yield* takeKeepalive(node, said.view);
  if (said.kind === 'health') return yield* takeHealth(node, said.problem);
  if (said.kind === 'drain') return yield* drainSelf(context, node, said.reason, said.deadlineMs);
  if (said.kind === 'goodbye') return yield* loseNode(context, node, 'goodbye', 'goodbye');

  const attempt = context.cluster.attempts.get(said.kind === 'attempt' ? said.report.attempt : said.attempt);
  if (attempt?.node !== node || attempt.lost) return;
  if (said.kind === 'never-sent') return yield* takeSilence(context, attempt, 0, said.kind);
  if (said.kind === 'unacknowledged') return yield* takeSilence(context, attempt, said.viewVersion);
  yield* takeAttemptReport(context, attempt, said.report, said.viewVersion);
  // Someone undrained a worker that is shutting down. Without this, tasks would bounce off it until it is gone.
  if (said.report.kind === 'declined' && said.report.reason === 'shutting-down')
    yield* drainSelf(context, node, 'shutdown');
}
