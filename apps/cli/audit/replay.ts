import { BerthError, ledgerFormat, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, timeOf } from '#domain/cluster';
import { connect } from '../connect.js';
import { ProgressBar } from '../output/progress-bar.js';
import { ClusterSource } from './cluster-source.js';
import { fileSource } from './file-source.js';
import type { Moment } from './moment.js';
import type { Line, PastState, Selection, Source } from './source.js';

export interface SourceFlags {
  file?: string;
  json?: boolean;
}

export async function sourceOf({ file }: SourceFlags): Promise<Source> {
  return file === undefined ? new ClusterSource(await connect()) : fileSource(file);
}

/** On a terminal, a replay that takes more than a moment shows a progress bar. */
export async function* replay(source: Source, selection: Selection): AsyncGenerator<Line[]> {
  const bar = new ProgressBar('replaying');
  try {
    yield* source.read(selection, (share) => bar.advance(share));
  } finally {
    bar.stop();
  }
}

/** Gives `see` the ledger's events after a position, up to and including the moment. Throws at one that cannot be read. */
export async function replayLedger(
  source: Source,
  see: (event: LedgerEvent) => void,
  { position = Infinity, atMs = Infinity }: Moment = {},
  after = 0,
): Promise<void> {
  for await (const lines of replay(source, { scaling: 'no', from: { ledger: after + 1 } })) {
    for (const line of lines) {
      if (line.event.position > position || timeOf(line.event) > atMs) return;
      const event = ledgerFormat.upcast(line.event);
      try {
        see(event);
      } catch (error) {
        throw new BerthError(
          'malformed',
          `position ${line.entry.position}: ${(error as Error).message}; run "berth audit verify"`,
        );
      }
    }
  }
}

/** The state at a position, or before the first event that is later than a time. */
export async function stateAt(source: Source, moment: Moment = {}): Promise<PastState> {
  const start = await source.stateBefore?.(moment);
  const cluster = start?.cluster ?? emptyCluster();
  let time = start?.time;
  const see = (event: LedgerEvent): void => {
    evolve(cluster, event);
    time = event.time;
  };
  await replayLedger(source, see, moment, cluster.position);
  if (cluster.position < (moment.position ?? 0))
    throw new BerthError('invalid', `--at: the ledger ends at position ${cluster.position}`);
  return { cluster, time };
}
