import type { Checked, Result } from '#contracts';
import type { Call, Handlers } from '../call.js';

async function find({ atMost }: { atMost?: number }, call: Call): Promise<Result<'snapshot.find'>> {
  await call.read(() => undefined);
  return { snapshot: await call.term.ports.store.findSnapshot(atMost) };
}

async function read(
  { position, index }: Checked<'snapshot.read'>,
  { term }: Call,
): Promise<Result<'snapshot.read'>> {
  return { chunk: await term.ports.store.snapshotChunk(position, index) };
}

export const snapshotHandlers: Handlers<
  'ledger.snapshot' | 'ledger.chunk' | 'snapshot.find' | 'snapshot.read'
> = {
  'ledger.snapshot': find,
  'ledger.chunk': read,
  'snapshot.find': find,
  'snapshot.read': read,
};
