import { beforeEach, describe, expect, it } from 'vitest';
import type { JobInput } from '#contracts';
import { TestPlanner } from '../testing/index.js';

const HOUR = 3_600_000;
let rig: TestPlanner;
beforeEach(() => {
  rig = new TestPlanner();
});

const project = (name: string, terms = {}) => rig.apply({ kind: 'Project', name, ...terms });
const running = (...jobs: string[]) => jobs.map((job) => rig.attemptsOf(job).length);
function submitAs(owner: string, job: Partial<JobInput> = {}) {
  rig.actor = owner;
  return rig.submit(job);
}
/** The oldest attempt of the jobs ends, after this long. */
function endOldest(jobs: string[], afterMs = 1000) {
  rig.run(afterMs);
  const [oldest] = jobs.flatMap((job) => rig.attemptsOf(job)).sort((a, b) => a.position - b.position);
  if (oldest) rig.end(oldest.id);
  rig.run();
}

describe('with no set-up', () => {
  it('projects share equally, however many owners they have, and so do the owners in one', () => {
    const jobs = [
      submitAs('ann', { project: 'a', array: 99 }),
      submitAs('bo', { project: 'a', array: 99 }),
      submitAs('cy', { project: 'a', array: 99 }),
      submitAs('di', { project: 'b', array: 99 }),
    ];
    rig.join('n', { cpu: 12 });
    rig.run();
    expect(running(...jobs)).toEqual([2, 2, 2, 6]);
  });

  it('shares go by dominant resource', () => {
    const jobs = [
      rig.submit({ project: 'a', array: 99, cpu: 1, memory: '4Gi' }),
      rig.submit({ project: 'b', array: 99, cpu: 3, memory: '1Gi' }),
    ];
    rig.join('n', { cpu: 9, memoryGib: 18 });
    rig.run();
    expect(running(...jobs)).toEqual([3, 2]);
  });

  it('priority orders the owners of a project, and no other project', () => {
    const jobs = [
      submitAs('ann', { project: 'a', array: 99 }),
      submitAs('bo', { project: 'a', array: 99, priority: 1_000_000 }),
      submitAs('cy', { project: 'b', array: 99 }),
    ];
    rig.join('n', { cpu: 8 });
    rig.run();
    expect(running(...jobs)).toEqual([0, 4, 4]);
  });

  it('idle capacity is lent, and comes back as tasks end', () => {
    rig.join('n', { cpu: 8 });
    const first = rig.submit({ project: 'a', array: 99 });
    rig.run();
    const second = rig.submit({ project: 'b', array: 99 });
    rig.run();
    expect(running(first, second)).toEqual([8, 0]);
    for (let ends = 0; ends < 20; ends++) endOldest([first, second]);
    expect(running(first, second)).toEqual([4, 4]);
  });

  it.each([
    ['counts', HOUR, [0, 1]],
    ['fades', 72 * HOUR, [1, 0]],
  ])('recent use %s', (_, pauseMs, expected) => {
    rig.join('n', { cpu: 1 });
    const use = (name: string, forMs: number) => {
      const job = rig.submit({ project: name });
      rig.run();
      endOldest([job], forMs);
    };
    use('a', 4 * HOUR);
    rig.run(pauseMs);
    use('b', HOUR);
    const jobs = [rig.submit({ project: 'a' }), rig.submit({ project: 'b' })];
    rig.restartPlanner();
    rig.run();
    expect(running(...jobs)).toEqual(expected);
  });

  it('gives the next free GPU to a newcomer behind a sweep, and the one after to their larger job', () => {
    rig.join('n', { cpu: 16, gpus: Array(4).fill('H100') });
    const sweep = submitAs('ann', { array: 200, gpu: 1 });
    rig.run();
    rig.run(600_000);
    const [first, second] = [submitAs('bo', { gpu: 1 }), submitAs('bo', { gpu: 1, cpu: 2 })];
    endOldest([sweep], 600_000);
    expect(running(sweep, first, second)).toEqual([3, 1, 0]);
    endOldest([sweep], 600_000);
    expect(running(sweep, first, second)).toEqual([2, 1, 1]);
  });

  it('starts one gang of 6 on 10 GPUs and then the other', () => {
    rig.join('n', { cpu: 16, gpus: Array(10).fill('H100') });
    const gangs = ['a', 'b'].map((name) => rig.submit({ project: name, gang: 6, gpu: 1 }));
    rig.run();
    rig.run(HOUR);
    expect(running(...gangs)).toEqual([6, 0]);
    rig.finish(gangs[0]!);
    rig.run();
    expect(running(...gangs)).toEqual([0, 6]);
  });
});

describe('projects', () => {
  it('share by weight at each level, and one of weight 0 gets what is left', () => {
    project('lab', { weight: 3 });
    project('a', { parent: 'lab', weight: 2 });
    project('b', { parent: 'lab' });
    project('idle', { weight: 0 });
    const jobs = ['idle', 'a', 'b', 'c'].map((name) => rig.submit({ project: name, array: 8 }));
    rig.join('n', { cpu: 12 });
    rig.run();
    expect(running(...jobs)).toEqual([0, 6, 3, 3]);
    rig.join('m', { cpu: 14 });
    rig.run();
    expect(running(...jobs)).toEqual([2, 8, 8, 8]);
  });

  it('go first within their guarantee, and with an urgent priority', () => {
    project('sure', { weight: 0, guarantee: { cpu: 3 } });
    project('ops', { urgentPriority: 100 });
    const jobs = [
      rig.submit({ project: 'plain', array: 99, priority: 500 }),
      rig.submit({ project: 'sure', array: 99 }),
      rig.submit({ project: 'ops', array: 99, priority: 99 }),
      rig.submit({ project: 'ops', array: 4, priority: 100 }),
    ];
    rig.join('n', { cpu: 8 });
    rig.run();
    expect(running(...jobs)).toEqual([1, 3, 0, 4]);
  });

  it("keep to their limits, their parent's and each owner's, and go on when one is raised or room is given back", () => {
    rig.join('n', { cpu: 32 });
    project('lab', { limit: { cpu: 6 } });
    project('a', { parent: 'lab', ownerLimit: { cpu: 2 } });
    project('b', { parent: 'lab' });
    const jobs = [submitAs('ann', { project: 'a', array: 99 }), submitAs('bo', { project: 'b', array: 99 })];
    rig.run();
    expect(running(...jobs)).toEqual([2, 4]);
    rig.finish(jobs[1]!);
    expect(rig.run()).toBe(4);
    project('lab', { limit: { cpu: 10 } });
    rig.run();
    expect(running(...jobs)).toEqual([2, 8]);
  });

  it('take other GPUs once the limit on one model is reached', () => {
    rig.join('h', { gpus: Array(4).fill('NVIDIA H100 80GB') });
    rig.join('t', { gpus: ['Tesla T4'] });
    project('a', { limit: { gpuModels: { H100: 2 } } });
    const job = rig.submit({ project: 'a', array: 9, gpu: 1 });
    rig.run();
    expect(rig.nodesOf(job).sort()).toEqual(['h', 'h', 't']);
    rig.join('g', { gpus: Array(4).fill('NVIDIA H100 80GB') });
    expect(rig.run()).toBe(0);
    rig.end(rig.attemptsOf(job).find(({ node }) => node.name === 'h')!.id);
    expect(rig.run()).toBe(1);
  });
});

describe('work that has waited long', () => {
  /** Each hour the oldest of the others' tasks ends. */
  function hoursToStart(job: string, others: string[], most: number) {
    for (let hour = 0; hour < most; hour++) {
      if (running(job)[0]) return hour;
      endOldest(others, HOUR);
    }
    return Infinity;
  }

  it('goes before higher priority in its project', () => {
    rig.join('n');
    const stream = submitAs('ann', { array: 999, priority: 5 });
    const wide = submitAs('bo', { cpu: 4 });
    const hours = hoursToStart(wide, [stream], 99);
    expect(hours).toBeGreaterThan(36);
    expect(hours).toBeLessThan(42);
  });

  it.each([
    ['small tasks', 1],
    ['tasks that fill the cluster', 4],
  ])('does not keep a newcomer behind an old backlog of %s', (_, cpu) => {
    rig.join('n');
    const backlog = submitAs('ann', { array: 999, cpu });
    for (let hour = 0; hour < 60; hour++) endOldest([backlog], HOUR);
    expect(hoursToStart(submitAs('bo'), [backlog], 99)).toBe(1);
  });

  it('gets one turn a week against other projects, whatever the weights', () => {
    rig.join('n');
    project('idle', { weight: 0 });
    const stream = rig.submit({ array: 999 });
    const starved = rig.submit({ project: 'idle', array: 9 });
    for (let turn = 0; turn < 2; turn++) {
      expect(Math.floor(hoursToStart(starved, [stream], 999) / 24)).toBe(7);
      rig.finish(starved);
    }
  });
});
