// What the leader answers on the bus. Each answer waits for a commit, so that a deposed leader gives none.
import { LIMITS, type Checked, type Result, type ScaleStatus, type WaitingWork } from '#contracts';
import { keepsResults, type Pending } from '#domain/cluster';
import {
  about,
  countWaiting,
  explainScaleUp,
  kindAndName,
  problemOf,
  sizeOf,
  type Instance,
  type ScaleUpPlan,
} from '#domain/scaling';
import type { FleetWriter } from './fleet-writer.js';
import type { LedgerView } from './ledger-view.js';
import type { AutoscalerPorts, AutoscalerQueries } from './ports.js';
import type { InstanceReconciler } from './reconciler.js';
import type { ScaleUpPlanner } from './scale-up-planner.js';

const SHOWN_INSTANCES = 1000;
const SHOWN_WORK = 20;

interface QuerySources {
  readonly ports: AutoscalerPorts;
  readonly writer: FleetWriter;
  readonly view: LedgerView;
  readonly planner: ScaleUpPlanner;
  readonly reconciler: InstanceReconciler;
}

const costOf = (instances: Instance[]): number =>
  instances.reduce((sum, { spec }) => sum + spec.pricePerHour, 0);

const workOf = ({ pending, overLimit }: ScaleUpPlan): Pending[] => pending.concat(overLimit);

async function explain(
  { writer, view, planner }: QuerySources,
  { kind, name, position }: WaitingWork,
): Promise<Result<'autoscaler.explain'>> {
  await view.catchUp(position);
  const { cluster } = view;
  if (cluster.nodeTypes.size === 0) return {};
  const owner = kind === 'job' ? cluster.jobs.get(name) : cluster.groups.get(name);
  const hasIt = (plan: ScaleUpPlan): boolean => workOf(plan).some((each) => each.owner === owner);
  const recent = planner.plan(cluster, writer, { allowStale: true });
  const plan = hasIt(recent) || !planner.takesAll(cluster) ? recent : planner.plan(cluster, writer);
  const note = owner && explainScaleUp(plan, owner).note;
  await writer.commit();
  return { note };
}

/** Those that are applied, and deleted ones that still have instances. */
function typesOf({ ports, writer: { fleet }, view, reconciler }: QuerySources): ScaleStatus['types'] {
  const instances = [...fleet.instances.values()];
  const context = { fleet, nowMs: ports.host.clock.now(), providers: ports.providers };
  const deleted = instances.map(({ spec }) => [spec.name, { ...spec, min: 0, max: 0 }] as const);
  return [...new Map([...deleted, ...view.cluster.nodeTypes]).values()]
    .sort((a, b) => a.name.localeCompare(b.name, 'en'))
    .map((type) => {
      const { name, provider, min, max } = type;
      const own = instances.filter(({ spec }) => spec.name === name);
      const problem = problemOf(context, type) ?? reconciler.listings.problemOf(provider);
      return { name, provider, min, max, instances: own.length, costPerHour: costOf(own), problem };
    });
}

function demandOf({ writer, view: { cluster }, planner }: QuerySources): ScaleStatus['demand'] {
  if (cluster.nodeTypes.size === 0) return undefined;
  const plan = planner.plan(cluster, writer, { allowStale: true });
  const owners = [...new Set(workOf(plan).map(({ owner }) => owner))];
  const work = owners.slice(0, SHOWN_WORK).map((owner) => {
    const { waiting, note = 'present nodes have room for it' } = explainScaleUp(plan, owner);
    return { ...kindAndName(owner), waiting, note };
  });
  return { waiting: countWaiting(cluster), overLimit: sizeOf(plan.overLimit) || undefined, work };
}

async function status(sources: QuerySources): Promise<ScaleStatus> {
  const { ports, writer, view } = sources;
  await view.catchUp((await ports.gcs.call('whoami', {})).position);
  const instances = [...writer.fleet.instances.values()];
  const answer = {
    costPerHour: costOf(instances),
    types: typesOf(sources),
    instances: instances.slice(0, SHOWN_INSTANCES).map((instance) => {
      const { state, providerId, spec, requestedAtMs } = instance;
      const node = view.cluster.nodes.get(instance.id);
      const keepsResultsUntilMs =
        node && keepsResults(node, ports.host.clock.now()) ? node.keepsResultsUntilMs : undefined;
      return {
        ...about(instance),
        state,
        providerId,
        pricePerHour: spec.pricePerHour,
        requestedAtMs,
        keepsResultsUntilMs,
      };
    }),
    demand: demandOf(sources),
    decisions: [...writer.fleet.decisions],
  };
  await writer.commit();
  return answer;
}

async function events(
  { ports, writer }: QuerySources,
  { after }: Checked<'autoscaler.events'>,
): Promise<Result<'autoscaler.events'>> {
  await writer.commit();
  const { position, hash } = writer.head;
  const bounds = { maxBytes: LIMITS.pageBytes, maxEntries: position - after };
  return { entries: after < position ? await ports.store.read(after, bounds) : [], head: { position, hash } };
}

export function queriesOf(sources: QuerySources): AutoscalerQueries {
  return {
    explain: (work) => explain(sources, work),
    status: () => status(sources),
    events: (page) => events(sources, page),
  };
}
