import { describe, expect, it } from 'vitest';
import { TestPlanner } from '../../testing/index.js';
import { summarizeNode, undrainNode } from '../index.js';

const STEP_MS = 20;
const CANNOT_START = { reason: 'START_FAILED', message: 'no such program' };
const EXITS = { exitCode: 1, afterMs: 0 };
const works = (afterMs = 3000) => ({ exitCode: 0, afterMs });

/** Four nodes and the real planner. `fate` says how and when each attempt ends, from its node and its job. */
class Site extends TestPlanner {
  constructor(fate, { cpu = 2, nodes = ['bad', 'b', 'c', 'd'] } = {}) {
    super();
    this.fate = fate;
    for (const node of nodes) this.join(node, { cpu });
  }

  step() {
    this.run();
    this.wait(STEP_MS);
    for (const attempt of [...this.cluster.attempts.values()]) {
      const { id, node, job, placed, placedAtMs, startedAtMs, stopping, admitByMs } = attempt;
      const { afterMs = 0, ...ending } = this.fate(node.name, job, placed);
      if (admitByMs !== undefined) this.report({ kind: 'admitted', attempt: id, port: 5000 });
      else if (stopping) this.end(id, { reason: 'STOPPED' });
      else if (ending.reason) this.end(id, ending);
      else if (this.nowMs >= placedAtMs + afterMs)
        this.end(id, { ...ending, startedAtMs: placedAtMs, endedAtMs: this.nowMs });
      else if (startedAtMs === undefined)
        this.report({ kind: 'started', attempt: id, startedAtMs: this.nowMs });
    }
  }

  /** Gives how long it took for the jobs to end. */
  finishAll(jobs = [...this.cluster.jobs.keys()]) {
    const beganMs = this.nowMs;
    while (jobs.some((job) => this.cluster.jobs.has(job))) {
      if (this.nowMs - beganMs > 600_000) throw new Error('the jobs do not end');
      this.step();
    }
    return this.nowMs - beganMs;
  }

  submitAs(actor, count, job) {
    this.actor = actor;
    return Array.from({ length: count }, () => this.submit(job));
  }

  placedOn(node) {
    return this.all('attempt.placed').filter((placed) => placed.node === node);
  }

  get states() {
    return [...new Set(this.all('job.ended').map(({ state }) => state))];
  }

  get quarantines() {
    return this.cluster.nodes.get('bad').quarantines;
  }
}

const badNode = (ending) => (node) => (node === 'bad' ? ending : works());
const ON_BAD = { selector: 'berth.dev/node=bad' };

describe('with one bad node of four', () => {
  it.each([
    ['an array that cannot start there', CANNOT_START, 1, { array: 40 }, 2],
    ['an at-most-once array that cannot start there', CANNOT_START, 1, { array: 40, atMostOnce: true }, 2],
    ['an array that exits there', EXITS, 1, { array: 40, retries: 1 }, 2],
    ['jobs that cannot start there', CANNOT_START, 1, {}, 1],
    ['a gang that cannot start there', CANNOT_START, 1, { gang: 3, strategy: 'STRICT_SPREAD' }, 1],
    ['many jobs that cannot start there', CANNOT_START, 40, {}, 8],
    ['many jobs that exit there', EXITS, 40, { retries: 1 }, 8],
  ])('%s wastes a few attempts, and no task fails', (_, ending, jobs, job, wasted) => {
    const site = new Site(badNode(ending));
    site.submitAs('ann', jobs, job);
    site.finishAll();
    expect(site.states).toEqual(['SUCCEEDED']);
    expect(site.placedOn('bad').length).toBeGreaterThan(0);
    expect(site.placedOn('bad').length).toBeLessThanOrEqual(wasted);
    if (ending === CANNOT_START)
      expect(site.all('attempt.ended').filter(({ verdict }) => verdict?.spends)).toEqual([]);
  });

  it('a job waits for the busy good nodes, once any job has shown the bad one up', () => {
    const site = new Site((node) => (node === 'bad' ? CANNOT_START : works(100_000)));
    site.submitAs('bob', 1, { array: 6 });
    for (let step = 0; step < 5; step++) site.step();
    site.submitAs('ann', 1, {});
    site.finishAll();
    expect(site.states).toEqual(['SUCCEEDED']);
  });

  it('an array without retries loses only its first tasks there', () => {
    const site = new Site(badNode(EXITS));
    site.submit({ array: 40 });
    site.finishAll();
    expect(site.last('job.ended').tasks).toMatchObject({ failed: 2, succeeded: 38 });
  });

  it('a node that goes bad in the middle of a sweep is left too', () => {
    let isBad = false;
    const site = new Site((node, _, { task }) =>
      isBad && node === 'bad' ? EXITS : task % 50 === 7 ? EXITS : works(100),
    );
    site.submit({ array: 600 });
    while (site.all('attempt.ended').length < 300) site.step();
    isBad = true;
    const before = site.placedOn('bad').length;
    site.finishAll();
    expect(site.placedOn('bad').length - before).toBeLessThanOrEqual(4);
  });

  it('why names the node that a job is kept off', () => {
    const site = new Site(badNode(CANNOT_START));
    const job = site.submit({ array: 40 });
    site.step();
    site.run();
    expect(site.why(job)).toMatchObject({
      prospect: 'wait',
      summary: 'of 4 nodes, 3 have less than 1 core free and 1 is ruled out by failures there',
      details: ['it could not start on bad, and is kept off it until 00:05:00 UTC'],
    });
  });
});

describe('a retry', () => {
  it('backs off ever longer, up to a limit, and across a restart', () => {
    const site = new Site(() => EXITS, { nodes: ['bad'] });
    const job = site.submit({ retries: 6 });
    site.step();
    site.restart();
    expect(site.why(job).summary).toBe('it is backing off before the retry of 1 task');
    site.finishAll();
    const placedAtMs = site.all('attempt.ended').map((ended) => ended.placedAtMs);
    const gaps = placedAtMs.slice(1).map((atMs, index) => Math.round((atMs - placedAtMs[index]) / 1000));
    expect(gaps).toEqual([1, 2, 4, 8, 10, 10]);
  });

  it('does not wait out a step back of the clock', () => {
    const site = new Site(() => EXITS, { nodes: ['bad'] });
    site.submit({ retries: 1 });
    site.step();
    site.nowMs -= 86_400_000;
    site.step();
    expect(site.all('job.retrying')).toHaveLength(1);
  });

  it('prefers a node where its job has not failed', () => {
    const site = new Site(() => EXITS);
    site.submit({ retries: 3 });
    site.finishAll();
    expect(new Set(site.all('attempt.placed').map(({ node }) => node)).size).toBe(4);
  });

  it('is cancelled at once while it backs off', () => {
    const site = new Site(() => EXITS);
    const job = site.submit({ gang: 2, retries: 1 });
    while (!site.last('gang.settled')) site.step();
    site.cancel(job);
    expect(site.last('job.ended').tasks).toMatchObject({ cancelled: 2, waiting: 0 });
  });
});

describe('work that is broken everywhere fails promptly, and quarantines nothing', () => {
  it.each([
    ['a job that cannot start', CANNOT_START, 1, {}, 4],
    ['an array that cannot start', CANNOT_START, 1, { array: 200 }, 208],
    ['a gang that cannot start', CANNOT_START, 1, { gang: 2 }, 8],
    ['an array that exits', EXITS, 1, { array: 200 }, 200],
    ['many jobs that cannot start', CANNOT_START, 30, {}, 120],
    ['many jobs that exit', EXITS, 100, {}, 100],
    ['many jobs that exit after a while', { exitCode: 1, afterMs: 100 }, 50, {}, 50],
  ])('%s', (_, ending, jobs, job, attempts) => {
    const site = new Site(() => ending);
    site.submitAs('ann', jobs, job);
    expect(site.finishAll()).toBeLessThan(1500);
    expect(site.states).toEqual(['FAILED']);
    expect(site.all('attempt.placed').length).toBeLessThanOrEqual(attempts);
    expect(site.all('node.quarantined')).toEqual([]);
  });

  it('a job that cannot start, while the other nodes are busy', () => {
    const site = new Site((_, job) => (job.owner === 'bob' ? works(1e9) : CANNOT_START));
    site.submitAs('bob', 1, { array: 6, selector: 'berth.dev/node!=bad' });
    site.step();
    expect(site.finishAll(site.submitAs('ann', 1, {}))).toBeLessThan(16_000);
  });
});

it('keeps a sweep in which half of the tasks fail on all its nodes', () => {
  let seed = 1;
  const fails = Array.from({ length: 2000 }, () => (seed = (seed * 48_271) % 2_147_483_647) % 2 === 0);
  const site = new Site((_, __, { task }) => ({ exitCode: Number(fails[task]), afterMs: 20 }));
  site.submit({ array: fails.length });
  site.finishAll();
  expect(site.all('job.excluded').length).toBeLessThanOrEqual(1);
});

describe('a quarantine', () => {
  function quarantined(owners) {
    const site = new Site(badNode(CANNOT_START));
    for (const owner of owners) {
      const [job] = site.submitAs(owner, 1, {});
      site.end(site.place(job, 'bad')[0], CANNOT_START);
      site.end(site.start(job, 'b')[0]);
    }
    return site;
  }

  it('needs three jobs that did well elsewhere, and records them', () => {
    expect(quarantined(['ann', 'ann']).quarantines).toEqual([]);
    const site = quarantined(['ann', 'bob', 'eve']);
    const jobs = site
      .all('job.submitted')
      .map(({ job }) => ({ job, reason: 'START_FAILED', confirmed: true }));
    expect(site.all('node.quarantined')).toMatchObject([{ node: 'bad', reason: 'failures', strikes: jobs }]);
    const [other] = site.submitAs('zoe', 1, {});
    expect(site.rejection(() => site.place(other, 'bad'))).toBe('node-quarantined');
  });

  it("takes the node from nobody else on one owner's evidence, however much there is", () => {
    const site = quarantined(['bob', 'eve', 'eve', 'eve']);
    expect(site.quarantines).toMatchObject([{ owner: 'eve' }]);
    site.fate = (node, job) => (node === 'bad' && job.owner === 'eve' ? EXITS : works(100));
    site.submitAs('eve', 200, { retries: 1 });
    site.finishAll();
    const [job] = site.submitAs('ann', 1, { gang: 2, ...ON_BAD });
    site.run();
    expect(site.nodesOf(job)).toEqual(['bad', 'bad']);
    expect(site.all('node.quarantined').filter(({ owner }) => owner !== 'eve')).toEqual([]);
  });

  it('is tried with one task, ever more rarely, and lifted when one succeeds', () => {
    const site = quarantined(['ann', 'bob', 'eve']);
    site.fate = () => EXITS;
    const [job] = site.submitAs('ann', 1, { array: 10, ...ON_BAD });
    expect(site.why(job).details).toEqual([
      expect.stringMatching(/^bad is quarantined, since different jobs/),
    ]);
    const probesWithin = (forMs) => {
      const before = site.placedOn('bad').length;
      site.wait(forMs);
      for (let steps = 0; steps < 5; steps++) site.step();
      return site.placedOn('bad').length - before;
    };
    expect([29_000, 1000, 59_000, 1000, 119_000].map(probesWithin)).toEqual([0, 1, 0, 1, 0]);
    site.fate = () => works(0);
    site.finishAll();
    expect(site.quarantines).toEqual([]);
  });

  it("is not prolonged for others by one owner's probe that fails", () => {
    const site = quarantined(['ann', 'bob', 'eve']);
    site.fate = (_, job) => (job.owner === 'eve' ? EXITS : works(0));
    site.submitAs('eve', 5, ON_BAD);
    site.wait(30_000);
    site.step();
    expect(site.finishAll(site.submitAs('ann', 1, { array: 4, ...ON_BAD }))).toBeLessThan(1000);
    expect(site.quarantines).toMatchObject([{ owner: 'eve' }]);
  });

  it('is lifted by a probe that keeps running, by undrain, and when nobody tries the node', () => {
    const [running, undrained, unused] = [1, 2, 3].map(() => quarantined(['ann', 'ann', 'ann']));
    running.wait(30_000);
    running.start(running.submit(), 'bad');
    running.wait(60_000);
    undrained.decide((context) => undrainNode(context, 'bad'));
    unused.wait(30_000);
    unused.wait(3_600_000);
    const causes = [running, undrained, unused].map((site) => site.last('node.unquarantined').because);
    expect(causes).toEqual(['passed', 'undrained', 'expired']);
  });

  it("shows nothing of another project's jobs", () => {
    const site = quarantined(['ann', 'ann', 'ann']);
    const { quarantines } = summarizeNode(site.cluster, site.cluster.nodes.get('bad'), () => false);
    expect(quarantines).toEqual([
      { reason: 'failures', owner: 'another user', strikes: [], untilMs: site.nowMs + 30_000 },
    ]);
  });

  it("follows the worker's health command, from the moment that it registers", () => {
    const site = new Site(() => works());
    expect(site.after(() => site.join('bad', { cpu: 2 }, { problem: 'exit 1: no disk' }))).toEqual([
      'node.registered',
      'node.quarantined',
    ]);
    expect(site.after(() => site.say('bad', { kind: 'health', problem: 'exit 1: still none' }))).toEqual([]);
    const job = site.submit(ON_BAD);
    site.wait(7_200_000);
    expect(site.run()).toBe(0);
    expect(site.why(job).details).toEqual(['bad is quarantined: exit 1: no disk']);
    site.say('bad', { kind: 'health' });
    expect(site.run()).toBe(1);
  });
});
