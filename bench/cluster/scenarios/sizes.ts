import type { JobInput } from '#contracts';
import { until } from '#testing';
import type { Figures } from '../figures.js';
import type { Rig, Scenario } from '../rig.js';
import { ONE_SIZE, ownSizeAt } from '../sizes.js';
import { LASTING } from './placements.js';

const NODES = 10_000;
const CORES = 10;
/** Jobs of any of the sizes fit up to here. */
const FILLED = 90_000;
/** Enough to fill the rest, and leave 50,000 waiting once tasks have been replaced. */
const QUEUED = 80_000;
const ENDED = 20_000;
/** A successor may be larger than the task that it follows, so fewer may start than have ended. */
const REPLACED = 18_000;
const CANCELLED_AT_ONCE = 1000;

/** Until the scheduler has seen all that is in the ledger, and has nothing more to propose. */
async function settle({ api, cluster }: Rig): Promise<void> {
  let before = -1;
  await until(async () => {
    const position = await api.position();
    const isQuiet = position === before;
    before = position;
    return isQuiet && (await cluster.metric('scheduler', 'berth_ledger_position')) === position;
  }, 'the cluster to settle');
}

async function fillAndReplace(
  rig: Rig,
  name: string,
  sizeAt: (index: number) => Partial<JobInput>,
): Promise<Figures> {
  const { api, workers } = rig;
  const jobs: string[] = [];
  const submit = async (count: number): Promise<void> => {
    const first = jobs.length;
    for (const job of await api.submitAll(count, (at) => ({ ...LASTING, ...sizeAt(first + at) })))
      jobs.push(job);
  };
  const filling = await rig.rate(`${name}.fill`, FILLED, () =>
    Promise.all([workers.whenStarted(workers.started + FILLED), submit(FILLED)]),
  );
  await submit(QUEUED);
  await settle(rig);
  const replacing = await rig.rate(`${name}.replace`, REPLACED, () => {
    const started = workers.whenStarted(workers.started + REPLACED);
    workers.finish(ENDED);
    return started;
  });
  // The newest first, so that nothing more is placed.
  while (jobs.length > 0) await api.call('jobs.cancel', { jobs: jobs.splice(-CANCELLED_AT_ONCE) });
  await settle(rig);
  return { ...filling, ...replacing };
}

export const sizes: Scenario = {
  summary: '10,000 nodes and separate jobs, which each have their own size, and then all have one',
  once: true,
  async run(rig) {
    await rig.workers.grow(NODES, { cpu: CORES });
    // Own sizes go first, and so pay for the warming up.
    const figures = {
      ...(await fillAndReplace(rig, 'sizes.own', ownSizeAt)),
      ...(await fillAndReplace(rig, 'sizes.one', () => ONE_SIZE)),
    };
    for (const phase of ['fill', 'replace']) {
      const [own = NaN, one = NaN] = ['own', 'one'].map(
        (name) => figures[`sizes.${name}.${phase}.perSecond`],
      );
      figures[`sizes.${phase}.ratio`] = own / one;
    }
    return figures;
  },
};
