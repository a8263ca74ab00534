// Chooses the bundles that are reserved for work inside a group.
import {
  type Bundle,
  bundleInfoOf,
  bundlesOf,
  type Cluster,
  emptyNodeInfoOf,
  type Job,
} from '../../cluster/index.js';
import { addTo, BundleTransaction, type NodeInfo, nothingUsed, placeAll } from '../../fit/index.js';
import type { Entry } from '../queue/entry.js';
import type { Departures, Start } from './departures.js';

/**
 * Whole bundles, those that empty soonest first. Tasks in a group often wait for each other, so nothing is reserved
 * while a lasting task is in the way: it may be waiting for the very work that would be kept out.
 */
export function reserveBundles(
  cluster: Cluster,
  { requestClass, pending }: Entry,
  job: Job,
  departures: Departures,
  previous: ReadonlySet<Bundle> | undefined,
): (Start & { bundles: ReadonlySet<Bundle> }) | undefined {
  const unused = cluster.devices.unused();
  const nodes = new Map<string, NodeInfo>();
  const candidates = bundlesOf(cluster, job).flatMap((bundle) => {
    if (!bundle.node || bundle.node.drain) return [];
    const node = { ...emptyNodeInfoOf(unused, bundle.node), drainsAtMs: bundle.node.maintenance?.atMs };
    nodes.set(node.name, node);
    const staying = { ...bundle, used: nothingUsed(), attempts: new Set(bundle.attempts) };
    let [atMs, isGuess] = [departures.nowMs, false];
    for (const attempt of bundle.attempts) {
      const leavesAtMs = departures.expectedOf(attempt);
      if (leavesAtMs === Infinity) addTo(staying.used, attempt.placed.resources);
      else {
        staying.attempts.delete(attempt);
        atMs = Math.max(atMs, leavesAtMs);
        isGuess ||= departures.knownOf(attempt) === Infinity;
      }
    }
    return { bundle, info: bundleInfoOf(staying, node), atMs, isGuess, isNew: !previous?.has(bundle) };
  });
  candidates.sort((a, b) => a.atMs - b.atMs || Number(a.isNew) - Number(b.isNew));
  const endsAtMs = departures.nowMs + pending.runMs;
  const transaction = new BundleTransaction(
    candidates.map(({ info }) => info),
    nodes,
    { endsAtMs },
  );
  const placements = placeAll(transaction, requestClass.request);
  if (typeof placements === 'string') return undefined;
  const indexes = new Set(placements.map(({ bundle }) => bundle));
  const chosen = candidates.filter(({ bundle }) => indexes.has(bundle.index));
  return {
    atMs: Math.max(...chosen.map(({ atMs }) => atMs)),
    isGuess: chosen.some(({ isGuess }) => isGuess),
    bundles: new Set(chosen.map(({ bundle }) => bundle)),
  };
}
