import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { until, type CommandOptions, type Outcome, type RunningCommand, type TestCluster } from '#testing';

export const WORKERS = {
  'gpu-1': { standInGpus: 2, labels: { partition: 'gpu', model: 'a100' } },
  'gpu-2': { standInGpus: 2, labels: { partition: 'gpu', model: 'h100' } },
};

/** A folder of one test's own, in which it types lines at a shell that has Slurm's commands. */
export class Site {
  readonly dir: string;

  constructor(private readonly cluster: TestCluster) {
    this.dir = mkdtempSync(cluster.at('site-'));
  }

  spawn(line: string, options: CommandOptions = {}): RunningCommand {
    const env = { PATH: `${this.cluster.at('bin')}:${process.env.PATH}`, USER: 'someone', ...options.env };
    return this.cluster.spawn(['-c', line], { ...options, program: 'bash', cwd: this.dir, env });
  }

  run(line: string, options?: CommandOptions): Promise<Outcome> {
    return this.spawn(line, options).done;
  }

  /** What a line that must succeed prints, less its last line end. */
  async output(line: string, options?: CommandOptions): Promise<string> {
    return (await this.spawn(line, options).output()).replace(/\n$/, '');
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(join(this.dir, name)), { recursive: true });
    writeFileSync(join(this.dir, name), text, { mode: 0o755 });
  }

  read(name: string): string {
    return existsSync(join(this.dir, name)) ? readFileSync(join(this.dir, name), 'utf8') : '';
  }

  /** Gives the job's number. */
  submit(flags: string, body: string): Promise<string> {
    return this.output(`sbatch --parsable ${flags}`, { input: `#!/bin/bash\n${body}\n` });
  }

  /** Runs a script to its end, and gives the lines of its output. */
  async lines(flags: string, body: string): Promise<string[]> {
    const job = await this.submit(flags, body);
    await this.ended(job);
    return this.read(`slurm-${job}.out`).split('\n').slice(0, -1);
  }

  async ended(job: string): Promise<string> {
    const { client } = this.cluster;
    return (await client.wait(await client.findJob(job))).state;
  }

  async sees(name: string, pattern: RegExp): Promise<void> {
    await until(() => pattern.test(this.read(name)), `${pattern} in ${name}`);
  }

  /** Shell that waits until the test writes a file of this name. */
  gate(name: string): string {
    return `until [ -e ${join(this.dir, name)} ]; do sleep 0.05; done`;
  }
}
