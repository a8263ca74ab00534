import type { BerthClient } from '#client';
import { BerthError, parseEvent, type Cursor, type LedgerEntry } from '#contracts';
import { note } from '../output/print.js';
import type { Line, Source } from './source.js';

interface Page {
  entries: LedgerEntry[];
  head: Cursor;
}

/** Up to the head as it was at the first page, which is where a commit ends. The next page loads meanwhile. */
async function* pages(
  store: Line['store'],
  after: (position: number) => Promise<Page>,
  advance?: (share: number) => void,
): AsyncGenerator<Line[]> {
  let page = await after(0);
  const end = page.head.position;
  while (end > 0) {
    const entries = page.entries.filter(({ position }) => position <= end);
    const last = page.entries.at(-1)?.position;
    if (last === undefined)
      throw new BerthError('incomplete', `the ${store}'s events end before its head at position ${end}`);
    const next = last < end ? after(last) : undefined;
    next?.catch(() => undefined);
    advance?.(Math.min(1, last / end));
    yield entries.map((entry) => ({ store, entry, event: parseEvent(entry) }));
    if (!next) return;
    page = await next;
  }
}

export function clusterSource(client: BerthClient): Source {
  return {
    live: true,
    async *read({ scaling }, advance) {
      if ((await client.query('whoami', {})).role !== 'administrator')
        throw new BerthError(
          'forbidden',
          'an audit reads the whole ledger, which needs the role administrator',
        );
      let hasScaled = false;
      for await (const lines of pages('ledger', (after) => client.query('events.list', { after }), advance)) {
        hasScaled ||= lines.some(({ event }) => event.type === 'nodetype.applied');
        yield lines;
      }
      if (scaling === 'no' || !hasScaled) return;
      try {
        yield* pages('autoscaler', (after) =>
          client.query('scale.events', { after }, { retryForMs: scaling === 'required' ? undefined : 0 }),
        );
      } catch (error) {
        if (!(error instanceof BerthError && error.retryable)) throw error;
        if (scaling === 'required')
          throw new BerthError('incomplete', `the autoscaler's events are missing: ${error.message}`);
        note(`the autoscaler's events are left out: ${error.message}`);
      }
    },
  };
}
