import type { NodeReport, WorkerView } from '#contracts';
import { afterKeepalive } from '../../admission/index.js';
import type { Context, Decision } from '../decision.js';
import { takeAttemptReport, takeSilence } from '../jobs/reports.js';
import { drainSelf } from './drain.js';
import { nodeOn } from './find.js';
import { loseNode } from './lose.js';
import { standingOf, type Node } from './node.js';

function* takeKeepalive(node: Node, view: WorkerView): Decision {
  const resumption = afterKeepalive(standingOf(node), node.registration.connection, view);
  if (resumption)
    yield { type: 'node.resumed', data: { node: node.name, freeBytes: view.freeBytes, ...resumption } };
}

/** Reports from an old connection, or about an attempt that has ended or is another node's, change nothing. */
export function* takeNodeReport(context: Context, said: NodeReport): Decision {
  const node = nodeOn(context.cluster, said);
  if (!node) return;
  if (said.kind === 'keepalive') return yield* takeKeepalive(node, said.view);
  if (said.kind === 'drain') return yield* drainSelf(context, node, said.reason, said.deadlineMs);
  if (said.kind === 'goodbye') return yield* loseNode(context, node, 'goodbye');

  const attempt = context.cluster.attempts.get(said.kind === 'attempt' ? said.report.attempt : said.attempt);
  if (attempt?.node !== node) return;
  if (said.kind === 'unacknowledged') return yield* takeSilence(context, attempt, said.viewVersion);
  yield* takeAttemptReport(context, attempt, said.report, said.viewVersion);
  // Someone undrained a worker that is shutting down. Without this, tasks would bounce off it until it is gone.
  if (said.report.kind === 'declined' && said.report.reason === 'shutting-down')
    yield* drainSelf(context, node, 'shutdown');
}
