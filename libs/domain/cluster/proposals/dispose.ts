import type { Fact, Proposal, Seat } from '#contracts';
import { resourcesOf } from '../amounts.js';
import { nextId, type Context, type Decision } from '../decision.js';
import { stopAttempt } from '../jobs/end.js';
import { demandOfTask, historyOf, waitingTasks, type Job } from '../jobs/job.js';
import { keepsStrategy, Seating } from './seating.js';

type Of<Kind> = Extract<Proposal, { kind: Kind }>;

/** The code of the refusal, if the proposal is refused. Refusals are routine, so they are not thrown. */
type Disposal = Decision<string | undefined>;

const devicesOf = ({ devices }: Seat): Seat['devices'] => (devices?.length ? devices : undefined);

function attemptPlaced(context: Context, job: Job, task: number, seat: Seat): Fact {
  const { group, gang, atMostOnce } = job.spec;
  return {
    type: 'attempt.placed',
    data: {
      attempt: nextId(context, 'a'),
      job: job.id,
      project: job.project,
      task,
      number: historyOf(job, task).attempts + 1,
      node: seat.node,
      resources: resourcesOf(demandOfTask(job, task)),
      devices: devicesOf(seat),
      group,
      bundle: group === undefined ? undefined : seat.bundle,
      admitByMs: gang || atMostOnce ? context.nowMs + context.cluster.rules.admitWithinMs : undefined,
    },
  };
}

function* placeTask(context: Context, proposal: Of<'task'>): Disposal {
  const job = context.cluster.jobs.get(proposal.job);
  if (!job || job.spec.gang) return 'not-waiting';
  const { task = job.nextTask, seat } = proposal;
  if (proposal.task === undefined ? task >= job.spec.tasks : !job.requeued.has(task)) return 'not-waiting';
  const refusal = new Seating(context.cluster).task(seat, job, demandOfTask(job, task));
  if (!refusal) yield attemptPlaced(context, job, task, seat);
  return refusal;
}

function* placeGang(context: Context, { job: id, seats }: Of<'gang'>): Disposal {
  const job = context.cluster.jobs.get(id);
  if (!job?.spec.gang || waitingTasks(job) < job.spec.tasks) return 'not-waiting';
  if (seats.length !== job.spec.tasks) return 'not-whole';
  if (
    !keepsStrategy(
      job.spec.gang,
      seats.map(({ node }) => node),
    )
  )
    return 'wrong-strategy';
  const seating = new Seating(context.cluster);
  for (const seat of seats) {
    const refusal = seating.task(seat, job, demandOfTask(job, 0));
    if (refusal) return refusal;
  }
  for (const [task, seat] of seats.entries()) yield attemptPlaced(context, job, task, seat);
  return undefined;
}

function* placeGroup({ cluster }: Context, { group: name, id, seats }: Of<'group'>): Disposal {
  const group = cluster.groups.get(name);
  if (group?.id !== id || group.state === 'CREATED') return 'not-waiting';
  const byBundle = new Map(seats.map((seat) => [seat.bundle, seat]));
  const missing = group.bundles.filter(({ node }) => !node);
  const seated = missing.flatMap(({ index, demand }) => {
    const seat = byBundle.get(index);
    return seat ? [{ index, demand, seat }] : [];
  });
  if (seated.length !== missing.length || seats.length !== missing.length) return 'not-whole';
  const survivors = group.bundles.flatMap(({ node }) => node?.name ?? []);
  if (!keepsStrategy(group.strategy, [...survivors, ...seats.map(({ node }) => node)]))
    return 'wrong-strategy';
  const seating = new Seating(cluster);
  for (const { seat, demand } of seated) {
    const refusal = seating.bundle(seat, demand);
    if (refusal) return refusal;
  }
  const { project } = group;
  for (const { index, seat } of seated)
    yield {
      type: 'bundle.placed',
      data: { group: name, project, bundle: index, node: seat.node, devices: devicesOf(seat) },
    };
  yield { type: 'group.placed', data: { group: name, project } };
  return undefined;
}

function* yieldGroup(context: Context, { group: name, id, to }: Of<'yield'>): Disposal {
  const { cluster, nowMs } = context;
  const [group, older] = [cluster.groups.get(name), cluster.groups.get(to)];
  if (group?.id !== id || older?.state !== 'RESCHEDULING' || older.position >= group.position)
    return 'not-waiting';
  if (nowMs < (group.yieldAtMs ?? Infinity)) return 'too-early';
  const attempts = group.bundles.flatMap((bundle) => [...bundle.attempts]);
  yield { type: 'group.yielded', data: { group: name, project: group.project, to } };
  const causePosition = cluster.position;
  for (const attempt of attempts) {
    if (cluster.attempts.has(attempt.id))
      yield* stopAttempt(context, attempt, { reason: 'GROUP_MOVED', causePosition });
  }
  return undefined;
}

/** Rechecks a proposal against the present state, however old the state that it was made from. */
export function dispose(context: Context, proposal: Proposal): Disposal {
  switch (proposal.kind) {
    case 'task':
      return placeTask(context, proposal);
    case 'gang':
      return placeGang(context, proposal);
    case 'group':
      return placeGroup(context, proposal);
    case 'yield':
      return yieldGroup(context, proposal);
  }
}
