import type { Checked, Cursor, Result } from '#contracts';
import { reject, startTimeline } from '#domain/cluster';
import { requireAdministrator } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { checkOf, findEvents, PAGE_WITHIN_MS } from '../history/find-events.js';

export function diverged(position: number): never {
  return reject(
    'diverged',
    `the ledger does not hold the event that was seen at position ${position}; it was restored from an older backup`,
  );
}

/** Every follower notices the same restore. One that saw no further than an earlier one adds nothing. */
async function recordRestore(call: Call, lost: Cursor): Promise<void> {
  const { term } = call;
  await call.decide(function* (context) {
    if (lost.position <= term.lostPosition) return;
    term.lostPosition = lost.position;
    term.ports.host.log.error(
      { lost, position: context.cluster.position },
      'the database was restored from an older backup; starting a new timeline',
    );
    yield* startTimeline(context, lost);
  });
}

/** Records a restore if the ledger lacks an event that a worker was told of. */
export async function checkSeenEvent(call: Call, seen: Cursor): Promise<void> {
  const { writer, pages } = call.term;
  const head = await call.read(() => writer.cursor);
  const { from } = await pages.after(Math.min(seen.position, head.position), head, 1);
  if (from.hash !== seen.hash) await recordRestore(call, seen);
}

async function findSnapshot(
  { atMost, atMs }: Partial<Checked<'snapshot.find'>>,
  call: Call,
): Promise<Result<'snapshot.find'>> {
  const {
    ports,
    history: { indexer },
  } = call.term;
  await call.confirmLead();
  if (atMs === undefined) return { snapshot: await ports.store.findSnapshot(atMost) };
  const { clock } = ports.host;
  const [wanted, endMs] = [Math.min(atMost ?? Infinity, call.position), clock.elapsedMs() + PAGE_WITHIN_MS];
  // Short of an event that it cannot read, the index still gives a start. The replay then meets that event.
  await indexer.reach(wanted, () => clock.elapsedMs() > endMs).catch(() => undefined);
  return { snapshot: await ports.store.findSnapshot(Math.min(wanted, await indexer.positionBy(atMs))) };
}

async function readChunk(input: Checked<'snapshot.read'>, { term }: Call): Promise<Result<'snapshot.read'>> {
  return { chunk: await term.ports.store.snapshotChunk(input.position, input.index) };
}

/** Those named `ledger.*` are for followers, and the others for users. */
export const ledgerHandlers: Handlers<
  'events.list' | 'ledger.read' | 'ledger.snapshot' | 'ledger.chunk' | 'snapshot.find' | 'snapshot.read'
> = {
  'ledger.snapshot': findSnapshot,
  'ledger.chunk': readChunk,
  'snapshot.find': findSnapshot,
  'snapshot.read': readChunk,

  async 'events.list'({ after, hash, types, about, limit, waitMs }, call) {
    const { writer, pages } = call.term;
    // A cursor with a hash that lies past the head has diverged, and must be told so at once.
    const hasNews = ({ position }: { position: number }): boolean =>
      hash === undefined ? position > after : position !== after;
    const head = await call.readWhen('events', waitMs, hasNews, () => writer.cursor);
    // How soon a search ends would tell whether another project has such a job.
    if (about !== undefined) requireAdministrator(call.caller, 'about');
    const filter = {
      types,
      about: about === undefined ? undefined : [about],
      projects: call.caller.projects,
    };
    const found = limit === undefined && (await findEvents(call.term, { filter, after, head }));
    if (found) {
      if (hash !== undefined && !(await pages.holds({ position: after, hash }))) diverged(after);
      return { ...found, head };
    }
    const { from, entries } = await pages.after(Math.min(after, head.position), head, limit);
    if (hash !== undefined && (from.position !== after || from.hash !== hash)) diverged(after);
    const last = entries.at(-1) ?? from;
    return {
      entries: entries.filter(checkOf(filter)),
      next: { position: last.position, hash: last.hash },
      head,
    };
  },

  async 'ledger.read'({ after }, call) {
    const { writer, pages, epoch } = call.term;
    const head = await call.read(() => writer.cursor);
    const { from, entries } = await pages.after(Math.min(after.position, head.position), head);
    if (from.hash === after.hash) return { entries, head, epoch };
    await recordRestore(call, after);
    return diverged(after.position);
  },
};
