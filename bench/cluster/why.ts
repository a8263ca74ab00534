// What an answer costs the scheduler, with 100,000 tasks running on 10,000 nodes and 100,000 jobs waiting: its CPU time,
// and its longest step, for which placement must wait. node dist/bench/cluster/why.js [queue...]
import { Argument, program } from 'commander';
import type { JobInput } from '#contracts';
import type { Sliced } from '#domain/scheduling';
import { TestPlanner } from '#domain/testing';
import type { Figures } from './figures.js';
import { projectAt, projectObjects } from './projects.js';
import { ownSizeAt } from './sizes.js';
import { medianCostOf } from './step-costs.js';
import { HOSTING_GROUP, NODES, TASKS_PER_NODE, WAITING_GROUPS, WAITING_JOBS } from './waiting-work.js';

const WAITING = 100_000;

interface Queue {
  projects?: number;
  gpus?: string[];
  limit?: { cpu: number };
  running?: (index: number) => Partial<JobInput>;
  waiting?: (index: number) => Partial<JobInput>;
}

const timeoutAt = (index: number): string => `${3600 + index}s`;
const ownTimeout = (index: number): Partial<JobInput> => ({ timeout: timeoutAt(index) });
const fewTimeouts = (index: number): Partial<JobInput> => ({ timeout: `${1 + (index % 24)}h` });

const QUEUES: Record<string, Queue> = {
  equal: {},
  sizes: {
    running: ownTimeout,
    waiting: (at) => ({ ...ownSizeAt(at), ...ownTimeout(at), priority: -((at * 7919) % 100) }),
  },
  projects: { projects: 1000, running: fewTimeouts, waiting: fewTimeouts },
  limit: { limit: { cpu: NODES * TASKS_PER_NODE }, running: ownTimeout, waiting: fewTimeouts },
  gpus: {
    gpus: Array<string>(TASKS_PER_NODE).fill('A100'),
    running: (at) => ({ gpu: 1, ...fewTimeouts(at) }),
    waiting: (at) => ({ gpu: 1, ...fewTimeouts(at) }),
  },
};

function measure({ projects = 1, gpus, limit, running, waiting }: Queue): Record<string, Figures> {
  const rig = new TestPlanner();
  const submit = (index: number, job: Partial<JobInput>): string =>
    rig.submit({ cpu: 1, ...job, project: projectAt(index, projects) });
  if (projects > 1) rig.apply(...projectObjects(projects));
  if (limit) rig.apply({ kind: 'Project', name: 'default', limit });
  for (let node = 0; node < NODES; node++)
    rig.join(`node-${node}`, { cpu: TASKS_PER_NODE, memoryGib: 64, gpus });
  rig.createGroup(HOSTING_GROUP);
  rig.run();
  for (let at = 0; at < NODES; at++) submit(at, { ...running?.(at), array: TASKS_PER_NODE });
  rig.run();
  const jobs = Array.from({ length: WAITING }, (_, at) => submit(at, waiting?.(at) ?? {}));
  const named = {
    first: jobs[0],
    '2,000th': jobs[2000],
    last: jobs.at(-1),
    ...Object.fromEntries(Object.entries(WAITING_JOBS).map(([kind, job]) => [kind, rig.submit(job)])),
  };
  for (const group of WAITING_GROUPS) rig.createGroup(group);
  rig.run();
  rig.run(60_000);
  const { planner, nowMs } = rig;
  const questions = new Map<string, () => Sliced<unknown>>();
  for (const [kind, name = ''] of Object.entries(named))
    questions.set(kind, () => planner.explain({ kind: 'job', name }, nowMs));
  for (const { name } of WAITING_GROUPS)
    questions.set(name, () => planner.explain({ kind: 'group', name }, nowMs));
  questions.set('page of 1,000', () => planner.waitReasons(jobs.slice(-1000), nowMs));
  return Object.fromEntries([...questions].map(([kind, ask]) => [kind, medianCostOf(ask)]));
}

program.addArgument(new Argument('[queue...]', 'default: all').choices(Object.keys(QUEUES))).parse();
for (const [name, queue] of Object.entries(QUEUES)) {
  if (program.args.length > 0 && !program.args.includes(name)) continue;
  console.log(name);
  console.table(measure(queue));
}
