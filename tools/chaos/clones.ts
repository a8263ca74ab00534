import { appendFileSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { MARK, markOf } from '#local-cluster';
import { execute, type Program } from '#servers';
import { RunningCommand, until, type TestCluster } from '#testing';

const RESTART_MS = 1000;
const PATIENCE_MS = 90_000;
const JOINED = '"msg":"joined"';
const REFUSED = 'a living worker with';

/** A second worker on a copy of a folder. It is started again whenever it is refused, as a service would be. */
class Clone {
  private readonly runs: RunningCommand[] = [];
  private readonly ended: Promise<void>;
  private isWanted = true;

  constructor(start: () => RunningCommand) {
    this.ended = this.keepUp(start);
  }

  get log(): string {
    return this.runs.map(({ stdout, stderr }) => stdout + stderr).join('');
  }

  async answered(): Promise<void> {
    await until(() => [JOINED, REFUSED].some((word) => this.log.includes(word)), 'an answer', PATIENCE_MS);
  }

  async stop(): Promise<void> {
    this.isWanted = false;
    this.runs.at(-1)?.child.kill('SIGINT');
    const isStuck = await Promise.race([this.ended, sleep(PATIENCE_MS, true, { ref: false })]);
    if (isStuck) throw new Error('the clone does not stop');
    const crash = this.runs.find(({ child, stderr }) => child.exitCode && !stderr.includes(REFUSED));
    if (crash) throw new Error(`the clone exited by itself: ${crash.stderr}`);
  }

  private async keepUp(start: () => RunningCommand): Promise<void> {
    while (this.isWanted) {
      const run = start();
      this.runs.push(run);
      if ((await run.done).code === 1) await sleep(RESTART_MS);
      else return;
    }
  }
}

/** Starts workers as a cloned machine would: with the same name, token and files, and a network of their own. */
export class Clones {
  /** How many became their node. */
  joined = 0;
  private readonly programs = new Map<string, Program>();

  remember(program: Program): Program {
    this.programs.set(program.name, program);
    return program;
  }

  /** Returns once the clone is gone, and the original is the node again. */
  async beside(
    cluster: TestCluster,
    node: string,
    meanwhile: (clone: Clone) => Promise<void>,
  ): Promise<void> {
    const program = this.programs.get(node);
    if (!program) throw new Error(`${node} is no worker`);
    const { client, folder } = cluster;
    const [original, copy] = [folder.at('workers', node), folder.at('workers', `${node}-clone`)];
    const { lock } = (await cluster.event('node.registered', { node })).data;
    const { position } = (await client.query('events.list', { limit: 1 })).head;
    // It fails if the worker deletes a file meanwhile.
    const copied = (): Promise<boolean> =>
      execute({ command: 'cp', args: ['-a', `${original}/.`, copy] }).then(
        () => true,
        () => false,
      );
    await until(copied, `a copy of ${original}`);

    const args = program.args.map((arg) => (arg === original ? copy : arg));
    const env = { ...program.env, [MARK]: markOf(folder) };
    const clone = new Clone(() => new RunningCommand([program.command, ...args], { env }));
    try {
      await meanwhile(clone).finally(() => clone.stop());
    } finally {
      appendFileSync(folder.logFile(`${node}-clone`), clone.log);
    }
    if (clone.log.includes(JOINED)) this.joined++;

    const isBack = async (): Promise<boolean> => {
      let holder = lock;
      for await (const { type, data } of client.events({ after: position }))
        if (type === 'node.registered' && data.node === node) holder = data.lock;
      return holder === lock || sleep(500, false);
    };
    await until(isBack, `${node} to have its name back`, PATIENCE_MS);
    rmSync(copy, { recursive: true });
  }
}
