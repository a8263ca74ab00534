import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { BerthClient } from '#client';
import type { EventData, EventType, LedgerEvent } from '#contracts';
import { REPOSITORY, Sandbox, until } from '#testing';
import { follow } from './manual/follow.js';
import { alertQueries, dashboardQueries, faultsOf, scrape } from './monitoring.js';

const box = new Sandbox();
const ledger: LedgerEvent[] = [];
let client: BerthClient;
let told: string;
let shares: Awaited<ReturnType<BerthClient['shares']>>;
let scaling: string[];
let left: Record<string, string>;

type Placed<T extends EventType> = EventData<T> & { position: number };

/** The data of the events of one type that have these values. */
function facts<T extends EventType>(type: T, values: Partial<EventData<T>> = {}): Placed<T>[] {
  return ledger
    .filter((event) => event.type === type)
    .map(({ data, position }) => ({ ...data, position }) as Placed<T>)
    .filter((data) => Object.entries(values).every(([key, value]) => Reflect.get(data, key) === value));
}

const jobsNamed = (name: string): string[] =>
  facts('job.submitted').flatMap(({ job, spec }) => (spec.name === name ? [job] : []));
const jobNamed = (name: string): string => jobsNamed(name)[0]!;
const stateOf = (job?: string) => facts('job.ended', { job })[0]?.state;
const nodesOf = (placed: { node: string }[]): Set<string> => new Set(placed.map(({ node }) => node));

// All is read before any test runs, since one of them starts the demo again.
beforeAll(async () => {
  told = await box.output('demo');
  const { httpUrl, token } = box.folder.read('cluster')!;
  client = new BerthClient({ url: httpUrl, token });
  for await (const event of client.events()) ledger.push(event);
  shares = await client.shares();
  scaling = (await client.query('scale.status', {})).decisions.map(({ type }) => type);
  left = {};
  for await (const { name = '', state } of client.jobs({ states: ['PENDING', 'RUNNING'] }))
    left[name] = state;
}, 400_000);
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(told)));
afterAll(() => box.close());

describe('berth demo', () => {
  it('lends one team all the GPUs, though each is guaranteed six', () => {
    expect(facts('project.applied').map(({ object }) => [object.name, object.guarantee])).toEqual([
      ['vision', { gpuMillis: 6000 }],
      ['speech', { gpuMillis: 6000 }],
    ]);
    const [firstEnd] = facts('attempt.ended', { project: 'vision' });
    const atOnce = facts('attempt.placed', { job: jobNamed('search') }).filter(
      ({ position }) => position < firstEnd!.position,
    );
    expect(atOnce.flatMap(({ devices = [] }) => devices)).toHaveLength(16);
    expect(facts('job.submitted', { project: 'speech', owner: 'demo-vision' })).toEqual([]);
    expect(told).toMatch(/^ +vision +1 +GPUs +6 +16 +16 /m);
  });

  it('retries only the failed task of a sweep, and then the job that waited for it', () => {
    const [count, again] = jobsNamed('count');
    expect(facts('job.ended', { job: count })).toMatchObject([{ tasks: { succeeded: 3, failed: 1 } }]);
    expect(facts('attempt.ended', { job: again })).toMatchObject([{ task: 3, exitCode: 0 }]);
    expect(jobsNamed('report').map(stateOf)).toEqual(['CANCELLED', 'SUCCEEDED']);
    expect(told).toContain('5 transcripts/fr.txt');
  });

  it("preempts six of the borrower's tasks for the other team's gang", () => {
    const job = jobNamed('train');
    const [reserved] = facts('preemption.reserved', { job, guarantee: 'speech' });
    const victims = facts('attempt.preempted', { causePosition: reserved!.position });
    expect(victims).toMatchObject(Array(6).fill({ job: jobNamed('search'), rule: 'guarantee' }));
    expect(nodesOf(facts('attempt.placed', { job })).size).toBe(3);
    expect(stateOf(job)).toBe('SUCCEEDED');
    expect(told).toContain('was preempted to make room');
  });

  it('moves a replica off a drained node, and then off a dead one', () => {
    const [{ node: drained }] = facts('node.undrained') as [Placed<'node.undrained'>];
    const moves = facts('group.rescheduling', { group: 'serving' });
    expect(moves).toMatchObject([
      { node: drained, reason: 'drained' },
      { node: 'spare-1', reason: 'node-lost' },
    ]);
    expect(facts('node.died', { node: 'spare-1' })).toMatchObject([{ reason: 'closed' }]);
    const started = facts('attempt.started', { job: jobNamed('replicas') });
    expect(started).toHaveLength(5);
    expect(started.at(-1)).toMatchObject({ node: drained });
    expect(nodesOf(facts('attempt.lost', { job: jobNamed('search') }))).toEqual(new Set(['spare-1']));
  });

  it('launches two nodes for an array, and ends them', () => {
    const job = jobNamed('build');
    expect(stateOf(job)).toBe('SUCCEEDED');
    expect(scaling.filter((type) => type === 'instance.requested')).toHaveLength(2);
    const retired = [...nodesOf(facts('node.retired'))];
    expect(retired).toHaveLength(2);
    expect(retired).toEqual(expect.arrayContaining([...nodesOf(facts('attempt.started', { job }))]));
  });

  it('gives more memory to a task that was killed for it', () => {
    const job = jobNamed('index');
    expect(facts('attempt.ended', { job })[0]).toMatchObject({ reason: 'OOM' });
    const reserved = facts('attempt.placed', { job }).map(({ resources }) => resources.memoryBytes / 2 ** 20);
    expect([reserved[0], reserved.at(-1)]).toEqual([16, 64]);
  });

  it('passes the audit, and leaves both teams with work and a link to the dashboard', () => {
    expect(told).toMatch(/ok: \d+ events/);
    expect(left).toEqual({
      search: 'RUNNING',
      'pick-best': 'PENDING',
      replicas: 'RUNNING',
      index: 'RUNNING',
    });
    expect(shares.rows).toMatchObject([
      { project: 'speech', held: { gpuMillis: 3000 } },
      { project: 'vision', waitingTasks: expect.toSatisfy((tasks: number) => tasks > 0) as number },
    ]);
    expect(told).toContain(`Dashboard: ${box.folder.read('cluster')!.httpUrl}/#sign-in=`);
  });

  it('clears what it left when it is run again, in the same folder', async () => {
    const again = box.spawn(['demo']);
    await until(() => again.stdout.includes('$ berth nodes') || again.child.exitCode !== null);
    again.child.kill('SIGKILL');

    expect(again.stdout + again.stderr).toContain('$ berth nodes');
    const jobs = await client.describeJobs(Object.keys(left).map(jobNamed));
    expect(jobs.map(({ state }) => state)).toEqual(Array(4).fill('CANCELLED'));
  });
});

// The demo leaves what monitoring is about: all four services, projects, a queue and a dead node.
describe('deploy/monitoring', () => {
  let exported: Awaited<ReturnType<typeof scrape>>;
  beforeAll(async () => {
    const { secret } = await client.createToken({ name: 'scraper', role: 'reader', projects: ['speech'] });
    exported = await scrape(box.folder.read('cluster')!.ports, secret);
  });

  it.each([
    ['alert rules', alertQueries()],
    ['dashboard', dashboardQueries()],
  ])('names in its %s only the metrics, labels and values that are exported', (_, queries) => {
    expect(queries.length).toBeGreaterThan(10);
    expect(queries.flatMap((it) => faultsOf(it, exported).map((fault) => `${it.title}: ${fault}`))).toEqual(
      [],
    );
  });

  it.each([
    ['berth_node', [], 'berth_node'],
    ['berth_nodes{state="DEAD"}', [], 'berth_nodes{state="DEAD"}'],
    ['up{job=~"berth-gcs|berth-gateway"}', [], 'up{job="berth-gateway"}'],
    ['max by (node) (berth_nodes)', [], 'the label node'],
    ['berth_nodes and on (state) up', [], 'the label state'],
    ['max(berth_nodes)', ['state'], 'the label state'],
    ['max(berth_nodes', [], 'a syntax error at ""'],
  ])('would not pass with %s', (expr, shown, fault) => {
    expect(faultsOf({ expr, shown }, exported)).toContain(fault);
  });

  it('names a project only to a token that may see it', () => {
    const naming = (project: string) => exported.filter((series) => JSON.stringify(series).includes(project));
    expect(new Set(naming('speech').map(({ job }) => job))).toEqual(new Set(['berth-projects']));
    expect([...naming('vision'), ...naming('local-1')]).toEqual([]);
  });

  it('has a page that can be followed, and that lists every metric', async () => {
    await follow('docs/monitoring.md', box);
    const listed = readFileSync(`${REPOSITORY}docs/monitoring.md`, 'utf8').match(/berth_\w+/g)!;
    const names = exported.map(({ __name__ }) => __name__!.replace(/_(bucket|sum|count)$/, ''));
    expect(names.filter((name) => name.startsWith('berth_') && !listed.includes(name))).toEqual([]);
  });
});
