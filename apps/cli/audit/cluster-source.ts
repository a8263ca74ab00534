import type { BerthClient } from '#client';
import {
  BerthError,
  parseEvent,
  type Candidates,
  type Cursor,
  type LedgerEntry,
  type SnapshotHeader,
} from '#contracts';
import { emptyCluster, restoreChunk } from '#domain/cluster';
import { note } from '../output/print.js';
import type { Moment } from './moment.js';
import type { Line, PastState, Selection, Source } from './source.js';

const LATEST = Number.MAX_SAFE_INTEGER;
/** Those of an earlier release may be hundreds, and none of them is of use. */
const SNAPSHOT_TRIES = 4;

interface Page {
  entries: LedgerEntry[];
  /** How far the page reaches, if it may leave events out. */
  next?: Cursor;
  head: Cursor;
}

/** Up to the head as it was at the first page, which is where a commit ends. The next page loads meanwhile. */
async function* pages(
  store: Line['store'],
  from: number,
  read: (after: { position: number; hash?: string }) => Promise<Page>,
  advance?: (share: number) => void,
): AsyncGenerator<Line[]> {
  const start = Math.max(0, from - 1);
  let page = await read({ position: start });
  const end = page.head.position;
  for (let reached = start; reached < end;) {
    const entries = page.entries.filter(({ position }) => position <= end);
    const last = page.next ?? page.entries.at(-1);
    if (!last || last.position <= reached)
      throw new BerthError('incomplete', `the ${store}'s events end before its head at position ${end}`);
    reached = last.position;
    const next = reached < end ? read(last) : undefined;
    next?.catch(() => undefined);
    advance?.(Math.min(1, (reached - start) / (end - start)));
    yield entries.map((entry) => ({ store, entry, event: parseEvent(entry) }));
    if (next) page = await next;
  }
}

export class ClusterSource implements Source {
  readonly live = true;
  leftOut: Source['leftOut'];
  private allowed: Promise<void> | undefined;

  constructor(private readonly client: BerthClient) {}

  async *read({ scaling, from, about }: Selection, advance: (share: number) => void): AsyncGenerator<Line[]> {
    const { client } = this;
    await this.requireAdministrator();
    yield* pages(
      'ledger',
      from?.ledger ?? 0,
      ({ position: after, hash }) => client.query('events.list', { after, hash, about }),
      advance,
    );
    if (scaling === 'no' || !(from?.autoscaler || (await this.hasScaled()))) return;
    try {
      yield* pages('autoscaler', from?.autoscaler ?? 0, ({ position: after }) =>
        client.query('scale.events', { after }, { retryForMs: scaling === 'required' ? undefined : 0 }),
      );
    } catch (error) {
      if (!(error instanceof BerthError && error.retryable)) throw error;
      if (scaling === 'required')
        throw new BerthError('incomplete', `the autoscaler's events are missing: ${error.message}`);
      this.leftOut = 'autoscaler';
      note(`the autoscaler's events are left out: ${error.message}`);
    }
  }

  findJob(reference: string): Promise<Candidates> {
    return this.client.query('job.find', { reference });
  }

  /** A snapshot that was pruned meanwhile, or is of another release or timeline, gives way to the one before it. */
  async stateBefore({ position = LATEST, atMs = LATEST }: Moment): Promise<PastState | undefined> {
    await this.requireAdministrator();
    for (let atMost = position, tries = 0; atMs >= 0 && tries < SNAPSHOT_TRIES; tries++) {
      const { snapshot } = await this.client.query('snapshot.find', { atMost, atMs });
      if (!snapshot?.position) break;
      const state = await this.restore(snapshot);
      if (state) return state;
      atMost = snapshot.position - 1;
    }
    return undefined;
  }

  private async restore({ position, hash, chunks }: SnapshotHeader): Promise<PastState | undefined> {
    const { client } = this;
    const [last] = (await client.query('events.list', { after: position - 1, limit: 1 })).entries;
    if (last?.hash !== hash) return undefined;
    const cluster = emptyCluster();
    for (let index = 0; index < chunks; index++) {
      const { chunk = '' } = await client.query('snapshot.read', { position, index });
      try {
        restoreChunk(cluster, chunk);
      } catch {
        return undefined;
      }
    }
    return { cluster, time: parseEvent(last).time };
  }

  private async hasScaled(): Promise<boolean> {
    return !(await this.client.events({ types: ['nodetype.applied'] }).next()).done;
  }

  private requireAdministrator(): Promise<void> {
    return (this.allowed ??= this.client.query('whoami', {}).then(({ role }) => {
      if (role !== 'administrator')
        throw new BerthError(
          'forbidden',
          'an audit reads the whole ledger, which needs the role administrator',
        );
    }));
  }
}
