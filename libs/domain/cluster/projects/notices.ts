// What is allowed about projects and their limits, but will hardly do what was meant.
import { didYouMean, formatList, NODE_TYPE_LABEL, type Project } from '#contracts';
import type { Cluster } from '../cluster.js';
import { type Group, isJob, type Job } from '../entities.js';
import { requestOf } from '../queue/pending.js';
import {
  addAmounts,
  amountIn,
  type Amounts,
  amountsOfQuota,
  amountsOfRequest,
  amountsOfType,
  modelOf,
  tellAmount,
} from './amounts.js';
import { excessOf, isLimited, tellExcess } from './quotas.js';
import { TreeCheck } from './tree-check.js';

const MAX_NOTICES = 10;

/** Why the work could not start even if nothing else ran under its limits. */
export function limitObstacleOf(work: Job | Group): string | undefined {
  if (!isLimited(work.account) || (isJob(work) && work.spec.group !== undefined)) return undefined;
  const request = isJob(work)
    ? requestOf(work, work.spec.demand)
    : { demands: work.bundles.map(({ demand }) => demand) };
  const excess = excessOf(work.account, amountsOfRequest(request));
  return excess && excess.needed > excess.limit ? tellExcess(excess) : undefined;
}

/** Of the living nodes, and of all that the autoscaler may add to them. */
function potentialOf({ shares, nodes, nodeTypes }: Cluster): Amounts {
  const living = new Map<string | undefined, number>();
  for (const { life, offer } of nodeTypes.size > 0 ? nodes.values() : []) {
    const type = offer.labels[NODE_TYPE_LABEL];
    if (life === 'alive') living.set(type, (living.get(type) ?? 0) + 1);
  }
  const total = new Map(shares.capacity);
  for (const type of nodeTypes.values())
    addAmounts(total, amountsOfType(type), Math.max(0, type.max - (living.get(type.name) ?? 0)));
  return total;
}

function* overpromises(cluster: Cluster, potential: Amounts): Generator<string> {
  const promised = new TreeCheck(cluster.shares.tree).promisedBy();
  const source = cluster.nodeTypes.size > 0 ? 'the nodes and node types can give' : 'the nodes have';
  for (const [resource, amount] of promised) {
    const most = amountIn(potential, resource);
    if (amount > most)
      yield `projects are guaranteed ${tellAmount(resource, amount)} in all, but ${source} ${most > 0 ? `only ${tellAmount(resource, most)}` : 'none'}`;
  }
}

function* unknownResources({ name, limit, ownerLimit }: Project, potential: Amounts): Generator<string> {
  for (const resource of new Map([...amountsOfQuota(limit), ...amountsOfQuota(ownerLimit)]).keys()) {
    if (/^(cpu|memory|gpu)$/.test(resource) || amountIn(potential, resource) > 0) continue;
    const model = modelOf(resource);
    const models = [...potential.keys()].flatMap((it) => modelOf(it) ?? []);
    const advice = model
      ? models.length > 0 && `; they have ${formatList(models)}`
      : amountIn(potential, `gpu:${resource}`) > 0
        ? `; for a GPU model, write gpuModels: {${resource}: N}`
        : didYouMean(resource, ['cpu', 'memory', 'gpu', ...potential.keys()]);
    yield `${name} has a limit on ${model ? `${model} GPUs` : resource}, which no node has${advice || ''}`;
  }
}

function* allNotices(cluster: Cluster, applied: readonly Project[]): Generator<string> {
  const { shares, tokens } = cluster;
  const potential = potentialOf(cluster);
  if (applied.some(({ guarantee }) => guarantee)) yield* overpromises(cluster, potential);
  const used = new Set([...tokens.byId.values()].flatMap(({ grant }) => grant.projects ?? []));
  for (const { project } of shares.all()) used.add(project);
  const spellings = new Map([...used].map((name) => [name.toLowerCase(), name]));
  for (const project of applied) {
    const { name, guarantee: { cpuMillis, ...others } = {} } = project;
    const meant = used.has(name) ? undefined : spellings.get(name.toLowerCase());
    if (meant) yield `${name} is not the project ${meant}, which is in use: letter case counts`;
    if (cpuMillis === 0 && [...amountsOfQuota(others).values()].some(Boolean))
      yield `the guarantee of ${name} has 0 cores, so it covers no task that needs one; leave cpu out`;
    yield* unknownResources(project, potential);
  }
}

/** For the administrator who has just applied these. */
export function noticesOnProjects(cluster: Cluster, names: readonly string[]): string[] {
  const applied = names.flatMap((name) => cluster.shares.projects.get(name) ?? []);
  const notices: string[] = [];
  for (const notice of applied.length > 0 ? allNotices(cluster, applied) : [])
    if (notices.push(notice) === MAX_NOTICES) break;
  return notices;
}
