import { formatInstant, reject } from '#domain/cluster';
import type { Handlers } from '../call.js';

export const momentHandlers: Handlers<'moment.find'> = {
  async 'moment.find'({ atMs }, call) {
    if (call.moment) return call.moment;
    await call.confirmLead();
    const { nowMs, position: head, term } = call;
    if (atMs === undefined) return { position: head, atMs: nowMs };
    if (atMs > nowMs)
      reject('invalid', `atMs: that time is in the future; it is now ${formatInstant(nowMs)}`);
    const position = await term.past().positionAt(atMs, head);
    const moment = await term.past().momentAt(Math.max(position, 1));
    if (position === 0) reject('invalid', `atMs: the ledger begins at ${formatInstant(moment.atMs)}`);
    return moment;
  },
};
