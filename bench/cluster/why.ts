// The CPU time that the scheduler spends on an answer, with 100,000 jobs waiting for 10,000 nodes. node dist/bench/cluster/why.js
import type { JobInput } from '#contracts';
import { TestPlanner } from '#domain/testing';
import { percentile, rounded, type Figures } from './figures.js';
import { projectAt, projectObjects } from './projects.js';

const NODES = 10_000;
const TASKS_PER_NODE = 8;
const WAITING = 100_000;
const SAMPLES = 5;

function cpuMs(work: () => unknown): number {
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

function measure(projects: number, jobAt: (index: number) => Partial<JobInput>): Figures {
  const rig = new TestPlanner();
  const submit = (index: number, job: Partial<JobInput> = {}): string =>
    rig.submit({ cpu: 1, ...jobAt(index), ...job, project: projectAt(index, projects) });
  if (projects > 1) rig.apply(...projectObjects(projects));
  for (let node = 0; node < NODES; node++) rig.join(`node-${node}`, { cpu: TASKS_PER_NODE, memoryGib: 64 });
  for (let at = 0; at < NODES; at++) submit(at, { array: TASKS_PER_NODE });
  rig.run();
  const jobs = Array.from({ length: WAITING }, (_, at) => submit(at));
  const gang = submit(WAITING, { gang: 64, cpu: TASKS_PER_NODE });
  rig.run();
  rig.run(60_000);
  const questions = {
    first: () => rig.why(jobs[0] ?? ''),
    '2,000th': () => rig.why(jobs[2000] ?? ''),
    last: () => rig.why(jobs.at(-1) ?? ''),
    'gang of 64': () => rig.why(gang),
    'page of 1,000': () => rig.planner.waitReasons(jobs.slice(-1000), rig.nowMs),
  };
  return Object.fromEntries(
    Object.entries(questions).map(([name, ask]) => {
      const samples = Array.from({ length: SAMPLES }, () => cpuMs(ask));
      return [`${name}, ms`, rounded(percentile(samples, 0.5))];
    }),
  );
}

const timeoutAt = (index: number): string => `${3600 + index}s`;

console.table({
  'equal jobs, no timeouts': measure(1, () => ({})),
  'a size and a timeout for each': measure(1, (at) => ({
    memory: 2 ** 30 + 4096 * at,
    timeout: timeoutAt(at),
  })),
  '1,000 projects, 24 timeouts': measure(1000, (at) => ({ timeout: `${1 + (at % 24)}h` })),
});
