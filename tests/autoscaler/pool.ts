import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { JobInput, ScalingEvent } from '#contracts';
import { until, type TestCluster } from '#testing';

const CLOUD = fileURLToPath(new URL('cloud.mjs', import.meta.url));

/** Waits until the instances of earlier tests, which end when idle, are gone. */
export async function noInstances({ client }: TestCluster): Promise<void> {
  await until(async () => (await client.query('scale.status', {})).instances.length === 0);
}

/** One node type of a test, with the jobs that only its nodes can run. */
export class Pool {
  private constructor(
    private readonly cluster: TestCluster,
    readonly name: string,
  ) {}

  static async apply(cluster: TestCluster, name: string, fields: object = {}): Promise<Pool> {
    const resources = { cpu: 1, memory: '1Gi' };
    const type = {
      name,
      provider: 'cloud',
      resources,
      labels: { pool: name },
      max: 8,
      idleTimeout: '1s',
      ...fields,
    };
    await cluster.client.command('apply', { objects: [{ kind: 'NodeType', ...type }] });
    return new Pool(cluster, name);
  }

  async submit(fields: JobInput = { command: ['true'] }): Promise<string> {
    return (await this.cluster.client.command('job.submit', { selector: `pool=${this.name}`, ...fields }))
      .job;
  }

  /** Runs until `release`. */
  submitHeld(fields: JobInput = {}): Promise<string> {
    return this.submit({
      shell: `until [ -e ${this.cluster.at(this.name)} ]; do sleep 0.1; done`,
      ...fields,
    });
  }

  release(): void {
    writeFileSync(this.cluster.at(this.name), '');
  }

  succeeds(job: string): Promise<boolean> {
    const query = { job, waitMs: 1000 };
    return until(
      async () => (await this.cluster.client.query('job.get', query)).state === 'SUCCEEDED',
      `${job} to succeed`,
    );
  }

  async events(verb?: string): Promise<ScalingEvent[]> {
    const { entries } = await this.cluster.client.query('scale.events', {});
    return entries
      .map(({ text }) => JSON.parse(text) as ScalingEvent)
      .filter(({ type, data }) => data.nodeType === this.name && (!verb || type === `instance.${verb}`));
  }

  /** The instances to which this has happened, once there are that many. */
  async reaches(verb: string, count = 1): Promise<string[]> {
    return until(async () => {
      const instances = (await this.events(verb)).map(({ data }) => data.instance);
      return instances.length >= count && instances;
    }, `${count} of ${this.name} to be ${verb}`);
  }
}

/** The state folder of cloud.mjs, and the providers file that names it. */
export class Cloud {
  static async start(cluster: TestCluster): Promise<Cloud> {
    const cloud = new Cloud(cluster);
    for (const folder of ['machines', 'ended']) mkdirSync(cloud.at(folder), { recursive: true });
    const programs = Object.fromEntries(
      ['launch', 'terminate', 'list'].map((call) => [call, [process.execPath, CLOUD, call]]),
    );
    const providers = { cloud: { ...programs, listEvery: '500ms' }, hasty: { ...programs, timeout: '3s' } };
    writeFileSync(cloud.at('providers.json'), JSON.stringify(providers));
    writeFileSync(cloud.at('calls'), '');
    await cluster.change({
      adjust: (program) =>
        program.name.startsWith('autoscaler')
          ? { ...program, env: { ...program.env, BERTH_PROVIDERS: cloud.at('providers.json') } }
          : program,
    });
    return cloud;
  }

  private constructor(private readonly cluster: TestCluster) {}

  at(...names: string[]): string {
    return this.cluster.at('cloud', ...names);
  }

  put(name: string, text: string): void {
    writeFileSync(this.at('draft'), text);
    renameSync(this.at('draft'), this.at(name));
  }

  /** Returns once a call has taken the fault. */
  async fault(call: string, fault: string, provoke?: () => Promise<unknown>): Promise<void> {
    this.put(`fault.${call}`, fault);
    await provoke?.();
    await until(() => !existsSync(this.at(`fault.${call}`)), `a ${call} to ${fault}`);
  }

  calls(prefix: string): string[] {
    return readFileSync(this.at('calls'), 'utf8')
      .split('\n')
      .filter((line) => line.startsWith(prefix));
  }

  machines({ name }: Pool): string[] {
    return readdirSync(this.at('machines')).filter((machine) => machine.startsWith(`${name}-`));
  }
}
