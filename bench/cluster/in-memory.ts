// The CPU time of a placement on 10,000 nodes, in the planner and in gcs's decisions alone. npm run bench:planner
import { Argument, program } from 'commander';
import type { JobInput } from '#contracts';
import { TestPlanner } from '#domain/testing';
import { rounded, type Figures } from './figures.js';
import { projectAt, projectObjects } from './projects.js';
import { ONE_SIZE, ownSizeAt } from './sizes.js';

const NODES = 10_000;
const SLOTS = 10 * NODES;
const LASTING = { cpu: 1, memory: '1Gi' };
/** Longer than work waits before room is reserved for it. */
const STARVING_MS = 60_000;

function cpuUs(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

class MeteredCluster extends TestPlanner {
  private spentUs = { scheduler: 0, gcs: 0 };
  private placed = 0;

  constructor(private readonly projects: number) {
    super();
    if (!options.plain && projects > 1) this.apply(...projectObjects(projects));
    for (let node = 0; node < NODES; node++) {
      const isolation = node < Number(options.exclusive) ? 'exclusive' : 'isolated';
      this.join(`node-${node}`, { cpu: 10, memoryGib: 64, isolation });
    }
    this.settle();
  }

  queue(jobs: number, jobAt: (index: number) => Partial<JobInput>): void {
    for (let at = 0; at < jobs; at++) this.submit({ ...jobAt(at), project: projectAt(at, this.projects) });
  }

  /** Plans until nothing more is proposed. */
  settle(): void {
    for (let isDone = false; !isDone; this.nowMs++) {
      const plan = this.meter('scheduler', () => {
        this.planner.apply(this.unread.splice(0));
        return this.planner.plan(this.nowMs);
      });
      const [refusal] = this.meter('gcs', () => this.proposeAll(plan.proposals));
      if (refusal) throw new Error(`a proposal was refused: ${refusal.code}`);
      this.meter('scheduler', () => {
        this.planner.apply(this.unread.splice(0));
        plan.settle([], this.nowMs);
      });
      this.placed += plan.proposals.length;
      isDone = plan.proposals.length === 0 && plan.nextAtMs > this.nowMs;
    }
    this.events.length = 0;
  }

  /** Ends the tasks that have run longest, so many before each plan. */
  replace(tasks: number, atOnce: number): void {
    const oldest = [...this.cluster.attempts.keys()].slice(0, tasks);
    while (oldest.length > 0) {
      this.meter('gcs', () => oldest.splice(0, atOnce).forEach((attempt) => this.end(attempt)));
      this.settle();
    }
  }

  /** Microseconds for each placement. */
  measure(work: () => void): Figures {
    this.spentUs = { scheduler: 0, gcs: 0 };
    this.placed = 0;
    work();
    const { spentUs, placed } = this;
    return {
      placed,
      'scheduler µs': rounded(spentUs.scheduler / placed),
      'gcs µs': rounded(spentUs.gcs / placed),
    };
  }

  private meter<T>(side: 'scheduler' | 'gcs', work: () => T): T {
    const beforeUs = cpuUs();
    const result = work();
    this.spentUs[side] += cpuUs() - beforeUs;
    return result;
  }
}

function run(
  projects: number,
  jobs: number,
  jobAt: (index: number) => Partial<JobInput>,
): Record<string, Figures> {
  const cluster = new MeteredCluster(projects);
  cluster.queue(jobs, jobAt);
  const fill = cluster.measure(() => cluster.settle());
  cluster.nowMs += STARVING_MS;
  return {
    fill,
    'replace 500 at a time': cluster.measure(() => cluster.replace(20_000, 500)),
    'replace 4 at a time': cluster.measure(() => cluster.replace(4000, 4)),
  };
}

/** Enough to fill the cluster, replace 24,000 tasks, and leave 100,000 jobs waiting. */
const DISTINCT_JOBS = SLOTS + 24_000 + 100_000;

const QUEUES: Record<string, [jobs: number, jobAt: (index: number) => Partial<JobInput>]> = {
  arrays: [11_000, () => ({ ...LASTING, array: 100 })],
  jobs: [DISTINCT_JOBS, () => ONE_SIZE],
  mixed: [DISTINCT_JOBS, ownSizeAt],
  sizes: [DISTINCT_JOBS, (at) => ({ ...LASTING, memory: 2 ** 30 + 4096 * at })],
  timeouts: [DISTINCT_JOBS, (at) => ({ ...LASTING, timeout: `${3600 + at}s` })],
};

program
  .name('npm run bench:planner --')
  .addArgument(new Argument('[queue...]', 'default: all').choices(Object.keys(QUEUES)))
  .option('--projects <counts...>', 'over how many projects the jobs are spread', ['1', '1000'])
  .option('--plain', 'apply no Project: equal weights, and no limits or parents')
  .option('--exclusive <nodes>', 'how many nodes run one project at a time', '0')
  .parse();
const options = program.opts<{ projects: string[]; plain?: true; exclusive: string }>();

const table: Record<string, Figures> = {};
for (const [name, [jobs, jobAt]] of Object.entries(QUEUES))
  for (const projects of program.args.length === 0 || program.args.includes(name) ? options.projects : [])
    for (const [phase, figures] of Object.entries(run(Number(projects), jobs, jobAt)))
      table[`${name} in ${projects}: ${phase}`] = figures;
console.table(table);
