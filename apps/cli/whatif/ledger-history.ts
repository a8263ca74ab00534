import { LedgerHistory, type History, type Period } from '#domain/whatif';
import { replayLedger, sourceOf } from '../audit/replay.js';

/** The period of an export ("-" for standard input), or without a file, of the cluster's own ledger. It is cut already. */
export async function readLedgerHistory(file: string | undefined, period: Period): Promise<History> {
  const source = await sourceOf({ file });
  const history = new LedgerHistory(period);
  await replayLedger(source, (event) => history.see(event));
  return history.finish(source.live ? Date.now() : undefined);
}
