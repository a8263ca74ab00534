import { SingleBar } from 'cli-progress';
import { BerthError, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, timeOf, type Cluster } from '#domain/cluster';
import { connect } from '../connect.js';
import { clusterSource } from './cluster-source.js';
import { fileSource } from './file-source.js';
import type { Moment } from './moment.js';
import type { Line, Source } from './source.js';

export interface SourceFlags {
  file?: string;
  json?: boolean;
}

const QUIET_MS = 300;

export async function sourceOf({ file }: SourceFlags): Promise<Source> {
  return file === undefined ? clusterSource(await connect()) : fileSource(file);
}

/** On a terminal, a replay that takes more than a moment shows a progress bar. */
export async function* replay(
  source: Source,
  scaling: Parameters<Source['read']>[0]['scaling'],
): AsyncGenerator<Line[]> {
  const bar = new SingleBar({
    format: 'replaying [{bar}] {percentage}%',
    clearOnComplete: true,
    barCompleteChar: '#',
    linewrap: true,
  });
  const showAtMs = performance.now() + QUIET_MS;
  try {
    yield* source.read({ scaling }, (share) => {
      if (!bar.isActive && performance.now() > showAtMs) bar.start(1, share);
      bar.update(share);
    });
  } finally {
    bar.stop();
  }
}

/** Gives `see` the ledger's events until it returns true. */
export async function replayLedger(source: Source, see: (event: LedgerEvent) => unknown): Promise<void> {
  for await (const lines of replay(source, 'no')) {
    for (const line of lines) {
      try {
        if (line.store === 'ledger' && see(line.event) === true) return;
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
  const { position = Infinity, atMs = Infinity } = moment ?? {};
  const cluster = emptyCluster();
  let time: string | undefined;
  await replayLedger(source, (event) => {
    if (event.position > position || timeOf(event) > atMs) return true;
    evolve(cluster, event);
    time = event.time;
    return false;
  });
  if (position !== Infinity && cluster.position < position)
    throw new BerthError('invalid', `--at: the ledger ends at position ${cluster.position}`);
  return { cluster, time };
}
