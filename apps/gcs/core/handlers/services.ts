import { recheckProposal, loseNode, nodeOn, registerNode, takeNodeReport } from '#domain/cluster';
import type { Handlers } from '../call.js';
import { checkSeenEvent } from './ledger.js';

export const serviceHandlers: Handlers<'placement.propose' | 'node.register' | 'node.report' | 'node.lose'> =
  {
    'placement.propose': ({ proposals }, call) =>
      call.decide(function* (context) {
        const refused = [];
        for (const [index, proposal] of proposals.entries()) {
          const code = yield* recheckProposal(context, proposal);
          if (code) refused.push({ index, code });
        }
        return { refused };
      }),

    async 'node.register'(hello, call) {
      const stale = await call.decide((context) => registerNode(context, hello));
      // Only now is the worker's token known to be good.
      if (hello.seen) await checkSeenEvent(call, hello.seen);
      return { stale };
    },

    'node.report': ({ reports }, call) =>
      call.decide(function* (context) {
        for (const report of reports) yield* takeNodeReport(context, report);
        return {};
      }),

    'node.lose': ({ epoch, nodes }, call) =>
      call.decide(function* (context) {
        // Silence that was observed under another epoch may have been the control plane's own.
        if (epoch !== call.term.epoch) return {};
        for (const silent of nodes) {
          const node = nodeOn(context.cluster, silent);
          if (node) yield* loseNode(context, node, silent.reason);
        }
        return {};
      }),
  };
