import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { afterAll, afterEach, expect, onTestFinished } from 'vitest';
import { hasEnded, type BerthClient } from '#client';
import type { JobInput } from '#contracts';
import type { WorkerOptions } from '#local-cluster';
import { until, type ClusterOptions, type TestCluster } from '#testing';
import { sharedCluster } from '../use-cluster.js';

export const on = (node: string): string => `berth.dev/node=${node}`;

/** A shell command that waits until `Stage.open` is called with this name. */
export const gate = (name: string): string => `until [ -e ${name} ]; do sleep 0.1; done`;

/** A file's cluster. After each test its jobs, groups and drains are gone, and after the last its ledger is audited. */
export class Stage {
  readonly client: BerthClient;

  static async shared(options: ClusterOptions): Promise<Stage> {
    const replicas = { autoscaler: 0, ...options.replicas };
    const stage = new Stage(await sharedCluster({ ...options, replicas }));
    afterEach(() => stage.clear());
    afterAll(() => stage.cluster.verify());
    return stage;
  }

  constructor(readonly cluster: TestCluster) {
    this.client = cluster.client;
  }

  /** A worker that leaves when the running test ends. */
  async addWorker(node: string, options?: WorkerOptions): Promise<void> {
    onTestFinished(() => this.cluster.removeWorker(node));
    await this.cluster.addWorker(node, options);
  }

  /** The line runs in the test's folder. */
  submit(shell: string, job: JobInput = {}): Promise<string> {
    return this.client.submit({ shell, cwd: this.cluster.dir, ...job });
  }

  /** Returns once a task has run the first line, and goes on to the second. */
  async start(first: string, rest: string, options?: JobInput): Promise<string> {
    const job = await this.submit(`${first}\ntouch $BERTH_JOB_ID\n${rest}`, options);
    await until(() => this.has(job), `${job} to start`);
    return job;
  }

  /** The lines that a job printed, sorted, once it has succeeded. */
  async linesOf(job: string): Promise<string[]> {
    expect(await this.client.wait(job)).toMatchObject({ state: 'SUCCEEDED' });
    let text = '';
    for await (const { data } of this.client.logs(job)) text += Buffer.from(data).toString();
    return text.split('\n').slice(0, -1).sort();
  }

  async run(shell: string, job?: JobInput): Promise<string[]> {
    return this.linesOf(await this.submit(shell, job));
  }

  async why(of: string): Promise<string> {
    const { summary, details } = await this.client.query('why', { of });
    return [summary, ...details].join('\n');
  }

  /** Once the group is placed. */
  async nodesOf(group: string): Promise<(string | null)[]> {
    return (await this.client.waitForGroup(group)).bundles.map(({ node }) => node);
  }

  async position(): Promise<number> {
    return (await this.client.query('events.list', { limit: 1 })).head.position;
  }

  open(name: string): void {
    writeFileSync(this.cluster.at(name), '');
  }

  has(name: string): boolean {
    return existsSync(this.cluster.at(name));
  }

  read(name: string): string {
    return this.has(name) ? readFileSync(this.cluster.at(name), 'utf8') : '';
  }

  /** Whether the process whose id is in this file still exists. */
  runs(pidFile: string): boolean {
    return existsSync(`/proc/${Number.parseInt(this.read(pidFile))}`);
  }

  private async clear(): Promise<void> {
    const { client } = this;
    for await (const { name } of client.groups()) await client.command('group.remove', { group: name });
    for await (const job of client.jobs()) {
      if (hasEnded(job)) continue;
      await client.command('job.cancel', { job: job.id });
      await client.wait(job.id);
    }
    for await (const { name } of client.nodes({ draining: true }))
      await client.command('node.undrain', { node: name });
  }
}
