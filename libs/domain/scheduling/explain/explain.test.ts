import { beforeEach, describe, expect, it } from 'vitest';
import type { JobInput } from '#contracts';
import { holdJob, tellOutlook } from '../../cluster/index.js';
import { TestPreemption } from '../../testing/test-preemption.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
let rig: TestPreemption;
let beganMs: number;
beforeEach(() => {
  rig = new TestPreemption();
  beganMs = rig.nowMs;
});

const add = (job: Partial<JobInput> = {}) => rig.add({ grace: 0, ...job });
function addAs(owner: string, job: Partial<JobInput> = {}) {
  const { actor } = rig;
  rig.actor = owner;
  const id = add(job);
  rig.actor = actor;
  return id;
}
const project = (name: string, terms: object) => rig.apply({ kind: 'Project', name, ...terms });
const untilReserved = () => rig.run(30_000);
const at = (afterMs: number) => ({ atMs: beganMs + afterMs });

function sentences(name: string, projects?: string[]) {
  const work = rig.cluster.groups.get(name) ?? rig.job(name);
  return tellOutlook(rig.why(name, projects), work, rig.nowMs);
}

describe('the place in line', () => {
  beforeEach(() => {
    rig.withGpus(1, 2);
    add({ array: 2, project: 'running' });
  });

  it('counts jobs and their tasks, the largest kind first', () => {
    const older = add({ array: 3 });
    const urgent = add({ priority: 5, name: 'eval' });
    const gang = add({ gang: 2 });
    const job = add();
    expect(rig.why(job).line).toMatchObject({ place: 4, jobs: 3, tasks: 6, groups: 0 });
    expect(sentences(job).slice(0, 3)).toEqual([
      'it is number 4 in line, behind 3 jobs (6 tasks)',
      `5 tasks in 2 jobs of the same owner are ahead, because they came first: ${older} and ${gang}`,
      `job eval (${urgent}) of the same owner is ahead, because it has a higher priority`,
    ]);
    expect(sentences(urgent)[0]).toBe('it is first in line');
  });

  it('leaves out work that is held, blocked, hopeless, at a limit of its own, or for other nodes', () => {
    rig.join('cpu', { cpu: 1 });
    const there = add({ gpu: undefined, array: 2, selector: ['berth.dev/node=cpu'] });
    const held = add();
    rig.decide(() => holdJob(rig.job(held)));
    add({ after: [there] });
    add({ gpu: 3 });
    add({ gang: 3 });
    project('none', { limit: { gpu: 0 } });
    add({ project: 'none' });
    project('full', { limit: { cpu: 1 } });
    add({ project: 'full', gpu: undefined });
    add({ project: 'full' });
    const job = add();
    expect(rig.why(job).line).toMatchObject({ place: 1, ahead: [] });
    expect(rig.why(held).line).toBeUndefined();
  });

  it('counts as much of an old sweep as then goes first', () => {
    const sweep = add({ project: 'a', array: 200 });
    add({ project: 'b', array: 4 });
    const job = add({ project: 'b' });
    const ahead = rig.why(job).line?.ahead.find(({ project }) => project === 'a');
    expect(ahead).toMatchObject({ rule: 'turns', jobs: 1, tasks: 5 });
    for (let node = 0; rig.running(job)[0] === 0; node++) {
      rig.join(`more-${node}`, { gpus: ['H100'] });
      rig.run();
    }
    expect(rig.running(sweep)).toEqual([5]);
  });

  it('puts a newcomer before the sweep that fills the cluster', () => {
    add({ project: 'running', array: 200 });
    expect(rig.why(add({ project: 'b' })).line?.place).toBe(1);
  });

  it.each([
    ['project b is ahead, because that project is further below its share', {}, {}],
    ['project b is ahead, because it is urgent', { urgentPriority: 1 }, { priority: 1 }],
    ["project b is ahead, because it is within a project's guarantee", { guarantee: { gpu: 1 } }, {}],
    ['because project lab, which it is part of, is further below its share', { parent: 'lab' }, {}],
  ])('says "%s"', (words, terms, other) => {
    project('lab', {});
    project('b', terms);
    const job = add({ project: 'running' });
    add({ project: 'b', ...other });
    expect(sentences(job)[1]).toContain(words);
  });

  it('tells owners apart within a project', () => {
    const job = add({ project: 'running' });
    const other = addAs('ann', { project: 'running' });
    expect(sentences(job)[1]).toBe(
      `job ${other} of ann is ahead, because ann is further below an equal share`,
    );
  });

  it('puts a reservation before work that would go first by its share', () => {
    const wide = add({ gpu: 2, project: 'a' });
    const job = add({ gpu: 2 });
    untilReserved();
    expect(rig.why(job).line?.ahead).toMatchObject([{ rule: 'reservation', first: [{ job: wide }] }]);
  });

  it('counts groups, and has a place for them', () => {
    rig.createGroup({ name: 'first', bundles: [{ gpu: 1 }, { gpu: 1 }] });
    add();
    rig.createGroup({ name: 'second', bundles: [{ gpu: 1 }] });
    rig.run();
    expect(sentences('second')[0]).toBe('it is number 3 in line, behind 1 job and 1 group');
  });

  it('names nothing of projects that the asker may not see', () => {
    const job = add({ project: 'running' });
    const secret = addAs('mallory', { project: 'secret', name: 'plan', gpu: 2 });
    addAs('mallory', { project: 'secret-too' });
    expect(sentences(job, ['running'])[1]).toBe(
      '2 jobs of other projects are ahead, because their projects are further below their shares',
    );
    untilReserved();
    rig.end(rig.all('attempt.placed')[0]?.attempt ?? '');
    rig.run();
    expect(rig.why(job, ['running']).details).toContain(
      'room on 1 node is reserved for work of another project as it frees',
    );
    expect(JSON.stringify(rig.why(job, ['running']))).not.toMatch(
      new RegExp(`secret|mallory|plan|${secret}`),
    );
    expect(JSON.stringify(rig.why(job, ['running', 'secret']))).toContain(secret);
  });

  it("counts all of the owner's own work, and says when it stops counting that of others", () => {
    add({ array: 50_000 });
    const job = add();
    expect(rig.why(job).line).toMatchObject({ tasks: 50_000, atLeast: undefined });
    add({ project: 'b', array: 50_000 });
    expect(sentences(job)[0]).toMatch(/^it is number 3 or later in line, behind at least 2 jobs/);
  });
});

describe('the limit that binds', () => {
  it('is told with its figures, and the time at which it allows the work', () => {
    rig.withGpus(1, 8);
    project('default', { limit: { gpu: 2 } });
    add({ timeout: '1h' });
    add({ timeout: '2h' });
    add({ timeout: '3h' });
    expect(rig.why(add())).toMatchObject({
      summary: 'project default is at its limit of 2 GPUs',
      limit: { project: 'default', resource: 'gpu', limit: 2000, held: 2000, reserved: 0, needed: 1000 },
      line: { place: 2 },
      start: { kind: 'about', ...at(2 * HOUR) },
    });
  });

  it.each([
    [{ limit: { gpu: 2 } }, 'it needs 3 GPUs, and the limit of project default is 2 GPUs'],
    [{ ownerLimit: { gpu: 2 } }, 'it needs 3 GPUs, and the limit of ann in project default is 2 GPUs'],
    [
      { limit: { gpuModels: { H100: 2 } } },
      'it needs 3 H100 GPUs, and the limit of project default is 2 H100 GPUs',
    ],
  ])('lets work that is larger than %j never start', (terms, summary) => {
    rig.withGpus(1, 8);
    const blocker = add({ gpu: 8, project: 'other' });
    const job = addAs('ann', { gpu: 3 });
    project('default', terms);
    expect(rig.why(job)).toMatchObject({ prospect: 'never', summary, limit: { limit: 2000 } });
    rig.finish(blocker);
    rig.run();
    expect(rig.running(job)).toEqual([0]);
  });

  it('may be reserved for other work, and have a gap', () => {
    rig.withGpus(1, 8);
    project('default', { limit: { gpu: 4 } });
    add({ gpu: 2, timeout: '1h' });
    add({ gpu: 4, timeout: '1h' });
    untilReserved();
    const job = add();
    expect(rig.why(job)).toMatchObject({
      summary:
        'project default has 2 GPUs left of its limit of 4 GPUs, but work that goes first has a reservation under that limit',
      limit: { reserved: 4000 },
      start: { kind: 'about', ...at(2 * HOUR) },
      gapTimeoutMs: 58 * MINUTE,
    });
  });

  it('may be on the only GPU model that is free', () => {
    rig.withGpus(1, 2);
    project('default', { limit: { gpuModels: { H100: 1 } } });
    add({ timeout: '1h' });
    const job = add();
    const summary = 'project default is at its limit of 1 H100 GPU';
    expect(rig.why(job)).toMatchObject({ summary, limit: { resource: 'gpu:H100' }, start: at(HOUR) });
    rig.join('old', { gpus: ['A100'] });
    rig.run();
    expect(rig.why(add())).toMatchObject({ summary, start: { kind: 'unknown', because: 'devices' } });
  });
});

describe('the start', () => {
  beforeEach(() => void rig.withGpus(1, 4));

  it('is about when enough timeouts pass, and certain once room is reserved', () => {
    add({ gpu: 2, timeout: '1h' });
    add({ gpu: 2, timeout: '2h' });
    const job = add({ gpu: 3 });
    expect(sentences(job).at(-1)).toBe(
      'it should start at about 02:00:00 UTC (in 2h), if tasks run until their timeouts and the line stays as it is',
    );
    untilReserved();
    expect(sentences(job).at(-1)).toBe(
      'it starts by 02:00:00 UTC (in 1h59m) at the latest, unless new work goes before it',
    );
  });

  it('comes after the work ahead, or in a gap before it', () => {
    add({ gpu: 2, timeout: '1h' });
    add({ gpu: 2, timeout: '5h' });
    add({ gpu: 4, array: 5, timeout: '10h' });
    const [long, short] = [add({ timeout: '5h' }), add({ timeout: '3h' })];
    expect(rig.why(short).start).toEqual({ kind: 'about', ...at(HOUR) });
    expect(sentences(long).at(-1)).toContain('about 2030-01-03 07:00:00 UTC (in 2d7h)');
  });

  it('is unknown behind tasks without a timeout, and has a bound when only work ahead has none', () => {
    const first = add({ gpu: 4 });
    const ahead = add({ gpu: 4 });
    const job = add();
    expect(sentences(job).at(-1)).toBe('its start cannot be estimated, since work in its way has no timeout');
    rig.update(first, { timeout: '1h' });
    expect(rig.why(job).start).toEqual({ kind: 'not-before', because: 'no-timeout', ...at(HOUR) });
    rig.update(ahead, { timeout: '1h' });
    expect(rig.why(job).start).toEqual({ kind: 'about', ...at(2 * HOUR) });
  });

  it('is that of the last member of a gang', () => {
    rig.join('other', { gpus: ['H100'] });
    add({ timeout: '3h', selector: ['berth.dev/node=other'] });
    add({ array: 4, timeout: '1h' });
    expect(rig.why(add({ gang: 2, strategy: 'STRICT_SPREAD', timeout: '1h' })).start).toMatchObject(
      at(3 * HOUR),
    );
  });

  it.each([
    ['a reservation', () => add({ gpu: 4, timeout: '1h' }), 'about'],
    ['maintenance', () => rig.drain('n0', at(HOUR)), 'unknown'],
  ])('is now, with the timeout that it suggests for the gap before %s', (_, block, kind) => {
    add({ gpu: 2, timeout: '1h' });
    block();
    untilReserved();
    const job = add();
    expect(rig.why(job)).toMatchObject({ gapTimeoutMs: 58 * MINUTE, start: { kind } });
    rig.run(MINUTE);
    rig.update(job, { timeout: '58m' });
    rig.run();
    expect(rig.running(job)).toEqual([1]);
  });

  it('tells when maintenance begins', () => {
    rig.drain('n0', at(HOUR));
    expect(rig.why(add())).toMatchObject({
      summary: 'the only node is due for maintenance before it would end',
      details: ['n0 is due for maintenance at 01:00:00 UTC (in 1h)'],
      start: { kind: 'unknown', because: 'nodes' },
    });
  });

  it('is told inside a group, by its own line and reservation', () => {
    rig.createGroup({ name: 'g', bundles: [{ cpu: 2, gpu: 2 }] });
    add({ gpu: 4 });
    add({ group: 'g', timeout: '1h' });
    const wide = add({ group: 'g', gpu: 2, timeout: '2h' });
    untilReserved();
    expect(rig.why(wide).start).toMatchObject({ kind: 'by', ...at(HOUR) });
    expect(rig.why(add({ group: 'g' }))).toMatchObject({
      prospect: 'wait',
      summary: 'in group g, the only bundle is reserved for work that goes first',
      details: [`room in 1 bundle is reserved for job ${wide} as it frees`],
      line: { place: 2 },
      start: { kind: 'about', ...at(3 * HOUR) },
      gapTimeoutMs: 58 * MINUTE,
    });
  });

  it('is when its victims must be gone, while room is made for it', () => {
    add({ gpu: 4, preemptible: true, grace: '2m' });
    const job = add({ priority: 1, timeout: '1h', gpu: 4 });
    const next = add({ gpu: 4 });
    rig.run(MINUTE);
    expect(rig.why(job)).toMatchObject({
      prospect: 'wait',
      summary: 'other work is being preempted to make room for it on n0',
      start: { kind: 'by', because: 'preemption', ...at(3 * MINUTE) },
    });
    expect(rig.why(next).start).toMatchObject(at(HOUR + 3 * MINUTE));
    expect(rig.waitReasons([job])).toEqual({ [job]: 'room is being made' });
  });
});
