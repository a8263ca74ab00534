import { BerthError, ledgerFormat, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, timeOf, type Cluster } from '#domain/cluster';
import { connect } from '../connect.js';
import { ProgressBar } from '../output/progress-bar.js';
import { clusterSource } from './cluster-source.js';
import { fileSource } from './file-source.js';
import type { Moment } from './moment.js';
import type { Line, Source } from './source.js';

export interface SourceFlags {
  file?: string;
  json?: boolean;
}

export async function sourceOf({ file }: SourceFlags): Promise<Source> {
  return file === undefined ? clusterSource(await connect()) : fileSource(file);
}

/** On a terminal, a replay that takes more than a moment shows a progress bar. */
export async function* replay(
  source: Source,
  scaling: Parameters<Source['read']>[0]['scaling'],
): AsyncGenerator<Line[]> {
  const bar = new ProgressBar('replaying');
  try {
    yield* source.read({ scaling }, (share) => bar.advance(share));
  } finally {
    bar.stop();
  }
}

/** Gives `see` the ledger's events, up to and including the moment. Throws at one that cannot be read. */
export async function replayLedger(
  source: Source,
  see: (event: LedgerEvent) => void,
  { position = Infinity, atMs = Infinity }: Moment = {},
): Promise<void> {
  for await (const lines of replay(source, 'no')) {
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

/** The state after the last event at or before the moment, and that event's time. */
export async function stateAt(
  source: Source,
  moment: Moment | undefined,
): Promise<{ cluster: Cluster; time: string | undefined }> {
  const cluster = emptyCluster();
  let time: string | undefined;
  const see = (event: LedgerEvent): void => {
    evolve(cluster, event);
    time = event.time;
  };
  await replayLedger(source, see, moment);
  if (cluster.position < (moment?.position ?? 0))
    throw new BerthError('invalid', `--at: the ledger ends at position ${cluster.position}`);
  return { cluster, time };
}
