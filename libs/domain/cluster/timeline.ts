import type { Cursor } from '#contracts';
import { nextId, type Context, type Decision } from './decision.js';

/** Opens an empty ledger, or marks that this one lacks an event which someone has seen. */
export function* startTimeline(context: Context, lost?: Cursor): Decision {
  const timeline = nextId(context, 'l');
  yield {
    type: 'timeline.started',
    data: {
      timeline,
      reason: lost ? 'restored' : 'created',
      lostPosition: lost?.position,
      lostHash: lost?.hash,
    },
  };
}
