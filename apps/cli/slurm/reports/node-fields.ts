// What sinfo and scontrol tell of a node in the same words.
import type { NodeSummary } from '#client';
import { featuresOf } from '../partitions.js';

export const SHORT_STATES: Record<string, string> = {
  idle: 'idle',
  mixed: 'mix',
  allocated: 'alloc',
  draining: 'drng',
  drained: 'drain',
  down: 'down',
};

export const cpusOn = ({ capacity }: NodeSummary): number => Math.floor(capacity.cpuMillis / 1000);
export const usedCpusOn = (node: NodeSummary): number =>
  Math.min(cpusOn(node), Math.ceil(node.used.cpuMillis / 1000));
export const megabytes = (bytes: number): number => Math.floor(bytes / 2 ** 20);

export function reasonOn({ state, drain, quarantines = [] }: NodeSummary): string | undefined {
  if (state === 'DEAD') return 'Not responding';
  return drain?.reason ?? (quarantines.some(({ owner }) => !owner) ? 'quarantined' : undefined);
}

export function stateOf(node: NodeSummary): string {
  const isBusy = node.attempts + node.bundles > 0;
  if (node.state === 'DEAD') return 'down';
  if (reasonOn(node)) return isBusy ? 'draining' : 'drained';
  if (!isBusy) return 'idle';
  return usedCpusOn(node) < cpusOn(node) ? 'mixed' : 'allocated';
}

export function featureListOf(node: NodeSummary): string {
  return (
    featuresOf(node)
      .map(({ feature }) => feature)
      .join() || '(null)'
  );
}

/** Such as `gpu:nvidia_a100:8`. With `onlyUsed`, of those that some job has. */
export function gresOn({ gpus, capacity, used }: NodeSummary, onlyUsed = false): string {
  const counts = new Map<string, number>();
  for (const { model, freeMillis } of gpus) {
    const name = `gpu:${model.toLowerCase().replace(/[^a-z0-9.-]+/g, '_')}`;
    counts.set(name, (counts.get(name) ?? 0) + Number(!onlyUsed || freeMillis < 1000));
  }
  for (const [name, millis] of Object.entries((onlyUsed ? used : capacity).custom ?? {}))
    counts.set(name, Math.floor(millis / 1000));
  return [...counts].map((pair) => pair.join(':')).join() || '(null)';
}
