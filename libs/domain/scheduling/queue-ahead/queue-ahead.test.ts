import { describe, expect, it } from 'vitest';
import { holdsRoom } from '../../cluster/index.js';
import { audit, TestPlanner } from '../../testing/index.js';

/** Its worker ends what runs, and gives back what is recalled. */
class Site extends TestPlanner {
  constructor(cpu = 1, options = {}, rules = {}) {
    super(options, rules);
    this.join('a', { cpu, queuesAhead: true });
  }

  work(rounds: number, { ranMs = 2, exitCode = 0, only = undefined } = {}) {
    for (let round = 0; round < rounds; round++) {
      this.run();
      for (const { id, recalled } of [...this.cluster.attempts.values()])
        if (recalled) this.report({ kind: 'returned', attempt: id });
      const startedAtMs = this.nowMs;
      this.nowMs += ranMs;
      for (const { id, job } of [...this.cluster.attempts.values()].filter(holdsRoom))
        if ((only ?? job.id) === job.id) this.end(id, { exitCode, startedAtMs, endedAtMs: this.nowMs });
    }
    this.run();
    return this;
  }

  queued(job: string) {
    return this.attemptsOf(job).filter(({ queuedAhead, recalled }) => queuedAhead && !recalled).length;
  }
}

function busy(job = {}, ...site) {
  const cluster = new Site(...site);
  const id = cluster.submit({ array: 10_000, ...job });
  expect(cluster.work(20, { only: id }).queued(id)).toBeGreaterThan(0);
  return [cluster, id] as const;
}

describe('a queue', () => {
  it('starts once tasks have proved short, and grows up to a bound', () => {
    const site = new Site();
    const job = site.submit({ array: 300 });
    expect(site.work(3).queued(job)).toBe(0);
    expect(site.work(1).queued(job)).toBe(4);
    expect(site.work(100).queued(job)).toBeGreaterThan(25);
    expect(site.queued(job)).toBeLessThanOrEqual(40);
    site.work(200);
    expect(site.last('job.ended')).toMatchObject({ state: 'SUCCEEDED' });
    expect([site.all('attempt.placed').length, audit(site.events).violations]).toEqual([300, []]);
  });

  it('is short for slower tasks', () => {
    const site = new Site();
    const job = site.submit({ array: 100 });
    expect(site.work(20, { ranMs: 90 }).queued(job)).toBe(2);
  });

  it.each([
    ['long', {}, { ranMs: 101 }],
    ['failing', {}, { exitCode: 1 }],
    ['at-most-once', { atMostOnce: true }, {}],
  ])('is not for %s tasks', (_, job, ending) => {
    const site = new Site();
    site.submit({ array: 100, ...job });
    site.work(20, ending);
    expect(site.all('attempt.placed').filter(({ queuedAhead }) => queuedAhead)).toEqual([]);
  });

  it('runs out, so that a task which has run before gets its turn', () => {
    const [site] = busy({ retries: 1 }, 1, {}, { retryBackoffMs: 0 });
    site.work(1, { exitCode: 1 }).work(50);
    expect(site.all('attempt.placed').filter(({ number }) => number === 2)).toMatchObject([{ task: 20 }]);
  });

  it("stays beside the owner's younger work, and work that could not use its room", () => {
    const [site, job] = busy();
    site.submit();
    site.submit({ project: 'other', gpu: 1 });
    site.submit({ project: 'other', cpu: 2 });
    expect([site.work(50).queued(job) > 0, site.all('job.recalled')]).toEqual([true, []]);
  });

  it('stays at a limit', () => {
    const site = new Site(4);
    site.apply({ kind: 'Project', name: 'default', limit: { cpu: 1 } });
    const job = site.submit({ array: 100 });
    expect(site.work(20).queued(job)).toBeGreaterThan(0);
  });

  it('stays for each of two projects that have their shares', () => {
    const site = new Site(2);
    const jobs = ['x', 'y'].map((project) => site.submit({ project, array: 1000 }));
    site.work(50);
    expect([jobs.map((job) => site.queued(job) > 0), site.all('job.recalled')]).toEqual([[true, true], []]);
  });
});

describe('a queue is recalled', () => {
  it.each([
    ['a higher priority', { priority: 1 }],
    ["another project's share", { project: 'other' }],
    ['wider work that goes first', { project: 'other', cpu: 2 }],
  ])('for %s, which starts when the running tasks end', (_, rival) => {
    const [site, job] = busy({}, 2);
    const other = site.submit(rival);
    site.run();
    expect(site.queued(job)).toBe(0);
    expect(site.work(1).nodesOf(other)).toEqual(['a']);
  });

  it('when a limit is lowered', () => {
    const [site, job] = busy({}, 2);
    site.apply({ kind: 'Project', name: 'default', limit: { cpu: 1 } });
    site.run();
    expect(site.queued(job)).toBe(0);
    expect(site.work(20).cluster.nodes.get('a').used.cpuMillis).toBe(1000);
  });

  it('when the weights change', () => {
    const site = new Site(4);
    const [x, y] = ['x', 'y'].map((project) => site.submit({ project, array: 10_000 }));
    site.work(20).apply({ kind: 'Project', name: 'y', weight: 3 });
    site.run();
    expect([site.queued(x), site.queued(y) > 0]).toEqual([0, true]);
    expect(site.work(20).attemptsOf(y).filter(holdsRoom)).toHaveLength(3);
  });

  it('for work that waits under a limit of both, on another node', () => {
    const site = new Site();
    site.join('b', { cpu: 1, labels: { own: 'yes' } });
    site.apply({ kind: 'Project', name: 'default', limit: { cpu: 1 } });
    const job = site.submit({ array: 1000, selector: 'berth.dev/node=a' });
    expect(site.work(20).queued(job)).toBeGreaterThan(0);
    const other = site.submit({ priority: 1, selector: 'own=yes' });
    expect(site.work(1).nodesOf(other)).toEqual(['b']);
  });

  it('for a preemption that needs other victims too', () => {
    const site = new Site(2, {}, { minRunMs: 0 });
    site.submit({ preemptible: true });
    const job = site.submit({ array: 1000, preemptible: true });
    expect(site.work(20, { only: job }).queued(job)).toBeGreaterThan(0);
    site.submit({ priority: 1, cpu: 2 });
    site.run();
    expect(site.queued(job)).toBe(0);
    site.work(2, { only: 'none', ranMs: 100 });
    expect([site.all('attempt.preempted').length, audit(site.events).violations]).toEqual([2, []]);
  });

  it('when room is reserved for work that starves', () => {
    const site = new Site(2, { holdAfterMs: 100 });
    site.submit({ project: 'other', timeout: '1m' });
    const job = site.submit({ array: 1000 });
    site.work(20, { only: job }).submit({ priority: 1, cpu: 2 });
    expect(site.work(20, { only: job }).queued(job)).toBeGreaterThan(0);
    expect(site.work(80, { only: job }).attemptsOf(job)).toEqual([]);
  });
});
