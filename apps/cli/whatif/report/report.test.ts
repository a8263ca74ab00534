import { describe, expect, it } from 'vitest';
import type { JobSpec } from '#contracts';
import { offerOf, type Outcome, type PastJob } from '#domain/whatif';
import { formatPage, formatReport, reportOf, type Replayed } from './index.js';

const HOUR = 3_600_000;

/** Jobs of an hour on one GPU, an hour apart, each of which really waited an hour. */
const jobsOf = (projects: string[]): PastJob[] =>
  projects.map((project, at) => ({
    ...{ id: `${at + 1}`, project, owner: 'ann', submitMs: at * HOUR, spec: {} as JobSpec },
    task: { runMs: HOUR, startMs: (at + 1) * HOUR },
  }));

function outcomeOf(jobs: PastJob[], waitMs: number, gpus: number, pricePerHour = 0): Outcome {
  const amounts = (count: number) => ({ cpuMillis: count * 1000, memoryBytes: 0, gpuMillis: count * 1000 });
  return {
    fromMs: 0,
    toMs: jobs.length * HOUR + waitMs,
    capacity: [{ atMs: 0, nodes: 1, pricePerHour, ...amounts(gpus) }],
    tasks: jobs.map(({ id, project, owner, submitMs }) => ({
      ...{ kind: 'task', job: id, project, owner, submitMs, eligibleMs: submitMs, held: amounts(1) },
      ...{ startMs: submitMs + waitMs, lastStartMs: submitMs + waitMs, endMs: submitMs + waitMs + HOUR },
    })),
  };
}

function moreGpus(projects: string[]): Replayed & { after: Outcome } {
  const jobs = jobsOf(projects);
  return {
    source: 'jobs.psv',
    changes: ['1 more GPU'],
    history: { jobs, nodes: [], skipped: [], notes: [] },
    before: outcomeOf(jobs, HOUR, 1, 3),
    after: outcomeOf(jobs, HOUR / 4, 2, 6),
  };
}

const textOf = (replayed: Replayed) => formatReport(reportOf(replayed));
const pageOf = (replayed: Replayed) => formatPage(reportOf(replayed), replayed);

describe('the report', () => {
  it('has what was recorded, before, after and the change, in all and by project', async () => {
    expect(await textOf(moreGpus(['speech', 'vision', 'vision']))).toMatchInlineSnapshot(`
      "Replayed 3 jobs of 2 projects from jobs.psv, covering 4h.
      After: 1 more GPU.

      IN ALL            RECORDED  BEFORE  AFTER  CHANGE
      Mean wait         1h        1h      15m    -75%
      p95 wait          1h        1h      15m    -75%
      Longest wait      1h        1h      15m    -75%
      Mean slowdown     2         2       1.25   -38%
      Core utilisation            75.0%   37.5%  -37.5 points
      GPU utilisation             75.0%   37.5%  -37.5 points
      Preempted hours             0       0      same
      Cost                        12      24     +100%
      Never started               0       0      same
      All done after              4h      3h15m  -19%

      PROJECT  TASKS  MEAN WAIT  P95 WAIT   SLOWDOWN   GPU USE         COST
      vision   2      1h -> 15m  1h -> 15m  2 -> 1.25  50.0% -> 25.0%  8 -> 16
      speech   1      1h -> 15m  1h -> 15m  2 -> 1.25  25.0% -> 12.5%  4 -> 8

      Cost is that of the nodes, busy or idle, divided among projects by what they held."
    `);
  });

  it('has one column when nothing was changed, and says that no price is known', async () => {
    const { source, history } = moreGpus(['vision']);
    const text = await textOf({ source, history, before: outcomeOf(history.jobs, 0, 1) });
    expect(text).toMatch(/^IN ALL +RECORDED +REPLAYED\nMean wait +1h +0s$/m);
    expect(text).not.toMatch(/^(Cost|PROJECT)/m);
    expect(text).toContain('No node has a price, so the cost is not known.');
  });

  it('tells of skipped rows, lower bounds, and work that starts in one run only', async () => {
    const replayed = moreGpus(['vision', 'vision']);
    replayed.history.skipped.push({ reason: 'no submit time', count: 3, examples: ['line 4'] });
    const [first, second] = replayed.before.tasks;
    first!.doubt = 'lower-bound';
    Object.assign(second!, { startMs: undefined, endMs: undefined, unfinished: 'no node is large enough' });
    const text = await textOf(replayed);
    expect(text).toContain('Skipped 3 rows: no submit time (line 4, ...).');
    expect(text).toContain('The duration of 1 task is only a lower bound');
    expect(text).toContain('no node is large enough (first: job 2)');
    expect(text).toContain('1 task that started only after, with a mean wait of 15m');
    expect(text).toMatch(/^Never started +1 +0 +-1$/m);
  });

  it('says so when added nodes have no price, and would seem to cost nothing', async () => {
    const addedNodes = [{ name: 'added-1', offer: offerOf('added-1', { cpuMillis: 1000, memoryBytes: 0 }) }];
    expect(await textOf({ ...moreGpus(['vision']), addedNodes })).toContain(
      'leaves out 1 node with no price',
    );
  });

  it('lists only the largest projects, and the JSON all', async () => {
    const report = reportOf(moreGpus(Array.from({ length: 25 }, (_, at) => `p${at}`)));
    expect(await formatReport(report)).toContain('and 5 smaller projects; --json lists them all');
    expect(report.projects).toHaveLength(25);
  });
});

describe('the page', () => {
  it('has its charts, and neither a script nor an address', () => {
    const page = pageOf(moreGpus(['speech', 'vision']));
    expect([...page.matchAll(/<svg[^>]*aria-label="([^"]*)"/g)].map(([, label]) => label)).toEqual([
      ...['How long tasks waited', 'GPUs in use', 'Cores in use', 'Tasks waiting'],
      ...['Mean wait by project', 'GPU utilisation by project'],
    ]);
    expect(page).not.toMatch(/<script|https?:|src=|href=|url\(/);
  });

  it("shows users' text as text", () => {
    const text = '"><b>&\u202e';
    const replayed = { ...moreGpus([text, 'vision']), source: text, changes: [text] };
    replayed.history.notes.push(text);
    const page = pageOf(replayed);
    expect(page).not.toMatch(/<b>|\u202e/);
    expect(page).toContain('&#34;&#62;&#60;b&#62;&#38;\\u202e');
  });

  it('does not grow with the log', () => {
    const sizeWith = (jobs: number) =>
      pageOf(moreGpus(Array.from({ length: jobs }, (_, at) => `p${at}`))).length;
    expect(sizeWith(5000)).toBeLessThan(1.1 * sizeWith(100));
  });
});

it.each([
  ['no jobs', []],
  ['a job that takes no time', jobsOf(['a']).map((job) => ({ ...job, task: { runMs: 0 } }))],
])('has no broken number for %s', async (_, jobs) => {
  const history = { jobs, nodes: [], skipped: [], notes: [] };
  const replayed = { source: 'x', history, before: outcomeOf(jobs, 0, 0), after: outcomeOf(jobs, 0, 1) };
  expect((await textOf(replayed)) + pageOf(replayed)).not.toMatch(/NaN|Infinity|undefined|null/);
});
