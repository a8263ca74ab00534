import { DRA_API_VERSION, GPU_DRIVER, type JobInput } from '#contracts';
import { inParallel } from '../api.js';
import type { Figures } from '../figures.js';
import { projectAt, projectObjects } from '../projects.js';
import type { Rig, Scenario } from '../rig.js';

export const LASTING = { command: ['sleep', 'infinity'], cpu: 1, memory: '1Gi' };

/** From the first submission until workers have admitted `tasks` attempts. */
function placing(
  rig: Rig,
  name: string,
  jobs: number,
  job: JobInput,
  { tasks = jobs * Number(job.array ?? 1), submitters = 16, projects = 1 } = {},
): Promise<Figures> {
  const started = rig.workers.whenStarted(rig.workers.started + tasks);
  const submit = (at: number): Promise<unknown> =>
    rig.api.call('job.submit', { ...job, project: projectAt(at, projects) });
  return rig.rate(name, tasks, () => Promise.all([inParallel(jobs, submitters, submit), started]));
}

export const placements: Scenario = {
  summary: 'Placements on 1,000 nodes: 1,000 separate jobs, then 100 jobs of 100 tasks',
  async run(rig) {
    await rig.workers.grow(1000, { cpu: 32 });
    // The peer's script also places 200 small jobs before it times anything.
    await placing(rig, 'warm', 200, { ...LASTING, array: 4 });
    return {
      ...(await placing(rig, 'jobs', 1000, LASTING)),
      ...(await placing(rig, 'arrays', 100, { ...LASTING, array: 100 })),
    };
  },
};

export const claims: Scenario = {
  summary:
    '4,000 jobs with a one-GPU ResourceClaimTemplate on 500 nodes of 8 GPUs, 100 submissions at a time',
  async run(rig) {
    await rig.workers.grow(500, { cpu: 32, gpus: 8 });
    const devices = { requests: [{ name: 'gpu', exactly: { deviceClassName: GPU_DRIVER } }] };
    await rig.api.call('apply', {
      objects: [
        {
          apiVersion: DRA_API_VERSION,
          kind: 'ResourceClaimTemplate',
          metadata: { name: 'one-gpu' },
          spec: { spec: { devices } },
        },
      ],
    });
    return placing(rig, 'claims', 4000, { ...LASTING, claims: ['one-gpu'] }, { submitters: 100 });
  },
};

/** Fills 10,000 nodes, and then replaces a fifth of what runs. */
async function atScale(rig: Rig, name: string, projects: number): Promise<Figures> {
  const { workers } = rig;
  if (projects > 1) await rig.api.call('apply', { objects: projectObjects(projects) });
  await workers.grow(10_000, { cpu: 10 });
  const filling = await placing(
    rig,
    `${name}.fill`,
    11_000,
    { ...LASTING, array: 100 },
    { tasks: 100_000, projects },
  );
  const replacing = await rig.rate(`${name}.replace`, 20_000, () => {
    const started = workers.whenStarted(workers.started + 20_000);
    workers.finish(20_000);
    return started;
  });
  const peaks = ['gcs', 'scheduler', 'worker-gateway', 'autoscaler'].map(
    (service) => [`${name}.peak.${service}.mb`, rig.memoryMb(service, 'VmHWM')] as const,
  );
  return { ...filling, ...replacing, ...Object.fromEntries(peaks) };
}

export const scale: Scenario = {
  summary: '10,000 nodes, 100,000 running and 1,000,000 waiting tasks',
  once: true,
  run: (rig) => atScale(rig, 'scale', 1),
};

export const sharing: Scenario = {
  summary: 'The same as scale, in 1,000 projects with weights, some with limits and parents',
  once: true,
  run: (rig) => atScale(rig, 'sharing', 1000),
};
